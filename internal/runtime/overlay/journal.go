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

// position is an address in a journal. Each chunk takes up one stride of addresses, however much it
// holds: with a stride of 64 KiB, the third chunk starts at 128 KiB. An address is never used twice.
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
	return state.Entry{Key: r.key(), Value: r.value(), Expiry: r.expiry(), Flags: state.Flags(r[flagsAt])}
}

func (r record) value() []byte {
	size := r.size()
	return r[r.keyEnd():size:size]
}

func (r record) expiry() int64 { return int64(binary.LittleEndian.Uint64(r[expiryAt:])) }

func (r record) fill(e *state.Entry, writes byte) {
	binary.LittleEndian.PutUint64(r[expiryAt:], uint64(e.Expiry))
	r[flagsAt], r[writesAt] = byte(e.Flags), writes
	copy(r[r.keyEnd():], e.Value)
}

// journal is a log of entries in the order that they were written, with an index of each key's newest.
// Being a log, it can give the changes between any two commits, and drops its oldest part cheaply.
// It has no pointer for each entry, so the collector does not walk it.
//
// One goroutine writes, and reads without the lock. Others call only each, below the sealed position.
type journal struct {
	mu     sync.Mutex
	shift  uint
	chunks [][]byte
	// The journal runs from start to end. Records before sealed may be on their way to a commit, so a
	// new value of their key is appended. Those after it can still be overwritten in place.
	start, sealed, end position
	chunkBytes         int64
	index              index
}

// newJournal returns a journal whose chunks are 1<<shift bytes. A larger record has a chunk to itself.
func newJournal(shift uint) *journal { return &journal{shift: shift, index: newIndex(minSlots)} }

func (j *journal) stride() position { return 1 << j.shift }

func (j *journal) memory() int64 { return j.chunkBytes + j.index.memory() }

func (j *journal) at(pos position) record {
	return j.chunks[(pos-j.start)>>j.shift][pos&(j.stride()-1):]
}

// find returns the key's newest record and its slot, or nil and the slot that it would get.
func (j *journal) find(key []byte, hash uint64) (r record, pos position, slot int) {
	tag := tagOf(hash)
	for slot = j.index.home(tag); ; slot = j.index.after(slot) {
		switch held := j.index.slots[slot]; held.tag {
		case 0:
			return nil, 0, slot
		case tag:
			pos = j.widen(held.low)
			if r = j.at(pos); bytes.Equal(r.key(), key) {
				return r, pos, slot
			}
		}
	}
}

// widen gives the whole position for its low 32 bits, which are all that the index keeps.
func (j *journal) widen(low uint32) position { return j.start + position(low-uint32(j.start)) }

// put makes e the key's newest entry.
func (j *journal) put(e *state.Entry, hash uint64, cached bool) {
	old, oldPos, slot := j.find(e.Key, hash)
	var writes byte
	if old != nil {
		writes = old[writesAt]
	}
	open := old != nil && oldPos >= j.sealed
	if !cached && (!open || writes == 0) && writes < math.MaxUint8 {
		writes++
	}
	size := headerSize + len(e.Key) + len(e.Value)
	if open && old.size() == size {
		old.fill(e, writes)
		return
	}
	j.mu.Lock()
	r, pos := j.allocate(size)
	if old != nil {
		binary.LittleEndian.PutUint32(old[newerAt:], uint32(pos-oldPos))
	}
	j.mu.Unlock()
	binary.LittleEndian.PutUint32(r[valueSizeAt:], uint32(len(e.Value)))
	binary.LittleEndian.PutUint16(r[keySizeAt:], uint16(len(e.Key)))
	copy(r[headerSize:], e.Key)
	r.fill(e, writes)
	j.index.set(slot, tagOf(hash), uint32(pos))
}

func (j *journal) allocate(size int) (record, position) {
	last := len(j.chunks) - 1
	if last < 0 || len(j.chunks[last])+size > cap(j.chunks[last]) {
		last++
		j.chunks = append(j.chunks, make([]byte, 0, max(size, int(j.stride()))))
		j.chunkBytes += int64(cap(j.chunks[last]))
		j.end = j.start + position(last)<<j.shift
	}
	pos, used := j.end, len(j.chunks[last])
	j.chunks[last] = j.chunks[last][:used+size]
	j.end += min(position(size), j.stride())
	return j.chunks[last][used:], pos
}

// each visits the last value that each key was given between two positions. If x=1, y=2 and x=3 were
// written there, it visits y=2 and x=3. It skips what was only read from a store, and what has been
// dropped. The entries stay valid after the visit.
func (j *journal) each(from, to position, visit func(e state.Entry, writes byte)) {
	for from < to {
		j.mu.Lock()
		from = max(from, j.start)
		base := from &^ (j.stride() - 1)
		chunk := j.chunks[(base-j.start)>>j.shift]
		for from < to && int(from-base) < len(chunk) {
			r := record(chunk[from-base:])
			if newer := r.newer(); !r.cached() && (newer == 0 || from+newer >= to) {
				visit(r.entry(), r[writesAt])
			}
			from += position(r.size())
		}
		j.mu.Unlock()
		from = base + j.stride()
	}
}

// oldestEnd is the position after the last record of the oldest chunk.
func (j *journal) oldestEnd() position { return j.start + min(position(len(j.chunks[0])), j.stride()) }

// dropOldest removes the oldest chunk, and reports the keys that leave the journal with it.
func (j *journal) dropOldest(leave func(r record, hash uint64)) {
	chunk := j.chunks[0]
	for at := 0; at < len(chunk); {
		r := record(chunk[at:])
		if r.newer() == 0 {
			hash := hashOf(r.key())
			j.index.remove(tagOf(hash), uint32(j.start)+uint32(at))
			leave(r, hash)
		}
		at += r.size()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.chunks[0] = nil
	j.chunks, j.start, j.chunkBytes = j.chunks[1:], j.start+j.stride(), j.chunkBytes-int64(cap(chunk))
}
