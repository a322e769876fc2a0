package kafka

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/engine"
)

// Batch gathers copies of records for a transaction.
type Batch struct {
	Records []kgo.Record
	headers []kgo.RecordHeader
	bytes   []byte
	// beyond counts the bytes that did not fit.
	beyond int
}

// Batches have one small size, so that a used one fits the next need and nothing is copied to grow.
const (
	batchRecords = 256
	batchBytes   = 48 << 10
)

var releasedBatches = sync.Pool{New: func() any {
	return &Batch{Records: make([]kgo.Record, 0, batchRecords), headers: make([]kgo.RecordHeader, 0, batchRecords), bytes: make([]byte, 0, batchBytes)}
}}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return releasedBatches.Get().(*Batch) }

// Release lets the memory be used again. After a failed Send the client may still hold it, so the
// batch is dropped instead.
func (b *Batch) Release() {
	clear(b.Records)
	clear(b.headers)
	b.Records, b.headers, b.bytes, b.beyond = b.Records[:0], b.headers[:0], b.bytes[:0], 0
	if cap(b.Records) == batchRecords {
		releasedBatches.Put(b)
	}
}

// Full says that another batch would take the next record more cheaply.
func (b *Batch) Full() bool { return len(b.Records) >= batchRecords || len(b.bytes) > batchBytes*31/32 }

// ByKey is a partition for Add: the one that a Java producer picks for the key. Records without a
// key stay together with the others of their source partition.
func ByKey(source int32) int32 { return -1 - source }

// Add copies a record in. A nil key or value stays null.
func (b *Batch) Add(topic string, partition int32, key, value []byte) {
	b.Records = append(b.Records, kgo.Record{Topic: topic, Partition: partition, Key: b.keep(key), Value: b.keep(value)})
}

// AddHeader copies a header onto the last record.
func (b *Batch) AddHeader(h engine.Header) {
	last := &b.Records[len(b.Records)-1]
	b.headers = append(b.headers, kgo.RecordHeader{Key: h.Key, Value: b.keep(h.Value)})
	last.Headers = slices.Clip(b.headers[len(b.headers)-len(last.Headers)-1:])
}

func (b *Batch) keep(data []byte) []byte {
	if data == nil {
		return nil
	}
	first := len(b.bytes)
	if first+len(data) > batchBytes {
		b.beyond += len(data)
		return slices.Clone(data)
	}
	b.bytes = append(b.bytes, data...)
	return slices.Clip(b.bytes[first:])
}

// Memory is the number of bytes that the batch occupies.
func (b *Batch) Memory() int {
	return batchBytes + b.beyond + cap(b.Records)*int(unsafe.Sizeof(kgo.Record{})) + cap(b.headers)*int(unsafe.Sizeof(kgo.RecordHeader{}))
}

// PartitionOf resolves a record's partition, in a topic that has n.
func PartitionOf(r *kgo.Record, n int) int {
	switch {
	case r.Partition >= 0:
		return int(r.Partition)
	case r.Key == nil:
		return int(-1-r.Partition) % n
	default:
		return murmur2.Partition(r, n)
	}
}

// murmur2 keeps no state for records that have a key.
var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")
