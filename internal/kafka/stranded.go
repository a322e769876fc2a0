package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// While the only broker of a Kafka 4.3 cluster shuts down, it can report a transaction committed
// and write none of its commit markers (KAFKA-20734). The records are stranded: they block readers
// until the same producer id next ends a transaction on their partition, and share its outcome.
// So on such a cluster a producer does not outlive a lost broker, and its successor's first
// transaction is an empty commit on every partition.

// outages tells producers that a broker could not be reached.
type outages struct {
	mu   sync.Mutex
	next context.Context
	tell context.CancelFunc
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (o *outages) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) && o.next != nil {
		o.tell()
		o.next = nil
	}
}

// onNext calls f at the next outage, unless stop is called first.
func (o *outages) onNext(f func()) (stop func() bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.next == nil {
		o.next, o.tell = context.WithCancel(context.Background())
	}
	return context.AfterFunc(o.next, f)
}

// findStranded returns the id's producer id if its last transaction is committed and still open, and
// otherwise -1. It relies on transaction version 2, where each commit raises the epoch by one.
func (c *Client) findStranded(ctx context.Context, cfg ProducerConfig) (int64, error) {
	described, err := c.admin.DescribeTransactions(ctx, cfg.ID)
	last := described[cfg.ID]
	if err = errors.Join(err, last.Err); errors.Is(err, kerr.TransactionalIDNotFound) {
		return -1, nil
	}
	if err != nil || last.State != "CompleteCommit" {
		return -1, err
	}
	topic, partitions := cfg.Topics[0], kadm.TopicsSet{}
	partitions.Add(topic.Name, topic.partitionNumbers()...)
	producers, err := c.admin.DescribeProducers(ctx, partitions)
	stranded := int64(-1)
	producers.EachPartition(func(p kadm.DescribedProducersPartition) {
		err = errors.Join(err, p.Err)
		if own, found := p.ActiveProducers[last.ProducerID]; found && own.CurrentTxnStartOffset >= 0 && own.ProducerEpoch == last.ProducerEpoch-1 {
			stranded = last.ProducerID
		}
	})
	return stranded, err
}

// commitStranded commits an empty transaction in the explicit way of transaction version 1.
func (c *Client) commitStranded(ctx context.Context, cfg ProducerConfig, id int64, epoch int16) error {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	client, err := c.connect(kgo.MaxVersions(versions))
	if err != nil {
		return err
	}
	defer client.Close()

	add := kmsg.NewPtrAddPartitionsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch = cfg.ID, id, epoch
	for _, topic := range cfg.Topics {
		add.Topics = append(add.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic.Name, Partitions: topic.partitionNumbers()})
	}
	added, err := add.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	for _, topic := range added.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return fmt.Errorf("%s: %w", topic.Topic, err)
			}
		}
	}
	if cfg.Group != "" {
		added, err := (&kmsg.AddOffsetsToTxnRequest{TransactionalID: cfg.ID, ProducerID: id, ProducerEpoch: epoch, Group: cfg.Group}).RequestWith(ctx, client)
		if err == nil {
			err = kerr.ErrorForCode(added.ErrorCode)
		}
		if err != nil {
			return err
		}
	}
	ended, err := (&kmsg.EndTxnRequest{TransactionalID: cfg.ID, ProducerID: id, ProducerEpoch: epoch, Commit: true}).RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(ended.ErrorCode)
}

func (t Topic) partitionNumbers() []int32 {
	numbers := make([]int32, t.Partitions)
	for i := range t.Partitions {
		numbers[i] = i
	}
	return numbers
}
