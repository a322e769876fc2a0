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

// producer speaks the transaction protocol itself. Its client only gets the producer id, and carries
// requests.
type producer struct {
	client  *kgo.Client
	closed  sync.Once
	id      string
	timeout time.Duration
	unwatch func() bool
	// implicitAdd is transaction version 2, where a request adds its own partitions, and each
	// transaction has an epoch of its own.
	implicitAdd bool
	producerID  int64
	epoch       int16

	queues map[place]*queue
	lanes  [maxLanes]lane
}

// NewProducer implements Cluster.
func (c *Client) NewProducer(ctx context.Context, cfg ProducerConfig) (Producer, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	p, err := c.newProducer(ctx, cfg)
	if err != nil {
		return nil, failed("start producer", cfg.ID, err)
	}
	return p, nil
}

func (c *Client) newProducer(ctx context.Context, cfg ProducerConfig) (*producer, error) {
	implicitAdd, err := c.hasTransactionsV2(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := c.admin.BrokerMetadata(ctx)
	if err != nil {
		return nil, err
	}
	if !implicitAdd || len(cluster.Brokers) > 1 {
		return c.initProducer(ctx, cfg, implicitAdd)
	}
	p, err := c.initAfterOutage(ctx, cfg)
	if err == nil && cfg.Interrupted != nil {
		p.unwatch = c.outages.onNext(func() {
			p.closed.Do(p.client.Close)
			cfg.Interrupted()
		})
	}
	return p, err
}

func (c *Client) initProducer(ctx context.Context, cfg ProducerConfig, implicitAdd bool) (*producer, error) {
	client, err := c.connect(
		requestVersions(implicitAdd),
		kgo.TransactionalID(cfg.ID),
		kgo.TransactionTimeout(cfg.Timeout),
		kgo.ConcurrentTransactionsBackoff(busyPause),
		kgo.RequiredAcks(kgo.AllISRAcks()),
	)
	if err != nil {
		return nil, err
	}
	p := &producer{client: client, id: cfg.ID, timeout: cfg.Timeout, implicitAdd: implicitAdd, queues: map[place]*queue{}}
	for i := range p.lanes {
		p.lanes[i].compressor, _ = client.OptValue(kgo.WithCompressor).(kgo.Compressor)
	}
	// The id is loaded lazily, and loading it is what aborts the predecessor's transaction.
	if p.producerID, p.epoch, err = client.ProducerID(ctx); err != nil {
		client.Close()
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

func (c *Client) hasTransactionsV2(ctx context.Context) (bool, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "semel", "1"
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(resp.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == "transaction.version" && f.MaxVersionLevel >= 2
	}), kerr.ErrorForCode(resp.ErrorCode)
}

func (p *producer) Close() {
	if p.unwatch != nil {
		p.unwatch()
	}
	p.closed.Do(p.client.Close)
}

// whileBusy repeats a request to a coordinator until that has time for it.
func whileBusy(ctx context.Context, request func() error) error {
	for {
		err := request()
		busy := errors.Is(err, kerr.ConcurrentTransactions) || errors.Is(err, kerr.CoordinatorLoadInProgress)
		if !busy || wait.Sleep(ctx, busyPause) != nil {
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
	return whileBusy(ctx, func() error {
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
	err := whileBusy(ctx, func() error { return p.sendOffsets(ctx, req) })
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
	return whileBusy(ctx, func() error { return p.end(ctx, true) })
}

func (p *producer) end(ctx context.Context, commit bool) error {
	req := kmsg.NewPtrEndTxnRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Commit = p.id, p.producerID, p.epoch, commit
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
