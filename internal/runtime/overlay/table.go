package overlay

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math"
	"sync"

	"github.com/semel/semel/state"
)

var hashSeed = maphash.MakeSeed()

func hashOf(key []byte) uint64 { return maphash.Bytes(hashSeed, key) }

// position is a place in a table. It only grows, and each chunk starts at a multiple of the stride.
type position uint64

// record is an entry in a chunk: a header, the key and the value.
type record []byte

const (
	// newerAt holds the distance to the key's next record, or zero if this is its newest.
	newerAt     = 0
	expiryAt    = 4
	valueSizeAt = 12
	keySizeAt   = 16
	flagsAt     = 18
	// writesAt counts the key's writes. It is zero in a record that only caches what a store said.
	writesAt   = 19
	headerSize = 20
)

func (r record) newer() position { return position(binary.LittleEndian.Uint32(r[newerAt:])) }
func (r record) keyEnd() int     { return headerSize + int(binary.LittleEndian.Uint16(r[keySizeAt:])) }
func (r record) size() int       { return r.keyEnd() + int(binary.LittleEndian.Uint32(r[valueSizeAt:])) }
func (r record) key() []byte     { return r[headerSize:r.keyEnd():r.keyEnd()] }
func (r record) cached() bool    { return r[writesAt] == 0 }

func (r record) entry() state.Entry {
	size := r.size()
	return state.Entry{
		Key: r.key(), Value: r[r.keyEnd():size:size],
		Expiry: int64(binary.LittleEndian.Uint64(r[expiryAt:])), Flags: state.Flags(r[flagsAt]),
	}
}

func (r record) fill(e *state.Entry, writes byte) {
	binary.LittleEndian.PutUint64(r[expiryAt:], uint64(e.Expiry))
	r[flagsAt], r[writesAt] = byte(e.Flags), writes
	copy(r[r.keyEnd():], e.Value)
}

// table is a log of entries in the order that they were written, with an index of each key's newest.
// Being a log, it can give the changes between any two commits, and drops its oldest part cheaply.
// It has no pointer for each entry, so the collector does not walk it.
//
// One goroutine writes, and reads without the lock. Others call only each, below the sealed position.
type table struct {
	mu     sync.Mutex
	shift  uint
	chunks [][]byte
	// Records below sealed never change, but for their newer field.
	start, sealed, end position
	chunkBytes         int64
	index              index
}

// newTable returns a table whose chunks are 1<<shift bytes. A larger record has a chunk to itself.
func newTable(shift uint) *table { return &table{shift: shift, index: newIndex(minSlots)} }

func (t *table) stride() position { return 1 << t.shift }

func (t *table) memory() int64 { return t.chunkBytes + t.index.memory() }

func (t *table) at(pos position) record {
	return t.chunks[(pos-t.start)>>t.shift][pos&(t.stride()-1):]
}

// find returns the key's newest record and its slot, or nil and the slot that it would get.
func (t *table) find(key []byte, hash uint64) (r record, pos position, slot int) {
	tag := tagOf(hash)
	for slot = t.index.home(tag); ; slot = t.index.after(slot) {
		switch held := t.index.slots[slot]; held.tag {
		case 0:
			return nil, 0, slot
		case tag:
			pos = t.widen(held.low)
			if r = t.at(pos); bytes.Equal(r.key(), key) {
				return r, pos, slot
			}
		}
	}
}

// widen restores a position from its low half, which is all that the index keeps.
func (t *table) widen(low uint32) position { return t.start + position(low-uint32(t.start)) }

// warmRecords reads the memory that finding these keys will need. Go has no prefetch instruction, but
// the CPU overlaps reads that do not depend on each other.
func (t *table) warmRecords(hashes []uint64) {
	t.index.warm(hashes)
	for _, hash := range hashes {
		if held := t.index.slots[t.index.home(tagOf(hash))]; held.tag == tagOf(hash) {
			t.index.warmth += uint32(t.at(t.widen(held.low))[headerSize])
		}
	}
}

