package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fake is a cluster in memory with the topic "in", and a connection to it.
type fake struct {
	*kfake.Cluster
	t      *testing.T
	client *Client
	topic  Topic
}

func newFake(t *testing.T, brokers int, partitions int32) *fake {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(brokers), kfake.SeedTopics(partitions, "in"))
	check(t, err)
	t.Cleanup(cluster.Close)
	client, err := Dial(t.Context(), cluster.ListenAddrs(), nil, zap.NewNop())
	check(t, err)
	t.Cleanup(client.Close)
	found, err := client.Describe(t.Context(), "in")
	check(t, err)
	return &fake{cluster, t, client, found["in"]}
}

// produce sends each value in a zstd batch of its own.
func (f *fake) produce(partition int32, values ...[]byte) {
	producer, err := kgo.NewClient(kgo.SeedBrokers(f.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerLinger(0))
	check(f.t, err)
	defer producer.Close()
	for _, value := range values {
		check(f.t, producer.ProduceSync(f.t.Context(), &kgo.Record{Topic: "in", Partition: partition, Value: value}).FirstErr())
	}
}
