//go:build integration

package operations

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
)

// outage keeps a pipeline from renewing its credentials.
type outage struct {
	begin, end func()
	// logged is how the pipeline names it, once the credentials that it holds have expired.
	logged string
}

// flyThrough runs the flights through one process, which outlives its first credentials and then meets
// an outage. It ends by trying the other commands.
func (j *job) flyThrough(o outage) {
	t := j.t
	var flights []*kgo.Record
	for _, f := range readFlights(t) {
		flights = append(flights, harness.Record(f.tail(), toJSON(t, f)))
	}
	j.source, j.step = "time: {field: scheduled, format: rfc3339}, keyed_by: tailnum", flightDedup
	running := j.start("--log-level", "debug")
	await := func(topic string, count int) {
		harness.Eventually(t, func() error {
			running.MustBeRunning()
			if got := len(j.kafka.Read(topic)); got < count {
				return fmt.Errorf("%s has %d records, not %d", topic, got, count)
			}
			return nil
		})
	}
	j.kafka.Produce(j.input, flights[:1000]...)
	await(j.output, 1)
	for hundred := range slices.Chunk(flights[1000:10_000], 100) {
		j.kafka.Produce(j.input, hundred...)
		time.Sleep((credentialLifetime + reauthentication) / 90)
	}
	if log := running.Stderr(); strings.Contains(log, "lost partitions") {
		t.Errorf("renewing the credentials disturbed the pipeline:\n%s", log)
	}
	o.begin()
	j.kafka.Produce(j.input, flights[10_000:20_000]...)
	running.AwaitLog(o.logged)
	j.kafka.Produce(j.input, flights[20_000:]...)
	o.end()

	deadLetters := j.name + ".dead-letter"
	await(j.output, firstFlights)
	await(deadLetters, noTailnum)
	if log := running.Stop().Want(0).Stderr; strings.Contains(log, password) || strings.Contains(log, tokenStart) {
		t.Errorf("a secret is in:\n%s", log)
	}
	j.runToEnd()
	want(t, "the number of flights", len(j.kafka.Read(j.output)), firstFlights)
	want(t, "the number of dead letters", len(j.kafka.Read(deadLetters)), noTailnum)

	j.semel("check", "--connect").Want(0)
	j.semel("status").Want(0)
	wantText(t, j.semel("inspect", "--key", "N14228").Want(0).Stdout, "seen_count")
	harness.Run(t, "generate", "events", "--count", "10", "--rate", "0", "--to", j.file()).Want(0, "wrote 10 records")
}
