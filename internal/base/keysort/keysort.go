// Package keysort orders a batch by key. Sorting is the largest cost of a bulk write, and keys
// share long prefixes, so it sorts by radix, eight bytes at a time, instead of comparing keys.
package keysort

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// Below this many items, comparing is cheaper than counting.
const radixThreshold = 96

// Item is a place in the sorted order.
type Item struct {
	chunk uint64
	// Index is the position in the batch.
	Index int
}

// Sorter keeps its buffers between batches. The zero value is ready.
type Sorter struct {
	items, spare []Item
	key          func(int) []byte
}

// Sort returns the positions 0 to n-1 in the order of their keys. The result is valid until the
// next call.
func (s *Sorter) Sort(n int, key func(index int) []byte) []Item {
	s.items = slices.Grow(s.items[:0], n)[:n]
	s.spare = slices.Grow(s.spare[:0], n)[:n]
	for i := range s.items {
		s.items[i].Index = i
	}
	s.key = key
	s.sort(s.items, 0)
	s.key = nil
	return s.items
}

// sort orders items whose keys are equal up to depth, if short keys are padded with zeros.
func (s *Sorter) sort(items []Item, depth int) {
	longest := 0
	var varying uint64
	for i := range items {
		key := s.key(items[i].Index)
		longest = max(longest, len(key))
		items[i].chunk = chunkAt(key, depth)
		varying |= items[i].chunk ^ items[0].chunk
	}
	if len(items) < radixThreshold || longest <= depth {
		slices.SortFunc(items, s.compare)
		return
	}
	s.sortChunks(items, varying)
	for len(items) > 0 {
		run := 1
		for run < len(items) && items[run].chunk == items[0].chunk {
			run++
		}
		if run > 1 {
			s.sort(items[:run], depth+8)
		}
		items = items[run:]
	}
}

func (s *Sorter) compare(a, b Item) int {
	switch {
	case a.chunk < b.chunk:
		return -1
	case a.chunk > b.chunk:
		return 1
	}
	return bytes.Compare(s.key(a.Index), s.key(b.Index))
}

// sortChunks makes one counting pass for each byte of the chunk that has a varying bit.
func (s *Sorter) sortChunks(items []Item, varying uint64) {
	from, to := items, s.spare[:len(items)]
	for shift := uint(0); shift < 64; shift += 8 {
		if byte(varying>>shift) == 0 {
			continue
		}
		var starts [256]int32
		for i := range from {
			starts[byte(from[i].chunk>>shift)]++
		}
		var total int32
		for digit := range starts {
			starts[digit], total = total, total+starts[digit]
		}
		for _, item := range from {
			digit := byte(item.chunk >> shift)
			to[starts[digit]] = item
			starts[digit]++
		}
		from, to = to, from
	}
	copy(items, from)
}

func chunkAt(key []byte, depth int) uint64 {
	if len(key) >= depth+8 {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var padded [8]byte
	copy(padded[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}
