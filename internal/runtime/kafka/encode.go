package kafka

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/internal/engine"
)

// The layout of Kafka's record batch, magic 2.
const (
	lengthAt, lengthEnd     = 8, 12
	checksumAt, checksumEnd = 17, 21
	batchHeaderSize         = 61
	transactionalFlag       = 1 << 4
	// recordOverhead is the most that a record's length, attributes, timestamp and offset take.
	recordOverhead = 21

	// headerOverhead is more than Kafka adds to each header.
	headerOverhead = 10

	// usualBatch is large enough to compress well, and small enough to stay in the CPU's cache.
	usualBatch = 512 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// tightest is for a record that fits its topic only when compressed, as it was in the source.
var tightest = sync.OnceValue(func() kgo.Compressor {
	compressor, _ := kgo.DefaultCompressor(kgo.ZstdCompression().WithLevel(int(zstd.SpeedBetterCompression))) // fails only for an unknown codec
	return compressor
})

// Takes reports whether a record fits the topic, if need be by compression.
func (t *Topic) Takes(key, value []byte, headers ...engine.Header) bool {
	size := len(key) + len(value)
	for _, h := range headers {
		size += len(h.Key) + len(h.Value) + headerOverhead
	}
	if size <= t.MaxRecord() || !t.KeepsZstd {
		return size <= t.MaxRecord()
	}
	compressed, _ := tightest().Compress(new(bytes.Buffer), appendBody(nil, key, value, headers))
	// The record's place in its batch changes the outcome a little.
	return compressed != nil && len(compressed)+len(compressed)/100 <= t.MaxRecord()
}

// encoder makes Kafka's record batches. franz-go's producer would do that too, with more CPU and
// memory for each record, and on one core.
type encoder struct {
	// compressor is nil for none.
	compressor kgo.Compressor
	plain      []byte
	compressed bytes.Buffer
}

// stamp is what a record batch says of its writer.
type stamp struct {
	producerID int64
	epoch      int16
	sequence   int32
	now        int64
}

// appendBatch encodes the first of the records, and as many more as fit. It takes the same ones each
// time, which is how a broker knows a batch that is sent again.
func (e *encoder) appendBatch(dst []byte, records []*Record, s stamp) (batch []byte, taken int) {
	timeOf := func(r *Record) int64 {
		if r.Timestamp < 0 {
			return s.now
		}
		return r.Timestamp
	}
	header := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: transactionalFlag, FirstTimestamp: timeOf(records[0]),
		ProducerID: s.producerID, ProducerEpoch: s.epoch, FirstSequence: s.sequence,
	}
	room, plain := min(records[0].Topic.MaxBatch, usualBatch)-batchHeaderSize-recordOverhead, e.plain[:0]
	for _, r := range records {
		if taken > 0 && len(plain)+len(r.body) > room {
			break
		}
		var start [recordOverhead]byte
		deltas := binary.AppendVarint(binary.AppendVarint(start[:1], timeOf(r)-header.FirstTimestamp), int64(taken))
		plain = append(append(binary.AppendVarint(plain, int64(len(deltas)+len(r.body))), deltas...), r.body...)
		header.MaxTimestamp = max(header.MaxTimestamp, timeOf(r))
		taken++
	}
	e.plain, header.Records, header.NumRecords, header.LastOffsetDelta = plain, plain, int32(taken), int32(taken-1)
	compressor := e.compressor
	if topic := records[0].Topic; len(records[0].body) > topic.MaxRecord() && topic.KeepsZstd {
		compressor = tightest()
	}
	if compressor != nil {
		e.compressed.Reset()
		if smaller, codec := compressor.Compress(&e.compressed, plain); codec > kgo.CodecNone && len(smaller) < len(plain) {
			header.Records, header.Attributes = smaller, header.Attributes|int16(codec)
		}
	}
	batch = header.AppendTo(dst)
	own := batch[len(dst):]
	binary.BigEndian.PutUint32(own[lengthAt:], uint32(len(own)-lengthEnd))
	binary.BigEndian.PutUint32(own[checksumAt:], crc32.Checksum(own[checksumEnd:], castagnoli))
	return batch, taken
}
