package txn

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
)

// The keys of changelog records. docs/formats.md gives the values.
const (
	markerKey = "marker"
	// A pack holds many entries under a key that is never used again, so only retention removes it.
	packPrefix = "pack/"
	// An entry under its own key is removed by compaction once it is replaced.
	entryPrefix = "entry/"

	entriesFormat = 1
	// packSize leaves room for the entry that ends a pack.
	packSize = kafka.BlockSize - 4<<10
)

// Change is one record of a changelog.
type Change struct {
	Version int64
	// Entries point into the record.
	Entries []state.Entry
	// Marker is set if the record is one.
	Marker *Marker
}

// ParseChange decodes a changelog record into c, and reuses the memory of c.Entries.
func ParseChange(c *Change, key, value []byte) (err error) {
	*c = Change{Entries: c.Entries[:0]}
	if string(key) == markerKey {
		if c.Marker, err = ParseMarker(value); err == nil {
			c.Version = c.Marker.Version
		}
		return err
	}
	const headerSize = 1 + 8
	switch {
	case len(value) < headerSize || value[0] == 0 || value[0] >= ' ':
		return errForeignRecord
	case value[0] > entriesFormat:
		return newerFormat("record", int(value[0]), entriesFormat)
	}
	c.Version = int64(binary.BigEndian.Uint64(value[1:]))
	var expiry int64
	for rest := value[headerSize:]; len(rest) > 0; {
		delta, n := binary.Varint(rest[1:])
		if n <= 0 {
			return errForeignRecord
		}
		expiry += delta
		e := state.Entry{Flags: state.Flags(rest[0]), Expiry: expiry, Version: c.Version}
		e.Key, rest = cutField(rest[1+n:], state.MaxKeySize)
		if e.Value, rest = cutField(rest, state.MaxValueSize); len(e.Key) == 0 || e.Value == nil {
			return errForeignRecord
		}
		c.Entries = append(c.Entries, e)
	}
	return nil
}

// cutField takes length-prefixed bytes off the front. The field is nil if they are not there.
func cutField(data []byte, limit int) (field, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(min(len(data)-n, limit)) {
		return nil, nil
	}
	return slices.Clip(data[n : n+int(size)]), data[n+int(size):]
}

// Writer encodes one partition's changelog records for one transaction.
type Writer struct {
	log     Changelog
	version int64
	batch   *kafka.Batch

	room       *packRoom
	pack       []byte
	packExpiry int64
	key, value []byte
	// rows repeat the table entries, for the topic tables.
	rows   []*kafka.Batch
	tables kafka.Topic
	// Expiry is the latest expiry of the entries so far, tombstones and table entries aside.
	Expiry int64
}

// packRoom holds a pack, unless its last entry is large.
type packRoom [packSize + packSize/4]byte

var packRooms = sync.Pool{New: func() any { return new(packRoom) }}

// NewWriter begins the records of a version.
func (l Changelog) NewWriter(version int64) *Writer {
	return &Writer{log: l, version: version, batch: kafka.NewBatch(), Expiry: math.MinInt64}
}

// Add writes an entry. A pack costs a fraction of a record for each entry, and is never compacted:
// it suits all keys but those that are written again and again.
func (w *Writer) Add(e *state.Entry, oftenWritten bool) {
	if e.InTable() {
		w.addRow(e)
	} else if e.Flags&state.Removed == 0 {
		w.Expiry = max(w.Expiry, e.Expiry)
	}
	if oftenWritten {
		w.key = append(append(w.key[:0], entryPrefix...), e.Key...)
		w.value = appendEntry(w.header(w.value[:0]), e, 0)
		w.record(w.key, w.value)
		return
	}
	if len(w.pack) == 0 {
		w.room = packRooms.Get().(*packRoom)
		w.pack, w.packExpiry = w.header(w.room[:0]), 0
	}
	w.pack, w.packExpiry = appendEntry(w.pack, e, w.packExpiry), e.Expiry
	if len(w.pack) >= packSize {
		w.closePack()
	}
}

// Flush returns the records so far. Only entries that are oftenWritten may follow, since a pack's key would repeat.
func (w *Writer) Flush() (records *kafka.Batch) {
	w.closePack()
	records, w.batch = w.batch, kafka.NewBatch()
	return records
}

// Close adds the marker, and returns all the records.
func (w *Writer) Close(encodedMarker []byte) *kafka.Batch {
	w.closePack()
	w.record([]byte(markerKey), encodedMarker)
	return w.batch
}

func (w *Writer) closePack() {
	if len(w.pack) == 0 {
		return
	}
	w.key = strconv.AppendInt(append(w.key[:0], packPrefix...), w.version, 10)
	w.key = strconv.AppendInt(append(w.key, '/'), int64(len(w.batch.Records)), 10)
	w.record(w.key, w.pack)
	packRooms.Put(w.room)
	w.pack, w.room = nil, nil
}

func (w *Writer) record(key, value []byte) {
	w.batch.Add(&w.log.Topic, w.log.Partition, key, value)
}

func (w *Writer) header(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(append(dst, entriesFormat), uint64(w.version))
}

func appendEntry(dst []byte, e *state.Entry, previousExpiry int64) []byte {
	dst = binary.AppendVarint(append(dst, byte(e.Flags)), e.Expiry-previousExpiry)
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Key))), e.Key...)
	return append(binary.AppendUvarint(dst, uint64(len(e.Value))), e.Value...)
}
