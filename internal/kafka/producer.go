package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel/semel/internal/wait"
)

const (
	// busyPause is the wait for a coordinator that is still finishing the last transaction.
	busyPause = 2 * time.Millisecond
	// largestBatch stays below the 100 MiB that a broker and franz-go allow a request.
	largestBatch = 96 << 20
)

type producer struct {
	client  *kgo.Client
	closed  sync.Once
	id      string
	unwatch func() bool
	// implicitAdd is transaction version 2, where a request adds its own partitions.
	implicitAdd bool
	// producerID and epoch are those that the open transaction began with.
	producerID int64
	epoch      int16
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
	// Version 6 needs topic ids. Version 4 also keeps franz-go on transaction version 1, should
	// the cluster be upgraded while this producer lives.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	if implicitAdd {
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 5)
	}
	client, err := c.connect(
		kgo.MaxVersions(versions),
		kgo.TransactionalID(cfg.ID),
		kgo.TransactionTimeout(cfg.Timeout),
		kgo.ConcurrentTransactionsBackoff(busyPause),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32), // tasks bound what they hand over
		// franz-go checks the function by asking about a topic with no name.
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(min(cmp.Or(cfg.MaxBatch(topic), largestBatch), largestBatch)) }),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(func(string) func(*kgo.Record, int) int { return PartitionOf })),
	)
	if err != nil {
		return nil, err
	}
	// The id is loaded lazily, and loading it is what aborts the predecessor's transaction.
	p := &producer{client: client, id: cfg.ID, implicitAdd: implicitAdd}
	if p.producerID, p.epoch, err = client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return p, nil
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

func (p *producer) Send(ctx context.Context, batches []*Batch) (err error) {
	// Some of franz-go's calls take no context, and closing the client is what ends them.
	defer context.AfterFunc(ctx, p.Close)()
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	if p.producerID, p.epoch, err = p.client.ProducerID(ctx); err != nil {
		return err
	}
	// Neither Flush nor EndTransaction reports a record that failed.
	var refused atomic.Pointer[error]
	acknowledged := func(r *kgo.Record, err error) {
		if err != nil && refused.Load() == nil {
			refused.Store(new(failed("write to topic", r.Topic, err)))
		}
	}
	now := time.Now()
	for _, batch := range batches {
		for i := range batch.Records {
			r := &batch.Records[i]
			if r.Timestamp.IsZero() {
				r.Timestamp = now
			}
			p.client.Produce(context.Background(), r, acknowledged)
		}
	}
	if err := p.client.Flush(ctx); err != nil {
		return fmt.Errorf("no acknowledgement from Kafka: %w", err)
	}
	if err := refused.Load(); err != nil {
		return *err
	}
	id, epoch, err := p.client.ProducerID(ctx)
	if err == nil && (id != p.producerID || epoch != p.epoch) {
		err = errors.New("the producer's epoch changed during the transaction")
	}
	return err
}

func (p *producer) SendOffsets(ctx context.Context, member Member, note string, offsets []Offset) error {
	if member.ID == "" || member.Generation < 0 {
		return ErrStaleMember // the broker would skip fencing
	}
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = p.id, p.producerID, p.epoch
	req.Group, req.InstanceID, req.MemberID, req.Generation = member.Group, &member.Instance, member.ID, member.Generation
	for _, offset := range offsets {
		i := slices.IndexFunc(req.Topics, func(t kmsg.TxnOffsetCommitRequestTopic) bool { return t.Topic == offset.Topic })
		if i < 0 {
			i, req.Topics = len(req.Topics), append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: offset.Topic})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: offset.Partition, Offset: offset.Next, LeaderEpoch: -1, Metadata: &note,
		})
	}
	for {
		err := p.sendOffsets(ctx, req)
		switch {
		case errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
			return ErrStaleMember
		case errors.Is(err, kerr.ConcurrentTransactions), errors.Is(err, kerr.CoordinatorLoadInProgress):
			if wait.Sleep(ctx, busyPause) == nil {
				continue
			}
		}
		return failed("commit the offsets of group", member.Group, err)
	}
}

func (p *producer) sendOffsets(ctx context.Context, req *kmsg.TxnOffsetCommitRequest) error {
	if !p.implicitAdd {
		add := kmsg.NewPtrAddOffsetsToTxnRequest()
		add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = p.id, p.producerID, p.epoch, req.Group
		resp, err := add.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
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
	defer context.AfterFunc(ctx, p.Close)()
	return p.client.EndTransaction(ctx, kgo.TryCommit)
}
