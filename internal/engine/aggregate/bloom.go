package aggregate

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/semel/semel/internal/engine/statekey"
)

const (
	blockSize = 64
	blockBits = 8 * blockSize
	maxProbes = 24

	// MinBloomError and MaxBloomError bound the error of a filter, and MaxBloomCapacity its capacity.
	MinBloomError    = 1e-9
	MaxBloomError    = 0.5
	MaxBloomCapacity = 1 << 40
)

// BloomShape is the size of a Bloom filter. All bits of one input lie in one block, which is a cell.
type BloomShape struct {
	Capacity, Blocks int64
	// Probes is how many bits an input sets.
	Probes int
}

// NewBloomShape returns the smallest filter that, when it holds its capacity, takes a new input for
// a known one with no more than the given probability.
func NewBloomShape(capacity int64, errorRate float64) BloomShape {
	// Whole bits keep the shape from depending on how a machine rounds.
	for bitsEach := int64(2); ; bitsEach++ {
		for probes := 1; probes <= min(int(bitsEach), maxProbes); probes++ {
			if falsePositives(blockBits/float64(bitsEach), probes) <= errorRate {
				return BloomShape{capacity, (capacity*bitsEach + blockBits - 1) / blockBits, probes}
			}
		}
	}
}

// falsePositives averages over the load of a block, which is Poisson-distributed.
func falsePositives(meanLoad float64, probes int) float64 {
	rate, chance := 0.0, math.Exp(-meanLoad)
	for load := 1.0; load < 3*meanLoad+60; load++ {
		chance *= meanLoad / load
		filled := 1 - math.Pow(1-1.0/blockBits, load*float64(probes))
		rate += chance * math.Pow(filled, float64(probes))
	}
	// The share of a block that is filled varies too, which the sum leaves out.
	return rate * (1 + float64(probes*probes)/blockBits)
}

// Bloom counts the inputs that set a new bit. It never counts one twice, and may miss some.
type Bloom struct {
	Count
	Shape BloomShape
	id    []byte
	block [blockSize]byte
}

func (b *Bloom) blockOf(hash uint64) []byte {
	block, _ := bits.Mul64(hash, uint64(b.Shape.Blocks))
	b.id = statekey.AppendNumber(b.id[:0], int64(block))
	return b.id
}

// Want implements Method.
func (b *Bloom) Want(cells Cells, input []byte) { cells.Want(b.blockOf(xxhash.Sum64(input))) }

// Add implements Method.
func (b *Bloom) Add(dst, accumulator, input []byte, cells Cells) ([]byte, error) {
	hash := xxhash.Sum64(input)
	id := b.blockOf(hash)
	if err := readBlock(&b.block, cells, id); err != nil {
		return nil, err
	}
	before := b.block
	for probe := range b.Shape.Probes {
		bit := splitMix(hash, probe) % blockBits
		b.block[bit/8] |= 1 << (bit % 8)
	}
	if b.block == before {
		return append(dst, accumulator...), nil
	}
	cells.Put(id, b.block[:])
	if count, err := ParseCount(accumulator); err == nil && count == b.Shape.Capacity {
		cells.Warn(fmt.Sprintf("its Bloom filter holds more than its capacity of %d, and now misses more values than its error allows; raise the capacity", count))
	}
	return increment(dst, accumulator)
}

func readBlock(into *[blockSize]byte, cells Cells, id []byte) error {
	stored, found := cells.Get(id)
	if found && len(stored) != blockSize {
		return ErrDamaged
	}
	clear(into[:])
	copy(into[:], stored)
	return nil
}

// splitMix returns the nth number of the SplitMix64 sequence with the given seed.
func splitMix(seed uint64, n int) uint64 {
	z := seed + uint64(n+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
