package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"
)

const (
	// Under a backlog several lanes send at once, so that some compress while others wait for a broker.
	maxLanes       = 3
	recordsForLane = 4096
	// roundBytes is about the most that a lane has in flight.
	roundBytes = 1 << 20
)

var errNoRoom = errors.New("that is more than its max.message.bytes; raise that")

// queue is what a transaction has yet to write to one partition. At most one batch of it is in
// flight, so a retry cannot change the order.
type queue struct {
	topic     *Topic
	partition int32
	records   []*Record
	// sequence numbers the first of the records, within the producer's epoch.
	sequence int32
	// end is the offset after the last record that was written, to that leader.
	end    int64
	leader leader

	// batch holds the first inBatch records.
	batch   []byte
	inBatch int
}

func (q *queue) place() place { return place{q.topic.Name, q.partition} }

// lane sends some of a transaction's queues.
type lane struct {
	encoder
	batches []byte
}

func (p *producer) Send(ctx context.Context, batches []*Batch) error {
	if err := p.Ready(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	queues, records := p.enqueue(batches)
	p.written = queues
	if !p.implicitAdd {
		if err := p.addPartitions(ctx, queues); err != nil {
			return err
		}
	}
	now, lanes := time.Now().UnixMilli(), min(1+records/recordsForLane, maxLanes)
	sending, ctx := errgroup.WithContext(ctx)
	for i := range lanes {
		var own []*queue
		for j := i; j < len(queues); j += lanes {
			own = append(own, queues[j])
		}
		sending.Go(func() error { return p.drain(ctx, &p.lanes[i], own, now) })
	}
	return sending.Wait()
}

// enqueue sorts records by partition, and returns the queues longest first.
func (p *producer) enqueue(batches []*Batch) (queues []*queue, records int) {
	var q *queue
	for _, batch := range batches {
		records += len(batch.Records)
		for i := range batch.Records {
			r := &batch.Records[i]
			if q == nil || q.topic != r.Topic || q.partition != r.Partition {
				at := place{r.Topic.Name, r.Partition}
				if q = p.queues[at]; q == nil {
					q = &queue{partition: r.Partition}
					p.queues[at] = q
				}
				if q.topic = r.Topic; len(q.records) == 0 {
					queues = append(queues, q)
				}
			}
			q.records = append(q.records, r)
		}
	}
	slices.SortStableFunc(queues, func(a, b *queue) int { return len(b.records) - len(a.records) })
	return queues, records
}

func (p *producer) drain(ctx context.Context, l *lane, queues []*queue, now int64) (err error) {
	for len(queues) > 0 && err == nil {
		err = keepTrying(ctx, func() error {
			err := p.sendRound(ctx, l, queues, now)
			queues = slices.DeleteFunc(queues, func(q *queue) bool { return len(q.records) == 0 })
			return err
		})
	}
	return err
}

// sendRound sends the next batch of each queue, in one request to each leader.
func (p *producer) sendRound(ctx context.Context, l *lane, queues []*queue, now int64) error {
	byLeader := map[int32][]*queue{}
	l.batches = l.batches[:0]
	for _, q := range queues {
		from := len(l.batches)
		if from >= roundBytes {
			break
		}
		to, err := p.cluster.leaders.of(ctx, q.place())
		if err != nil {
			return failed("find the leader of", q.place().String(), err)
		}
		l.batches, q.inBatch = l.appendBatch(l.batches, q.records, stamp{p.producerID, p.epoch, q.sequence, now})
		if q.batch = l.batches[from:]; len(q.batch) > q.topic.MaxBatch {
			return fmt.Errorf("cannot write %d bytes to %s: %w", len(q.batch), q.topic.Name, errNoRoom)
		}
		q.leader, byLeader[to.broker] = to, append(byLeader[to.broker], q)
	}
	var requests errgroup.Group
	for leader, led := range byLeader {
		requests.Go(func() error { return p.produce(ctx, leader, led) })
	}
	return requests.Wait()
}

func (p *producer) produce(ctx context.Context, leader int32, queues []*queue) error {
	req := kmsg.NewPtrProduceRequest()
	req.TransactionID, req.Acks, req.TimeoutMillis = &p.id, -1, int32(callTimeout.Milliseconds())
	for _, q := range queues {
		t := topicEntry(&req.Topics, kmsg.ProduceRequestTopic{Topic: q.topic.Name, TopicID: q.topic.ID}, func(t kmsg.ProduceRequestTopic) string { return t.Topic })
		t.Partitions = append(t.Partitions, kmsg.ProduceRequestTopicPartition{Partition: q.partition, Records: q.batch})
	}
	resp, unanswered := req.RequestWith(ctx, p.client.Broker(int(leader)))
	if unanswered != nil {
		p.client.ForceMetadataRefresh() // the broker may have a new address
	}
	var worst error
	for _, q := range queues {
		err := unanswered
		if err == nil {
			err = q.acknowledge(resp)
		}
		if err != nil && !errors.Is(err, kerr.ConcurrentTransactions) {
			p.cluster.leaders.doubt(q.place())
		}
		if err != nil && (worst == nil || !mayPass(err)) {
			worst = failed("write to topic", q.topic.Name, err)
		}
	}
	return worst
}

// acknowledge takes the batch off the queue, if the response accepts it.
func (q *queue) acknowledge(resp *kmsg.ProduceResponse) error {
	for _, t := range resp.Topics {
		for _, answer := range t.Partitions {
			// A response has the topic's name or its id, by version.
			if answer.Partition != q.partition || t.Topic != q.topic.Name && (t.Topic != "" || t.TopicID != q.topic.ID) {
				continue
			}
			if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
				if answer.ErrorMessage != nil {
					return fmt.Errorf("%w (%s)", err, *answer.ErrorMessage)
				}
				return err
			}
			for i, r := range q.records[:q.inBatch] {
				r.Offset = answer.BaseOffset + int64(i)
			}
			q.end = answer.BaseOffset + int64(q.inBatch)
			q.sequence = (q.sequence + int32(q.inBatch)) & math.MaxInt32
			q.records, q.batch = slices.Delete(q.records, 0, q.inBatch), nil
			return nil
		}
	}
	return errNoAnswer
}