// put makes e the key's newest entry, and returns the table's copy of the key.
func (t *table) put(e *state.Entry, hash uint64, cached bool) (key []byte) {
	old, oldPos, slot := t.find(e.Key, hash)
	var writes byte
	if old != nil {
		writes = old[writesAt]
	}
	open := old != nil && oldPos >= t.sealed
	if !cached && (!open || writes == 0) && writes < math.MaxUint8 {
		writes++
	}
	size := headerSize + len(e.Key) + len(e.Value)
	if open && old.size() == size {
		old.fill(e, writes)
		return old.key()
	}
	t.mu.Lock()
	r, pos := t.allocate(size)
	if old != nil {
		binary.LittleEndian.PutUint32(old[newerAt:], uint32(pos-oldPos))
	}
	t.mu.Unlock()
	binary.LittleEndian.PutUint32(r[valueSizeAt:], uint32(len(e.Value)))
	binary.LittleEndian.PutUint16(r[keySizeAt:], uint16(len(e.Key)))
	copy(r[headerSize:], e.Key)
	r.fill(e, writes)
	t.index.set(slot, tagOf(hash), uint32(pos))
	return r.key()
}

func (t *table) allocate(size int) (record, position) {
	last := len(t.chunks) - 1
	if last < 0 || len(t.chunks[last])+size > cap(t.chunks[last]) {
		last++
		t.chunks = append(t.chunks, make([]byte, 0, max(size, int(t.stride()))))
		t.chunkBytes += int64(cap(t.chunks[last]))
		t.end = t.start + position(last)<<t.shift
	}
	pos, used := t.end, len(t.chunks[last])
	t.chunks[last] = t.chunks[last][:used+size]
	t.end += min(position(size), t.stride())
	return t.chunks[last][used:], pos
}

// each visits what was written in a range, as of its end: once for each key, and without what is
// only cached. The entries stay valid. What has been dropped is left out.
func (t *table) each(from, to position, visit func(e state.Entry, writes byte)) {
	for from < to {
		t.mu.Lock()
		from = max(from, t.start)
		base := from &^ (t.stride() - 1)
		chunk := t.chunks[(base-t.start)>>t.shift]
		for from < to && int(from-base) < len(chunk) {
			r := record(chunk[from-base:])
			if newer := r.newer(); !r.cached() && (newer == 0 || from+newer >= to) {
				visit(r.entry(), r[writesAt])
			}
			from += position(r.size())
		}
		t.mu.Unlock()
		from = base + t.stride()
	}
}

// oldestEnd is the position after the last record of the oldest chunk.
func (t *table) oldestEnd() position { return t.start + min(position(len(t.chunks[0])), t.stride()) }

// dropOldest removes the oldest chunk, and reports the keys that leave the table with it, some at a time.
func (t *table) dropOldest(leave func(records []record, hashes []uint64)) {
	chunk := t.chunks[0]
	records, hashes, lows := make([]record, 0, lookupsAtOnce), make([]uint64, 0, lookupsAtOnce), make([]uint32, 0, lookupsAtOnce)
	for at := 0; at < len(chunk); {
		r := record(chunk[at:])
		if r.newer() == 0 {
			records, hashes, lows = append(records, r), append(hashes, hashOf(r.key())), append(lows, uint32(t.start)+uint32(at))
		}
		if at += r.size(); len(records) < lookupsAtOnce && at < len(chunk) {
			continue
		}
		t.index.warm(hashes)
		for i, hash := range hashes {
			t.index.remove(tagOf(hash), lows[i])
		}
		leave(records, hashes)
		records, hashes, lows = records[:0], hashes[:0], lows[:0]
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.chunks[0] = nil
	t.chunks, t.start, t.chunkBytes = t.chunks[1:], t.start+t.stride(), t.chunkBytes-int64(cap(chunk))
}
