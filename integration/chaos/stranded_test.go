//go:build integration

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/internal/runtime/kafka"
)

// strandingVersions are the releases that are known to strand transactions. On them, the test fails
// if it does not meet the fault.
var strandingVersions = []string{"4.3.1", "4.3.2", "4.4.0"}

// A stranding is a transaction that ends while the only replica of two of its partitions is away.
type stranding struct {
	// whileAway ends the transaction, and once the broker is back, check wants that outcome.
	whileAway, check func()
	// topic has those partitions.
	topic string
}

func strandedTransactionsKeepTheirOutcome(t *testing.T, cluster *stack.KafkaCluster) {
	broker, victim := harness.ConnectCluster(t, cluster), cluster.Brokers[1]
	cases := []stranding{
		killedBeforeCommit(t, broker, victim),
		committedAsInstance(t, broker, victim, "goes on"),
		committedAsInstance(t, broker, victim, "is gone"),
	}
	awaitInSync(t, broker)
	victim.Stop()
	for _, c := range cases {
		c.whileAway()
	}
	harness.Check(t, victim.Start())
	for _, c := range cases {
		open := openPartitions(t, broker, c.topic)
		t.Logf("Kafka %s left a transaction open on %d of 2 partitions", stack.KafkaVersion(), open)
		if open < 2 && slices.Contains(strandingVersions, stack.KafkaVersion()) {
			t.Fatalf("%s is not stranded, so nothing would be tested", c.topic)
		}
	}
	for _, c := range cases {
		c.check()
	}
}

func createOn(broker *harness.Broker, topic string, only *stack.Kafka) {
	broker.CreateTopic(topic, 2)
	broker.Place(topic, 0, only.ID)
	broker.Place(topic, 1, only.ID)
}

// openPartitions counts those with an open transaction, once no coordinator is still ending one.
func openPartitions(t *testing.T, broker *harness.Broker, topic string) (count int) {
	harness.Eventually(t, func() error {
		unfinished, err := broker.Admin.ListTransactions(harness.Context(t), nil, []string{"PrepareCommit", "PrepareAbort"})
		if err != nil || len(unfinished) > 0 {
			return cmp.Or(err, errors.New("a transaction is ending"))
		}
		count = 0
		described, err := broker.Admin.DescribeProducers(harness.Context(t), kadm.TopicsSet{topic: {0: {}, 1: {}}})
		described.EachPartition(func(p kadm.DescribedProducersPartition) { err = cmp.Or(err, p.Err) })
		described.EachProducer(func(p kadm.DescribedProducer) {
			if p.CurrentTxnStartOffset >= 0 {
				count++
			}
		})
		return err
	})
	return count
}

// killedBeforeCommit leaves results in the sink that were aborted. The next commit must not adopt them,
// even if the repair is killed before it begins, and again half way.
func killedBeforeCommit(t *testing.T, broker *harness.Broker, victim *stack.Kafka) stranding {
	input := newTraffic(t, broker, 1)
	p := input.read(marks, setup{timeout: time.Minute})
	createOn(broker, p.output(), victim)
	i := p.add("a")
	i.runToEnd()
	crashable := func(point string, passes int) *harness.Process {
		command := i.command()
		command.Program = harness.CrashableBinary(t)
		command.Env = append(command.Env, "SEMEL_CRASH_AT="+point, fmt.Sprint("SEMEL_CRASH_AFTER=", passes))
		return command.Start(t)
	}
	input.send(200)
	// The first commits of a process may hold markers only.
	for passes := 0; openPartitions(t, broker, p.output()) < 2; passes++ {
		input.send(50)
		process := crashable("before-commit", passes%3)
		harness.Eventually(t, func() error {
			if input.send(50); process.Running() {
				return errors.New("the instance has not crashed")
			}
			return nil
		})
		process.Wait().Want(-1, "crash point reached")
	}
	return stranding{
		topic: p.output(),
		whileAway: func() {
			i.start()
			i.process.AwaitLog("cannot tell whether earlier transactions have ended on " + p.output())
			i.kill()
		},
		check: func() {
			for passes := range openPartitions(t, broker, p.output()) {
				crashable("before-repair", passes).Wait().Want(-1, "crash point reached")
			}
			i.runToEnd()
			p.verify()
		},
	}
}

// committedAsInstance commits records whose control record is lost. If the instance goes on, its next
// transaction is aborted, and must not take them along. If it is gone, another must end them.
func committedAsInstance(t *testing.T, broker *harness.Broker, victim *stack.Kafka, fate string) stranding {
	name, ctx := harness.Name(t), context.Background()
	createOn(broker, name, victim)
	client, err := kafka.Dial(ctx, strings.Split(broker.Addr, ","), nil, zap.NewNop())
	harness.Check(t, err)
	t.Cleanup(client.Close)
	found, err := client.Describe(ctx, name)
	harness.Check(t, err)
	topic := found[name]
	start := func() kafka.Producer {
		producer, err := client.NewProducer(ctx, kafka.ProducerConfig{ID: name + "-a", Timeout: 5 * time.Minute, Topics: []kafka.Topic{topic}})
		harness.Check(t, err)
		t.Cleanup(producer.Close)
		return producer
	}
	send := func(producer kafka.Producer, value string) error {
		batch := kafka.NewBatch()
		batch.Add(&topic, 0, nil, []byte(value))
		batch.Add(&topic, 1, nil, []byte(value))
		return producer.Send(ctx, []*kafka.Batch{batch})
	}
	producer := start()
	harness.Check(t, send(producer, "committed"))
	return stranding{
		topic:     name,
		whileAway: func() { harness.Eventually(t, func() error { return producer.Commit(ctx) }) },
		check: func() {
			if fate == "goes on" {
				if err := send(producer, "aborted"); err == nil {
					t.Errorf("a producer went on without having seen its last transaction end")
				}
				harness.Check(t, send(start(), "aborted"))
				start()
			} else {
				sweeper := client.NewSweeper(name + "-")
				for range 3 {
					harness.Check(t, sweeper.Sweep(ctx, []kafka.Topic{topic}))
				}
			}
			var values []string
			broker.Each(name, func(r *kgo.Record) { values = append(values, string(r.Value)) })
			if !slices.Equal(values, []string{"committed", "committed"}) {
				t.Errorf("after an instance that %s, the topic holds %q", fate, values)
			}
		},
	}
}
