//go:build integration

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

// TestProducerOnTwoBrokers has one producer outlast lost replies and leaders that move, in both
// transaction versions. Each record must be there once, whole, at the offset that Send gave it.
func TestProducerOnTwoBrokers(t *testing.T) {
	t.Parallel()
	first := harness.PrivateProxiedKafka(t)
	harness.PrivateKafka(t, stack.KafkaOptions{Beside: first.Kafka, Listeners: []stack.Listener{{Name: "PROXIED", Protocol: "PLAINTEXT"}}})
	broker := harness.Connect(t, first.Addr)
	harness.Eventually(t, func() error {
		if cluster, err := broker.Admin.BrokerMetadata(harness.Context(t)); err != nil || len(cluster.Brokers) < 2 {
			return errors.Join(errors.New("the second broker has not joined"), err)
		}
		return nil
	})
	first.LoseWriteReplies.Store(true)
	for _, version := range []int16{2, 0} {
		setTransactionVersion(t, broker, version)
		lost := first.Lost.Load()
		checkProducer(t, broker, first.Proxy, fmt.Sprint("version", version))
		if first.Lost.Load() == lost {
			t.Errorf("no reply was lost in version %d", version)
		}
	}
}

// TestNewClusterHasCoordinatorsSoon makes the first calls of a backfill, which tries each only once.
func TestNewClusterHasCoordinatorsSoon(t *testing.T) {
	t.Parallel()
	addr := harness.PrivateKafka(t, stack.KafkaOptions{}).Addr
	harness.Connect(t, addr).CreateTopic("log", 1)
	cluster, err := kafka.Dial(t.Context(), []string{addr}, nil, zap.NewNop())
	harness.Check(t, err)
	defer cluster.Close()
	if members, err := cluster.Members(t.Context(), "job"); err != nil || len(members) > 0 {
		t.Fatalf("the members are %v, %v", members, err)
	}
	producer, err := cluster.NewProducer(t.Context(), kafka.ProducerConfig{ID: "job", Timeout: time.Minute, Topics: []kafka.Topic{{Name: "log", Partitions: 1}}})
	harness.Check(t, err)
	producer.Close()
}

func setTransactionVersion(t *testing.T, broker *harness.Broker, version int16) {
	const feature, safeDowngrade = "transaction.version", 2
	update := kmsg.NewPtrUpdateFeaturesRequest()
	update.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: feature, MaxVersionLevel: version, UpgradeType: safeDowngrade}}
	updated, err := update.RequestWith(harness.Context(t), broker.Client)
	harness.Check(t, err)
	harness.Check(t, kerr.ErrorForCode(updated.ErrorCode))
	harness.Eventually(t, func() error {
		brokers, err := broker.Admin.ApiVersions(harness.Context(t))
		for _, each := range brokers {
			level := int16(0)
			for _, f := range each.Raw().FinalizedFeatures {
				if f.Name == feature {
					level = f.MaxVersionLevel
				}
			}
			if level != version {
				return fmt.Errorf("broker %d is at version %d", each.NodeID, level)
			}
		}
		return err
	})
}

func checkProducer(t *testing.T, broker *harness.Broker, addr, name string) {
	const partitions = 4
	broker.CreateTopic(name, partitions, "max.message.bytes", "40000")
	cluster, err := kafka.Dial(t.Context(), []string{addr}, nil, zap.NewNop())
	harness.Check(t, err)
	defer cluster.Close()
	var topic kafka.Topic
	var producer kafka.Producer
	harness.Eventually(t, func() error {
		found, err := cluster.Describe(t.Context(), name)
		if topic = found[name]; err != nil || topic.MaxBatch == 0 {
			return errors.Join(errors.New("the topic is not there yet"), err)
		}
		producer, err = cluster.NewProducer(t.Context(), kafka.ProducerConfig{ID: name, Timeout: time.Minute, Topics: []kafka.Topic{topic}})
		return err
	})
	defer producer.Close()

	random, want := rand.New(rand.NewPCG(1, 1)), map[[2]int64]engine.Record{}
	for round := range 8 {
		batch, sent := kafka.NewBatch(), make([]engine.Record, []int{10, 9000}[round%2])
		for i := range sent {
			sent[i] = anyRecord(random, topic.MaxRecord(), i == 5)
			batch.Add(&topic, kafka.ByKey(int32(i)), sent[i].Key, sent[i].Value, sent[i].Headers...)
			batch.Records[i].Timestamp = sent[i].Timestamp
		}
		moving := int32(round % partitions)
		broker.Place(name, moving, 3-broker.Partitions(name)[moving].Leader)
		harness.Check(t, producer.Send(context.Background(), []*kafka.Batch{batch}))
		harness.Check(t, producer.Commit(context.Background()))
		last := map[int32]int64{}
		for i, r := range batch.Records {
			if before, ok := last[r.Partition]; ok && r.Offset <= before || sent[i].Key != nil && r.Partition != harness.PartitionOf(sent[i].Key, partitions) {
				t.Fatalf("%s: record %d of round %d is out of place, at %d/%d", name, i, round, r.Partition, r.Offset)
			}
			last[r.Partition], want[[2]int64{int64(r.Partition), r.Offset}] = r.Offset, sent[i]
		}
	}
	count := 0
	broker.Each(name, func(r *kgo.Record) {
		got := engine.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp.UnixMilli()}
		for _, h := range r.Headers {
			got.Headers = append(got.Headers, engine.Header(h))
		}
		if count++; !reflect.DeepEqual(got, want[[2]int64{int64(r.Partition), r.Offset}]) {
			t.Fatalf("%s/%d at %d is %.40v", name, r.Partition, r.Offset, got)
		}
	})
	if count != len(want) {
		t.Fatalf("%s has %d records, want %d", name, count, len(want))
	}
}

// anyRecord has parts that are null, empty or noise. The largest is noise of the most bytes allowed.
func anyRecord(random *rand.Rand, most int, largest bool) engine.Record {
	noise := func(size int) []byte {
		if size < 0 {
			return nil
		}
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		return data
	}
	r := engine.Record{Timestamp: 1_700_000_000_000 + random.Int64N(1e10)}
	if largest {
		r.Value = noise(most)
		return r
	}
	r.Key, r.Value = noise(random.IntN(6)-1), noise(random.IntN(40)-1)
	for range random.IntN(3) {
		r.Headers = append(r.Headers, engine.Header{Key: fmt.Sprint("h", random.IntN(2)), Value: noise(random.IntN(4) - 1)})
	}
	return r
}
