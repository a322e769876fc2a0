package aggregate

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/axiomhq/hyperloglog"
	"github.com/cespare/xxhash/v2"

	"github.com/semel/semel/internal/engine/statekey"
)

const (
	precision = 14
	registers = 1 << precision
	maxRank   = 64 - precision + 1
)

// HLL is a HyperLogLog sketch whose registers lie in cells. The estimate depends only on how many
// registers have each rank, so the accumulator holds those numbers and a result reads no cell.
type HLL struct {
	id     []byte
	block  [blockSize]byte
	sketch []byte
}

// histogram counts the registers of each rank.
type histogram [maxRank + 1]int

func parseHistogram(accumulator []byte) (h histogram, err error) {
	h[0] = registers
	for rank := 1; len(accumulator) > 0; rank++ {
		count, size := binary.Uvarint(accumulator)
		if size <= 0 || rank > maxRank || count > uint64(h[0]) {
			return h, ErrDamaged
		}
		h[rank], h[0], accumulator = int(count), h[0]-int(count), accumulator[size:]
	}
	return h, nil
}

func (h *histogram) append(dst []byte) []byte {
	last := maxRank
	for h[last] == 0 {
		last--
	}
	for _, count := range h[1 : last+1] {
		dst = binary.AppendUvarint(dst, uint64(count))
	}
	return dst
}

func (h *HLL) locate(input []byte) (id []byte, place int, rank byte) {
	hash := xxhash.Sum64(input)
	register := int(hash >> (64 - precision))
	h.id = statekey.AppendNumber(h.id[:0], int64(register/blockSize))
	return h.id, register % blockSize, byte(min(bits.LeadingZeros64(hash<<precision)+1, maxRank))
}

// Want implements Method.
func (h *HLL) Want(cells Cells, input []byte) {
	id, _, _ := h.locate(input)
	cells.Want(id)
}

// Add implements Method.
func (h *HLL) Add(dst, accumulator, input []byte, cells Cells) ([]byte, error) {
	id, place, rank := h.locate(input)
	if err := readBlock(&h.block, cells, id); err != nil {
		return nil, err
	}
	before := h.block[place]
	if rank <= before {
		return append(dst, accumulator...), nil
	}
	counts, err := parseHistogram(accumulator)
	if err != nil || counts[before] == 0 {
		return nil, ErrDamaged
	}
	counts[before]--
	counts[rank]++
	h.block[place] = rank
	cells.Put(id, h.block[:])
	return counts.append(dst), nil
}

// Result implements Method.
func (h *HLL) Result(accumulator []byte) ([]byte, error) {
	counts, err := parseHistogram(accumulator)
	if err != nil {
		return nil, err
	}
	// Most windows are small. Linear counting is as good for them, and need not visit each register.
	if counts[0] > registers/2 {
		return strconv.AppendInt(nil, int64(math.Round(registers*math.Log(registers/float64(counts[0])))), 10), nil
	}
	const libraryFormat = 2
	h.sketch = binary.BigEndian.AppendUint32(append(h.sketch[:0], libraryFormat, precision, 0, 0), registers)
	for rank, count := range counts {
		for range count {
			h.sketch = append(h.sketch, byte(rank))
		}
	}
	var sketch hyperloglog.Sketch
	if err := sketch.UnmarshalBinary(h.sketch); err != nil {
		return nil, err
	}
	return strconv.AppendUint(nil, sketch.Estimate(), 10), nil
}
