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
}

var releasedBatches = sync.Pool{New: func() any { return &Batch{bytes: []byte{}} }}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return releasedBatches.Get().(*Batch) }

// Release lets the memory be used again. After a failed Send the client may still hold it, so the
// batch is dropped instead.
func (b *Batch) Release() {
	clear(b.Records)
	clear(b.headers)
	b.Records, b.headers, b.bytes = b.Records[:0], b.headers[:0], b.bytes[:0]
	releasedBatches.Put(b)
}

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
	b.bytes = append(b.bytes, data...)
	return slices.Clip(b.bytes[first:])
}

// Memory is the number of bytes that the records occupy.
func (b *Batch) Memory() int {
	return len(b.bytes) + len(b.Records)*int(unsafe.Sizeof(kgo.Record{})) + len(b.headers)*int(unsafe.Sizeof(kgo.RecordHeader{}))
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
