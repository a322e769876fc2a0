package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/engine"
)

// fetcher sends its own Fetch requests, because franz-go's consumer reports neither an empty answer
// nor how far it got past aborted records. Idleness and the end of a restore rest on both.
type fetcher struct {
	client  *kgo.Client
	leaders *leaders
}

func (f *fetcher) Close() { f.client.Close() }

func (f *fetcher) Fetch(ctx context.Context, req FetchRequest) (*Fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, req.Wait+callTimeout)
	defer cancel()
	at := place{req.Topic.Name, req.Partition}
	fetched, err := f.fetch(ctx, at, req)
	// The client waits out the pause before it sends again.
	for errors.Is(err, errThrottled) && ctx.Err() == nil {
		fetched, err = f.fetch(ctx, at, req)
	}
	if err != nil {
		f.leaders.doubt(at)
		return nil, failed("read", fmt.Sprintf("%s at offset %d", at, req.Offset), err)
	}
	return fetched, nil
}

var errThrottled = errors.New("the client has used up its quota")

func (f *fetcher) fetch(ctx context.Context, at place, req FetchRequest) (*Fetched, error) {
	leader, err := f.leaders.of(ctx, at)
	if err != nil {
		return nil, err
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch = req.Partition, leader.epoch
	wanted.FetchOffset, wanted.PartitionMaxBytes = req.Offset, req.MaxBytes
	raw := kmsg.NewPtrFetchRequest()
	raw.MinBytes, raw.MaxWaitMillis, raw.IsolationLevel = 1, int32(req.Wait.Milliseconds()), readCommitted
	raw.Topics = []kmsg.FetchRequestTopic{{Topic: req.Topic.Name, TopicID: req.Topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	resp, err := raw.RequestWith(ctx, f.client.Broker(int(leader.broker)))
	if err != nil {
		if ctx.Err() == nil {
			f.client.ForceMetadataRefresh() // the broker may have a new address
		}
		return nil, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	if len(resp.Topics) == 0 && resp.ThrottleMillis > 0 {
		return nil, errThrottled
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, errNoAnswer
	}
	return decode(&resp.Topics[0].Partitions[0], req.Offset)
}

var released = sync.Pool{New: func() any { return new(Fetched) }}

func decode(answer *kmsg.FetchResponseTopicPartition, offset int64) (*Fetched, error) {
	fetched := released.Get().(*Fetched)
	b := &fetched.buffers
	decoded, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset:         offset,
		IsolationLevel: kgo.ReadCommitted(),
		Pools:          []kgo.Pool{(*recordPool)(b)},
	}, answer, b, nil)
	if decoded.Err != nil {
		return nil, decoded.Err
	}
	fetched.Next, fetched.End = next, answer.HighWatermark
	fetched.Records = slices.Grow(fetched.Records, len(decoded.Records))
	for _, r := range decoded.Records {
		first := len(b.headers)
		for _, h := range r.Headers {
			b.headers = append(b.headers, engine.Header(h))
		}
		fetched.Records = append(fetched.Records, engine.Record{
			Key: r.Key, Value: r.Value, Headers: slices.Clip(b.headers[first:]),
			Timestamp: r.Timestamp.UnixMilli(), Offset: r.Offset,
		})
	}
	return fetched, nil
}

// Release lets the memory of the records be used again.
func (f *Fetched) Release() {
	b := &f.buffers
	clear(f.Records)
	clear(b.records)
	clear(b.headers)
	f.Records, b.records, b.headers, b.used = f.Records[:0], b.records[:0], b.headers[:0], 0
	released.Put(f)
}

// buffers is the memory behind one Fetched. Reusing it spares the collector most of its work.
type buffers struct {
	records []kgo.Record
	headers []engine.Header
	// plain[:used] hold decompressed batches.
	plain        [][]byte
	used         int
	decompressor kgo.Decompressor
}

func (b *buffers) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecNone {
		return compressed, nil
	}
	if b.decompressor == nil {
		b.decompressor = kgo.DefaultDecompressor(b)
	}
	if b.used == len(b.plain) {
		b.plain = append(b.plain, nil)
	}
	plain, err := b.decompressor.Decompress(compressed, codec)
	b.plain[b.used] = plain
	b.used++
	return plain, err
}

func (b *buffers) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return b.plain[b.used] }
func (*buffers) PutDecompressBytes([]byte)                                    {}

// recordPool is a type of its own so that franz-go does not wipe the decompressed batches too.
type recordPool buffers

func (p *recordPool) GetRecords(n int) []kgo.Record {
	first := len(p.records)
	p.records = slices.Grow(p.records, n)[:first+n]
	return slices.Clip(p.records[first:])
}

func (*recordPool) PutRecords([]kgo.Record) {}
