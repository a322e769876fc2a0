package txn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
)

// A transcript is lines of "writer action -> outcome", on one changelog partition of a simulated broker.
//
//	start       opens the writer's producer, which fences its last one, and reads the newest marker
//	commit k=v  commits entries, on top of what the writer knows
//	send k=v    writes them, and leaves the transaction open
//	read        lists all committed entries and markers

func TestOnlyCommittedChangesAreRead(t *testing.T) {
	play(t, `
		a start          -> no marker
		a commit x=1 y=2 -> ok
		a send x=9       -> ok
		a start          -> version 1
		a commit y=3     -> ok
		a read           -> x=1 y=2 marker(1) y=3 marker(2)`)
}

func TestAWriterThatMissedACommitIsRefused(t *testing.T) {
	play(t, `
		a start      -> no marker
		b start      -> no marker
		b commit x=1 -> ok
		a commit x=2 -> superseded
		a start      -> version 1
		a commit x=3 -> ok
		b read       -> x=1 marker(1) x=3 marker(2)`)
}

func TestTheNewestMarkerIsFoundBehindAbortedRecords(t *testing.T) {
	play(t, `
		a start      -> no marker
		a commit x=1 -> ok`+strings.Repeat(`
		a send x=9   -> ok
		a start      -> version 1`, 20))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type writer struct {
	log            Changelog
	name           string
	producer       kafka.Producer
	version, known int64
}

func (w *writer) do(ctx context.Context, action string, entries []string) string {
	switch action {
	case "start":
		w.producer = must(w.log.Cluster.NewProducer(ctx, kafka.ProducerConfig{ID: w.name, Timeout: time.Minute}))
		head := must(w.log.Head(ctx))
		if w.known = head.End; head.Marker == nil {
			return "no marker"
		}
		w.version = head.Marker.Version
		return fmt.Sprint("version ", w.version)
	case "read":
		return w.read(ctx)
	}
	w.version++
	changes := w.log.NewWriter(w.version)
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		changes.Add(&state.Entry{Key: []byte(key), Value: []byte(value)}, false)
	}
	marker := must(Marker{Version: w.version, Inputs: []Input{{Topic: "in"}}}.Encode())
	part := &Part{Log: w.log, Changes: changes.Close(marker), Known: w.known, Lease: ctx}
	if action == "send" {
		return must("ok", w.producer.Send(ctx, []*kafka.Batch{part.Changes}))
	}
	err := Commit(ctx, w.producer, nil, []*Part{part})
	if errors.Is(err, ErrSuperseded) {
		return "superseded"
	}
	w.known = part.End()
	return must("ok", err)
}

func (w *writer) read(ctx context.Context) string {
	var seen []string
	must(0, w.log.Read(ctx, 0, must(w.log.Head(ctx)).End, func(_ int64, c *Change) error {
		for _, e := range c.Entries {
			seen = append(seen, fmt.Sprintf("%s=%s", e.Key, e.Value))
		}
		if c.Marker != nil {
			seen = append(seen, fmt.Sprintf("marker(%d)", c.Version))
		}
		return nil
	}))
	return strings.Join(seen, " ")
}

func play(t *testing.T, transcript string) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cluster := t.Context(), simulation.NewBroker(simulation.NewDice(1)).Connect(new(simulation.Health))
		must(0, cluster.Create(ctx, kafka.NewTopic{Name: "log", Partitions: 1}))
		log := Changelog{Cluster: cluster, Topic: must(cluster.Describe(ctx, "log"))["log"]}
		writers := map[string]*writer{"a": {log: log, name: "a"}, "b": {log: log, name: "b"}}
		for line := range strings.Lines(strings.TrimSpace(transcript)) {
			input, want, _ := strings.Cut(line, "->")
			words := strings.Fields(input)
			if got := writers[words[0]].do(ctx, words[1], words[2:]); got != strings.TrimSpace(want) {
				t.Errorf("%s: got %s", strings.TrimSpace(line), got)
			}
		}
	})
}
