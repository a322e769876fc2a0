package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// When its only broker stops or is fenced, Kafka 4.3 can end a transaction and write none of its
// markers (KAFKA-20734). The records are stranded: they block readers until the same producer id next
// ends a transaction on their partition, and then share its outcome. So on a cluster of one broker a
// producer does not outlive an outage, and its successor first ends an empty transaction on every
// partition, with the outcome that was lost.

// outages tells producers that a broker could not be reached, or led no partition.
type outages struct {
	mu   sync.Mutex
	next context.Context
	tell context.CancelFunc
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (o *outages) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, kgo.ErrClientClosed) {
		o.report()
	}
}

func (o *outages) report() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.next != nil {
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

// outcome is how a producer's transaction ended. In transaction version 2 each has its own epoch.
type outcome struct {
	producerID int64
	epoch      int16
	committed  bool
}

// initAfterOutage starts a producer once its predecessor has left nothing stranded.
func (c *Client) initAfterOutage(ctx context.Context, cfg ProducerConfig) (*producer, error) {
	last, err := c.lastOutcome(ctx, cfg.ID)
	if err != nil {
		return nil, err
	}
	p, err := c.initProducer(ctx, cfg, true)
	if err != nil {
		return nil, err
	}
	stranded, err := c.isStranded(ctx, cfg.Topics[0], p, last)
	if err == nil && !stranded {
		return p, nil
	}
	p.Close()
	if err == nil {
		err = c.endStranded(ctx, cfg, p.producerID, p.epoch, last.committed)
	}
	if err != nil {
		return nil, err
	}
	return c.initProducer(ctx, cfg, true)
}

// lastOutcome remembers the coordinator's answer, because starting a producer erases it there.
func (c *Client) lastOutcome(ctx context.Context, id string) (outcome, error) {
	described, err := onceCoordinated(ctx, c.admin.DescribeTransactions, id)
	t := described[id]
	if err = errors.Join(err, t.Err); err != nil && !errors.Is(err, kerr.TransactionalIDNotFound) {
		return outcome{}, err
	}
	switch t.State {
	case "PrepareCommit", "CompleteCommit":
		c.lastEnded.Store(&outcome{t.ProducerID, t.ProducerEpoch - 1, true})
	case "PrepareAbort", "CompleteAbort":
		c.lastEnded.Store(&outcome{t.ProducerID, t.ProducerEpoch - 1, false})
	case "Ongoing": // Starting a producer aborts it.
		c.lastEnded.Store(&outcome{t.ProducerID, t.ProducerEpoch, false})
	}
	return *cmp.Or(c.lastEnded.Load(), &outcome{producerID: -1}), nil
}

func (c *Client) isStranded(ctx context.Context, topic Topic, successor *producer, last outcome) (stranded bool, err error) {
	partitions := kadm.TopicsSet{}
	partitions.Add(topic.Name, topic.partitionNumbers()...)
	producers, err := c.admin.DescribeProducers(ctx, partitions)
	producers.EachPartition(func(p kadm.DescribedProducersPartition) {
		own, found := p.ActiveProducers[successor.producerID]
		switch {
		case p.Err != nil:
			err = p.Err
		case !found || own.CurrentTxnStartOffset < 0:
		case own.ProducerEpoch > successor.epoch: // Another process has taken the id since.
		case last.producerID == successor.producerID && last.epoch == own.ProducerEpoch:
			stranded = true
		default:
			err = fmt.Errorf("the broker left a transaction open on %s/%d at offset %d, and its outcome is lost; see \"A transaction stays open\" in docs/runbook.md",
				topic.Name, p.Partition, own.CurrentTxnStartOffset)
		}
	})
	return stranded, err
}

// endStranded ends an empty transaction in the explicit way of transaction version 1.
func (c *Client) endStranded(ctx context.Context, cfg ProducerConfig, id int64, epoch int16, commit bool) error {
	client, err := c.connect(requestVersions(false))
	if err != nil {
		return err
	}
	defer client.Close()
	p := &producer{client: client, id: cfg.ID, producerID: id, epoch: epoch}
	var everywhere []*queue
	for _, topic := range cfg.Topics {
		for partition := range topic.Partitions {
			everywhere = append(everywhere, &queue{topic: &topic, partition: partition})
		}
	}
	err = p.addPartitions(ctx, everywhere)
	if err == nil && cfg.Group != "" {
		err = p.addGroup(ctx, cfg.Group)
	}
	if err != nil {
		return err
	}
	return p.end(ctx, commit)
}

func (t Topic) partitionNumbers() []int32 {
	numbers := make([]int32, t.Partitions)
	for i := range t.Partitions {
		numbers[i] = i
	}
	return numbers
}
