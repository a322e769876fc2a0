package kafka

import (
	"encoding/binary"
	"slices"
	"sync"
	"unsafe"

	"github.com/semel/semel/internal/base/murmur"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/wire"
)

// Batch gathers copies of records for a transaction.
type Batch struct {
	Records []Record
	bytes   []byte
	// beyond counts the bytes that did not fit.
	beyond int
	// blocks hold the records that did not fit, and fill most of one, as a changelog's packs do.
	blocks []*block
	// pool is where it goes back to.
	pool        *batchPool
	partitioner murmur.Partitioner
}

// Record is a record on its way to Kafka.
type Record struct {
	Topic     *Topic
	Partition int32
	// Timestamp is in Unix milliseconds, or negative for the time of sending.
	Timestamp int64
	// Offset is set by Producer.Send.
	Offset int64
	// body is the key, value and headers, as Kafka stores them.
	body []byte
}

// Batches have one small size, so that a used one fits the next need and nothing is copied to grow.
const batchBytes = 48 << 10

// BlockSize is the largest key and value that cost no allocation.
const BlockSize = batchBytes - 64

type block [batchBytes]byte

var blocks = sync.Pool{New: func() any { return new(block) }}

type batchPool struct {
	sync.Pool
	records int
}

var usualBatches, denseBatches = batchPool{records: 256}, batchPool{records: 1024}

func (p *batchPool) take() *Batch {
	if b, released := p.Get().(*Batch); released {
		return b
	}
	return &Batch{Records: make([]Record, 0, p.records), bytes: make([]byte, 0, batchBytes), pool: p}
}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return usualBatches.take() }

// NewBatchFor returns an empty batch for records of about a size. Small ones would leave most of a
// usual batch's bytes unused.
func NewBatchFor(size int) *Batch {
	if size < batchBytes/usualBatches.records/2 {
		return denseBatches.take()
	}
	return NewBatch()
}

// Release lets the memory be used again.
func (b *Batch) Release() {
	if b.beyond > 0 {
		clear(b.Records)
	}
	for _, used := range b.blocks {
		blocks.Put(used)
	}
	b.Records, b.bytes, b.beyond, b.blocks = b.Records[:0], b.bytes[:0], 0, nil
	if cap(b.Records) == b.pool.records {
		b.pool.Put(b)
	}
}

// Full says that another batch would take the next record more cheaply.
func (b *Batch) Full() bool {
	return len(b.Records) >= b.pool.records || len(b.bytes) > batchBytes*31/32
}

// ByKey is a partition for Add: the one that a Java producer picks for the key. Records without a
// key stay together with the others of their source partition.
func ByKey(source int32) int32 { return -1 - source }

// Add copies a record in. A nil key or value stays null.
func (b *Batch) Add(topic *Topic, partition int32, key, value []byte, headers ...engine.Header) {
	switch {
	case partition >= 0:
	case key == nil:
		partition = (-1 - partition) % topic.Partitions
	default:
		partition = b.partitioner.Of(key, topic.Partitions)
	}
	room := b.bytes[len(b.bytes):]
	left := cap(room)
	if size := len(key) + len(value); size > max(left, batchBytes*3/4) && size <= BlockSize {
		b.blocks = append(b.blocks, blocks.Get().(*block))
		room = b.blocks[len(b.blocks)-1][:0]
	}
	body := appendBody(room, key, value, headers)
	if len(body) <= left {
		b.bytes = b.bytes[:len(b.bytes)+len(body)]
	} else {
		b.beyond += cap(body)
	}
	b.Records = append(b.Records, Record{Topic: topic, Partition: partition, Timestamp: -1, body: slices.Clip(body)})
}

func appendBody(dst, key, value []byte, headers []engine.Header) []byte {
	dst = binary.AppendVarint(wire.AppendBytes(wire.AppendBytes(dst, key), value), int64(len(headers)))
	for _, h := range headers {
		dst = wire.AppendBytes(wire.AppendPresent(dst, h.Key), h.Value)
	}
	return dst
}

// Memory is the number of bytes that the batch occupies.
func (b *Batch) Memory() int {
	return batchBytes + b.beyond + cap(b.Records)*int(unsafe.Sizeof(Record{}))
}

// Content returns a copy of what was added.
func (r *Record) Content() engine.Record {
	body := wire.NewReader(slices.Clone(r.body))
	content := engine.Record{Key: body.Bytes(), Value: body.Bytes()}
	for range body.Count() {
		content.Headers = append(content.Headers, engine.Header{Key: string(body.Bytes()), Value: body.Bytes()})
	}
	return content
}
