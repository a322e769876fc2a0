package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel/internal/base/wait"
)

// busyPause is the wait for a coordinator that is still finishing the last transaction.
const busyPause = 2 * time.Millisecond

// producer speaks the transaction protocol itself, which docs/performance.md shows to be worth it. Its
// client only gets the producer id, and carries requests.
type producer struct {
	cluster  *Client
	client   *kgo.Client
	throttle throttle
	id       string
	timeout  time.Duration
	features
	producerID int64
	epoch      int16

	queues map[place]*queue
	lanes  [maxLanes]lane
	// written are the queues of the transaction under way.
	written []*queue
	// lastEnded waits until the last transaction has ended on all its partitions.
	lastEnded func() error
	// hidden are the topics whose open transactions the brokers do not show.
	hidden map[string]bool
	// open ends with Close.
	open  context.Context
	close context.CancelFunc
}

// features are what a cluster can do.
type features struct {
	// implicitAdd is transaction version 2, where a request adds its own partitions, and each
	// transaction has an epoch of its own.
	implicitAdd bool
	// showsTransactions is true from Kafka 3.0. Earlier releases do not strand any.
	showsTransactions bool
}

// NewProducer implements Cluster.
func (c *Client) NewProducer(ctx context.Context, cfg ProducerConfig) (Producer, error) {
	var p *producer
	err := persist(ctx, func(ctx context.Context) (err error) {
		p, err = c.succeed(ctx, cfg)
		return err
	})
	if err != nil {
		return nil, failed("start producer", cfg.ID, err)
	}
	return p, nil
}

// succeed starts a producer whose predecessor has left nothing open.
func (c *Client) succeed(ctx context.Context, cfg ProducerConfig) (*producer, error) {
	can, err := c.features(ctx)
	if err != nil {
		return nil, err
	}
	if !can.showsTransactions {
		return c.initProducer(ctx, cfg, can)
	}
	if err := c.settlePredecessor(ctx, cfg); err != nil {
		return nil, err
	}
	p, err := c.initProducer(ctx, cfg, can)
	if err != nil {
		return nil, err
	}
	// A predecessor that still runs may have written again before it was fenced.
	if _, err := c.settle(ctx, cfg.ID, p.producerID, p.epoch, placesOf(cfg.Topics)); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (c *Client) initProducer(ctx context.Context, cfg ProducerConfig, can features) (p *producer, err error) {
	p = &producer{cluster: c, id: cfg.ID, timeout: cfg.Timeout, features: can, queues: map[place]*queue{}, hidden: map[string]bool{}}
	p.lastEnded = func() error { return nil }
	p.client, err = c.connect(
		requestVersions(can.implicitAdd),
		kgo.TransactionalID(cfg.ID),
		kgo.TransactionTimeout(cfg.Timeout),
		kgo.ConcurrentTransactionsBackoff(busyPause),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.WithHooks(&p.throttle),
	)
	if err != nil {
		return nil, err
	}
	p.open, p.close = context.WithCancel(context.Background())
	for i := range p.lanes {
		p.lanes[i].compressor, _ = p.client.OptValue(kgo.WithCompressor).(kgo.Compressor)
	}
	// The id is loaded lazily, and loading it is what fences the predecessor.
	if p.producerID, p.epoch, err = p.client.ProducerID(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// requestVersions is how a broker is told the transaction version.
func requestVersions(implicitAdd bool) kgo.Opt {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5) // 6 needs topic ids
	if !implicitAdd {
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3)
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	}
	return kgo.MaxVersions(versions)
}

func (c *Client) features(ctx context.Context) (can features, err error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "semel", "1"
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return can, err
	}
	can.implicitAdd = slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	})
	can.showsTransactions = kversion.FromApiVersionsResponse(resp).HasKey(kmsg.DescribeTransactions.Int16())
	return can, kerr.ErrorForCode(resp.ErrorCode)
}

