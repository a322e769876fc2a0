package topology

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"

	"github.com/semel/semel/internal/engine/aggregate"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
)

// Aggregate is one value that a window computes. Its name, given as "as", is its key in [Values].
type Aggregate[T any] struct {
	as string
	// description is a part of the step's fingerprint.
	description string
	mistake     string
	// read appends the method's input. It runs before any state is read.
	read      func(dst []byte, value T) ([]byte, error)
	newMethod func() aggregate.Method
	// fold replaces the method's Add in an aggregate that needs the whole value.
	fold func(dst, accumulator []byte, value T, scratch *flow.Scratch) ([]byte, error)
}

func (a Aggregate[T]) require(ok bool, format string, args ...any) Aggregate[T] {
	if !ok {
		a.mistake = fmt.Sprintf(format, args...)
	}
	return a
}

// Count counts records.
func Count[T any](as string) Aggregate[T] {
	return Aggregate[T]{as: as, description: "count", newMethod: func() aggregate.Method { return aggregate.Count{} }}
}

// Distinct counts a field's different values exactly. Each is an entry of the state, so a window may
// have more than fit in memory.
func Distinct[T any](as string, of Field[T]) Aggregate[T] {
	return distinct(as, of, "exact", func() aggregate.Method { return aggregate.Exact{} })
}

// DistinctBloom counts a field's different values with a Bloom filter. It never counts too many.
// While a window has no more values than the capacity, each new one is missed with a probability
// below errorRate. Beyond that, a warning is logged.
func DistinctBloom[T any](as string, of Field[T], capacity int, errorRate float64) Aggregate[T] {
	if capacity < 1 || int64(capacity) > aggregate.MaxBloomCapacity || !(errorRate >= aggregate.MinBloomError && errorRate <= aggregate.MaxBloomError) {
		return Count[T](as).require(false, "the capacity is %d and the error %v; give a capacity from 1 to 2^40, and an error from %v to %v",
			capacity, errorRate, aggregate.MinBloomError, aggregate.MaxBloomError)
	}
	shape := aggregate.NewBloomShape(int64(capacity), errorRate)
	method := fmt.Sprintf("bloom %d blocks %d probes", shape.Blocks, shape.Probes)
	return distinct(as, of, method, func() aggregate.Method { return &aggregate.Bloom{Shape: shape} })
}

// DistinctHLL estimates the number of a field's different values with HyperLogLog, in at most 16 KiB
// a window. The standard error is 0.8%.
func DistinctHLL[T any](as string, of Field[T]) Aggregate[T] {
	return distinct(as, of, "hll", func() aggregate.Method { return &aggregate.HLL{} })
}

func distinct[T any](as string, of Field[T], method string, newMethod func() aggregate.Method) Aggregate[T] {
	read := func(dst []byte, value T) ([]byte, error) {
		part, err := of.appendPart(dst, value)
		if err != nil || !statekey.MayShorten(part[len(dst):]) {
			return part, err
		}
		return append(part[:len(dst)], statekey.AppendShortened(nil, part[len(dst):])...), nil
	}
	a := Aggregate[T]{as: as, description: fmt.Sprintf("distinct %s %s", of.describe(), method), read: read, newMethod: newMethod}
	return a.require(of.Append != nil, "its field needs a function")
}

// Number is Int if it is Whole, and otherwise Float.
type Number struct {
	Int   int64
	Float float64
	Whole bool
}

// NumberField reads a number from a value. One that is not present is skipped, as in SQL.
type NumberField[T any] struct {
	Name string
	Get  func(T) (n Number, present bool, err error)
}

// Int returns a field of whole numbers.
func Int[T any](name string, of func(T) int64) NumberField[T] {
	if of == nil {
		return NumberField[T]{Name: name}
	}
	return NumberField[T]{name, func(value T) (Number, bool, error) { return Number{Int: of(value), Whole: true}, true, nil }}
}

// Float returns a field of numbers that may have a fraction.
func Float[T any](name string, of func(T) float64) NumberField[T] {
	if of == nil {
		return NumberField[T]{Name: name}
	}
	return NumberField[T]{name, func(value T) (Number, bool, error) { return Number{Float: of(value)}, true, nil }}
}

// Sum adds a field's numbers as decimals, with no rounding and no overflow: 0.1 and 0.2 give 0.3, in
// any order. The sum of no numbers is null.
func Sum[T any](as string, of NumberField[T]) Aggregate[T] {
	return numeric(as, of, "sum", func() aggregate.Method { return &aggregate.Sum{} })
}

// Min is the least of a field's numbers, or null.
func Min[T any](as string, of NumberField[T]) Aggregate[T] {
	return numeric(as, of, "min", func() aggregate.Method { return aggregate.Extreme{Sign: -1} })
}

// Max is the greatest of a field's numbers, or null.
func Max[T any](as string, of NumberField[T]) Aggregate[T] {
	return numeric(as, of, "max", func() aggregate.Method { return aggregate.Extreme{Sign: 1} })
}

func numeric[T any](as string, of NumberField[T], kind string, newMethod func() aggregate.Method) Aggregate[T] {
	read := func(dst []byte, value T) ([]byte, error) {
		switch n, present, err := of.Get(value); {
		case err != nil || !present:
			return dst, err
		case n.Whole:
			return aggregate.AppendInt(dst, n.Int), nil
		case math.IsNaN(n.Float) || math.IsInf(n.Float, 0):
			return nil, fmt.Errorf("%s is %v, which is not a finite number", of.Name, n.Float)
		default:
			return aggregate.AppendFloat(dst, n.Float), nil
		}
	}
	a := Aggregate[T]{as: as, description: kind + " " + of.Name, read: read, newMethod: newMethod}
	return a.require(of.Get != nil, "its field needs a function")
}

// Custom is an aggregate of your own. Its accumulator starts as the zero A, and is stored whole after
// each change, so keep it small. The result is written as JSON.
func Custom[T, A, R any](as string, codec Codec[A], add func(A, T) (A, error), result func(A) R) Aggregate[T] {
	a := Aggregate[T]{as: as, description: "custom"}
	a.newMethod = func() aggregate.Method { return customMethod[A, R]{codec: codec, result: result} }
	a.fold = func(dst, stored []byte, value T, scratch *flow.Scratch) ([]byte, error) {
		accumulator, err := decodeAccumulator(codec, stored)
		if err != nil {
			return nil, err
		}
		if accumulator, err = add(accumulator, value); err != nil {
			return nil, err
		}
		encoded, err := codec.Encode(scratch.Lend(), accumulator)
		scratch.Fit(len(encoded))
		// The first byte tells an accumulator that encodes to nothing from none.
		return append(append(dst, 1), encoded...), err
	}
	return a.require(codec.complete() && add != nil && result != nil, "it needs its functions, and a codec that both encodes and decodes")
}

func decodeAccumulator[A any](codec Codec[A], stored []byte) (accumulator A, err error) {
	if len(stored) == 0 {
		return accumulator, nil
	}
	if err := codec.decodeOwn(bytes.Clone(stored[1:]), &accumulator); err != nil {
		return accumulator, fmt.Errorf("cannot decode the window's accumulator: %w", err)
	}
	return accumulator, nil
}

// customMethod has a Result of its own. Aggregate.fold stands in for its Add.
type customMethod[A, R any] struct {
	aggregate.Count
	codec  Codec[A]
	result func(A) R
}

func (m customMethod[A, R]) Result(stored []byte) ([]byte, error) {
	accumulator, err := decodeAccumulator(m.codec, stored)
	if err != nil {
		return nil, err
	}
	return json.Marshal(m.result(accumulator))
}
