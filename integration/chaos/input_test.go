//go:build integration

package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

// Control records and aborted ones leave gaps in the offsets, and come last in every partition.
func TestTransactionalInput(t *testing.T) {
	t.Parallel()
	for name, commitLast := range map[string]bool{"ends in a commit": true, "ends in an abort": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			input := newTraffic(t, harness.Kafka(t), 1)
			producer := input.broker.NewClient(kgo.TransactionalID(input.topic))
			transact := func(commits ...bool) {
				for _, commit := range commits {
					harness.Check(t, producer.BeginTransaction())
					harness.Check(t, producer.ProduceSync(harness.Context(t), input.take(1000)...).FirstErr())
					harness.Check(t, producer.EndTransaction(harness.Context(t), kgo.TransactionEndTry(commit)))
				}
			}
			transact(false, true, true, false, true, commitLast)
			p := input.read(chain, setup{})
			i := p.add("a")
			i.runToEnd()
			p.verify()

			// An instance that runs on must not report the control records as lag.
			i.start()
			transact(false, true, commitLast)
			p.finish()
		})
	}
}

func TestIdlenessOnInputThatEndsInAControlRecord(t *testing.T) {
	t.Parallel()
	p := scripted(t, byArea, 1, setup{source: section{"idle_after": "500ms"}})
	producer := p.broker.NewClient(kgo.TransactionalID(p.input), kgo.DefaultProduceTopic(p.input))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		harness.Check(t, producer.BeginTransaction())
		harness.Check(t, producer.ProduceSync(harness.Context(t), pass(0, "a", fmt.Sprint(end), 0)).FirstErr())
		harness.Check(t, producer.EndTransaction(harness.Context(t), end))
	}
	p.start("a")
	p.awaitAllWindows(p.expect())
}

// noise does not compress.
func noise(size int) string {
	text, random := make([]byte, size), rand.New(rand.NewPCG(1, 1))
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return string(text)
}

func TestAnOversizedRecordBlocksNothing(t *testing.T) {
	t.Parallel()
	job := oracle.Job{Time: "time", Dedup: &oracle.Dedup{Key: []string{"area"}, Within: time.Hour, Grace: time.Hour}}
	for name, prepare := range map[string]func(*pipeline){
		"past max_record_size": func(p *pipeline) { p.source = section{"max_record_size": "100KiB"} },
		"past the sink topic's limit": func(p *pipeline) {
			p.broker.CreateTopic(p.output(), 1, "max.message.bytes", "100000")
		},
		"past the dead-letter topic's limit too": func(p *pipeline) {
			p.broker.CreateTopic(p.output(), 1, "max.message.bytes", "100000")
			p.broker.CreateTopic(p.deadLetters(), 1, "max.message.bytes", "100000")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := scripted(t, job, 1, setup{})
			prepare(p)
			p.send(pass(0, "a", "before", 0), pass(0, "b", noise(500_000), 0), pass(0, "c", "after", 0))
			p.add("a").runToEnd()
			var keys []string
			for _, r := range p.broker.Read(p.output()) {
				keys = append(keys, string(r.Key))
			}
			if slices.Sort(keys); !slices.Equal(keys, []string{"a", "c"}) {
				t.Errorf("the output has the keys %q, want a and c", keys)
			}
			p.wantReasons(map[string]int{"too_large": 1})
		})
	}
}

func TestARefusedRowBlocksNothing(t *testing.T) {
	t.Parallel()
	p := scripted(t, byArea, 1, setup{mysql: harness.MySQL(t)})
	tooLong := strings.Repeat("x", 5000)
	i := p.start("a")
	for second := range 3 {
		at := time.Duration(second) * time.Second
		p.send(pass(0, "a", "1", at), pass(0, tooLong, "1", at), pass(0, "z", "1", at))
		p.awaitProcessed()
		i.restart()
	}
	p.send(pass(0, "a", "1", time.Hour))
	i.awaitReady()
	i.stop()
	i.runToEnd()

	p.wantReasons(map[string]int{"sink_refused": 3})
	rows, err := p.mysqlRows()
	harness.Check(t, err)
	got := map[string]int{}
	for _, row := range rows {
		got[row.Key]++
	}
	if want := map[string]int{"a": 3, "z": 3}; !maps.Equal(got, want) {
		t.Errorf("the table has these rows by key: %.200v, want %v", got, want)
	}
	if results := p.results(); len(results) != 9 {
		t.Errorf("Kafka has %d results, want all 9", len(results))
	}
}

func TestRepartitionTopicsAreTrimmed(t *testing.T) {
	t.Parallel()
	input := newTraffic(t, harness.Kafka(t), 1)
	p := input.read(cameras, setup{})
	p.start("a")
	input.send(20_000)
	p.awaitProcessed()
	topic := p.name + ".counts.repartition"
	p.eventually(func() error {
		var written, kept int64
		starts := p.broker.Starts(topic)
		for partition, end := range p.broker.Ends(topic) {
			written, kept = written+end, kept+end-starts[partition]
		}
		if written < 19_000 || kept > 1000 {
			return fmt.Errorf("%s keeps %d records of %d", topic, kept, written)
		}
		return nil
	})
	p.finish()
}