func (p *producer) Close() {
	p.close()
	p.client.Close()
}

// keepTrying repeats a request of a transaction, until it succeeds, fails for good or the context ends.
func keepTrying(ctx context.Context, request func() error) error {
	for pace := (wait.Backoff{Longest: retryAtMost}); ; {
		switch err := request(); {
		case errors.Is(err, kerr.ConcurrentTransactions) && wait.Sleep(ctx, busyPause) == nil:
		case err == nil || !mayPass(err) || pace.Sleep(ctx) != nil:
			return err
		}
	}
}

// topicEntry returns a request's entry for the topic that blank names, and adds blank if there is none.
func topicEntry[Entry any](entries *[]Entry, blank Entry, topicOf func(Entry) string) *Entry {
	i := slices.IndexFunc(*entries, func(e Entry) bool { return topicOf(e) == topicOf(blank) })
	if i < 0 {
		i, *entries = len(*entries), append(*entries, blank)
	}
	return &(*entries)[i]
}

func (p *producer) addPartitions(ctx context.Context, queues []*queue) error {
	req := kmsg.NewPtrAddPartitionsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.id, p.producerID, p.epoch
	for _, q := range queues {
		t := topicEntry(&req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: q.topic.Name}, func(t kmsg.AddPartitionsToTxnRequestTopic) string { return t.Topic })
		t.Partitions = append(t.Partitions, q.partition)
	}
	return keepTrying(ctx, func() error {
		resp, err := req.RequestWith(ctx, p.client)
		if err != nil {
			return failed("begin a transaction of", p.id, err)
		}
		for _, t := range resp.Topics {
			for _, partition := range t.Partitions {
				// The other partitions of a refused request say only that they were not attempted.
				if refusal := kerr.ErrorForCode(partition.ErrorCode); refusal != nil && (err == nil || errors.Is(err, kerr.OperationNotAttempted)) {
					err = failed("write to topic", t.Topic, refusal)
				}
			}
		}
		return err
	})
}

func (p *producer) SendOffsets(ctx context.Context, member Member, note string, offsets []Offset) error {
	if member.ID == "" || member.Generation < 0 {
		return ErrStaleMember // the broker would skip fencing
	}
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.id, p.producerID, p.epoch
	req.Group, req.InstanceID, req.MemberID, req.Generation = member.Group, &member.Instance, member.ID, member.Generation
	for _, offset := range offsets {
		t := topicEntry(&req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: offset.Topic}, func(t kmsg.TxnOffsetCommitRequestTopic) string { return t.Topic })
		t.Partitions = append(t.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: offset.Partition, Offset: offset.Next, LeaderEpoch: -1, Metadata: &note,
		})
	}
	err := keepTrying(ctx, func() error { return p.sendOffsets(ctx, req) })
	if errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		return ErrStaleMember
	}
	return failed("commit the offsets of group", member.Group, err)
}

func (p *producer) addGroup(ctx context.Context, group string) error {
	req := kmsg.NewPtrAddOffsetsToTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = p.id, p.producerID, p.epoch, group
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (p *producer) sendOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) error {
	if !p.implicitAdd {
		if err := p.addGroup(ctx, req.Group); err != nil {
			return err
		}
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, partition := range t.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *producer) Commit(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	ending := p.ending()
	if err := keepTrying(ctx, func() error { return p.end(ctx) }); err != nil {
		return err
	}
	if p.showsTransactions {
		p.lastEnded = sync.OnceValue(func() error { return p.awaitEnd(ending) })
		go p.lastEnded() //nolint:errcheck // Ready gets the same result
	}
	return nil
}

func (p *producer) end(ctx context.Context) error {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.id, p.producerID, p.epoch, true
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil || resp.Version < 5 || resp.ProducerID < 0 {
		return err
	}
	p.producerID, p.epoch = resp.ProducerID, resp.ProducerEpoch
	for _, q := range p.queues {
		q.sequence = 0
	}
	return nil
}
