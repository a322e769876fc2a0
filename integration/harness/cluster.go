package harness

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/integration/stack"
)

// ConnectCluster returns a connection that creates topics with three replicas, and soon gives up on
// a broker that is frozen.
func ConnectCluster(t T, cluster *stack.KafkaCluster, options ...kgo.Opt) *Broker {
	b := Connect(t, cluster.Addrs(), append(options, kgo.AlwaysRetryEOF(),
		kgo.RequestTimeoutOverhead(time.Second), kgo.ProduceRequestTimeout(500*time.Millisecond), kgo.MetadataMaxAge(time.Second))...)
	b.Replicas = 3
	return b
}

// describe asks a broker, where kadm would answer from a cache. With no name it gives all topics.
func (b *Broker) describe(topics ...kmsg.MetadataRequestTopic) (described []kmsg.MetadataResponseTopic) {
	b.t.Helper()
	Eventually(b.t, func() error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = topics
		response, err := request.RequestWith(Context(b.t), b.Client)
		for i := 0; err == nil && i < len(response.Topics); i++ {
			described, err = response.Topics, kerr.ErrorForCode(response.Topics[i].ErrorCode)
		}
		return err
	})
	return described
}

// AllTopics describes every topic as it is now, Kafka's own too.
func (b *Broker) AllTopics() []kmsg.MetadataResponseTopic { return b.describe() }

// Partitions describes a topic as it is now, in partition order.
func (b *Broker) Partitions(topic string) []kmsg.MetadataResponseTopicPartition {
	partitions := b.describe(kmsg.MetadataRequestTopic{Topic: &topic})[0].Partitions
	slices.SortFunc(partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
	return partitions
}

// Place moves a partition to some brokers, and waits until they are in sync and one of them leads.
func (b *Broker) Place(topic string, partition int32, brokers ...int32) {
	b.t.Helper()
	Eventually(b.t, func() error {
		moved, err := b.Admin.AlterPartitionAssignments(Context(b.t), kadm.AlterPartitionAssignmentsReq{topic: {partition: brokers}})
		if err != nil {
			return err
		}
		return moved.Error()
	})
	Eventually(b.t, func() error {
		p := b.Partitions(topic)[partition]
		if !slices.Equal(p.Replicas, brokers) || len(p.ISR) != len(brokers) || !slices.Contains(brokers, p.Leader) {
			return fmt.Errorf("%s/%d has not moved to the brokers %v: %+v", topic, partition, brokers, p)
		}
		return nil
	})
}

// Setting returns a setting of a topic, whether it is its own or the broker's.
func (b *Broker) Setting(topic, name string) (value string) {
	b.t.Helper()
	Eventually(b.t, func() error {
		described, err := b.Admin.DescribeTopicConfigs(Context(b.t), topic)
		if err != nil {
			return err
		}
		for _, config := range described[0].Configs {
			if config.Key == name {
				value = config.MaybeValue()
			}
		}
		return described[0].Err
	})
	return value
}
