package kafka

import (
	"errors"
	"slices"
	"sync"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/engine"
)

// mostDecoded is about the memory of one Fetched. Records can be a thousand times their compressed size.
const mostDecoded = 4 << 20

var errEnough = errors.New("enough has been decoded")

var released = sync.Pool{New: func() any { return new(Fetched) }}

// decode stops after the batch that takes it past mostDecoded. The rest is fetched again.
func decode(answer *kmsg.FetchResponseTopicPartition, offset int64) (*Fetched, error) {
	fetched := released.Get().(*Fetched)
	b := &fetched.buffers
	raw := rawRecordsPool.Get().(*rawRecords)
	raw.owner = b
	defer raw.release()
	decoded, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset:         offset,
		IsolationLevel: kgo.ReadCommitted(),
		Pools:          []kgo.Pool{raw},
	}, answer, b, nil)
	if decoded.Err != nil && !errors.Is(decoded.Err, errEnough) {
		return nil, decoded.Err
	}
	fetched.Next, fetched.End = next, answer.HighWatermark
	fetched.Records = slices.Grow(fetched.Records, len(decoded.Records))[:len(decoded.Records)]
	for i, r := range decoded.Records {
		first := len(b.headers)
		for _, h := range r.Headers {
			b.headers = append(b.headers, engine.Header(h))
		}
		to := &fetched.Records[i]
		to.Key, to.Value, to.Headers = r.Key, r.Value, slices.Clip(b.headers[first:])
		to.Timestamp, to.Offset = r.Timestamp.UnixMilli(), r.Offset
	}
	return fetched, nil
}

// Release lets the memory of the records be used again.
func (f *Fetched) Release() {
	if f.done != nil {
		f.done()
		f.done = nil
	}
	b := &f.buffers
	if b.memory() > 2*mostDecoded {
		return
	}
	clear(f.Records)
	clear(b.headers)
	f.Records, b.records, b.headers, b.used = f.Records[:0], 0, b.headers[:0], 0
	b.plainBytes, b.compressedBytes, b.cutShort = 0, 0, false
	released.Put(f)
}

// buffers is the memory behind one Fetched. Reusing it spares the collector most of its work.
type buffers struct {
	// records counts those that were decoded, aborted ones too.
	records int
	headers []engine.Header
	// plain[:used] hold decompressed batches.
	plain        [][]byte
	used         int
	decompressor kgo.Decompressor

	plainBytes, compressedBytes int
	// cutShort says that batches were left undecoded.
	cutShort bool
}

func (b *buffers) memory() int {
	const perRecord = unsafe.Sizeof(kgo.Record{}) + unsafe.Sizeof(engine.Record{})
	return b.plainBytes + b.records*int(perRecord)
}

func (b *buffers) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if codec == kgo.CodecNone {
		return compressed, nil
	}
	if b.cutShort = b.memory() >= mostDecoded; b.cutShort {
		return nil, errEnough
	}
	if b.decompressor == nil {
		b.decompressor = kgo.DefaultDecompressor(b)
	}
	if b.used == len(b.plain) {
		b.plain = append(b.plain, nil)
	}
	plain, err := b.decompressor.Decompress(compressed, codec)
	b.plain[b.used] = plain
	b.used, b.plainBytes, b.compressedBytes = b.used+1, b.plainBytes+len(plain), b.compressedBytes+len(compressed)
	return plain, err
}

func (b *buffers) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return b.plain[b.used] }
func (*buffers) PutDecompressBytes([]byte)                                    {}

// rawRecords is room for franz-go's records, which are needed only during decode. So a few serve all
// fetches, and mostly stay in the processor's cache.
type rawRecords struct {
	all []kgo.Record
	// stale is how many the last use left filled.
	stale int
	owner *buffers
}

var rawRecordsPool = sync.Pool{New: func() any { return new(rawRecords) }}

func (r *rawRecords) GetRecords(n int) []kgo.Record {
	first := len(r.all)
	r.all, r.owner.records = slices.Grow(r.all, n)[:first+n], r.owner.records+n
	return slices.Clip(r.all[first:])
}

func (*rawRecords) PutRecords([]kgo.Record) {}

// release clears only what older uses left, since franz-go overwrites every field of a record. So the
// pool keeps no more than the latest answer alive.
func (r *rawRecords) release() {
	if r.owner.memory() > 2*mostDecoded {
		return
	}
	clear(r.all[len(r.all):max(len(r.all), r.stale)])
	r.all, r.stale, r.owner = r.all[:0], len(r.all), nil
	rawRecordsPool.Put(r)
}
