package flow

import "bytes"

// A Lender keeps at most so many values, of at most so many bytes each.
const mostLent, largestLent = 512, 2 << 10

// Lender gives a step storage for the values that it decodes from its state.
type Lender[T any] struct {
	task *Task
	// loans is nil if every value must be a new one.
	loans *Slots[loan[T]]
}

type loan[T any] struct {
	value T
	bytes []byte
}

// NewLender returns one whose values last until the batch ends if it reuses them, and else for ever.
func NewLender[T any](s *Scope, reuses bool) Lender[T] {
	if !reuses {
		return Lender[T]{}
	}
	return Lender[T]{s.task, NewSlots[loan[T]](s.task)}
}

// Next returns a value, which may be an earlier one, and a copy of the bytes to decode into it.
func (l Lender[T]) Next(stored []byte) (value *T, copied []byte) {
	// Batches are small where partitions are many, so this bounds the memory of them all.
	if l.loans == nil || l.loans.used >= min(mostLent, l.task.batchSize) || len(stored) == 0 || len(stored) > largestLent {
		return new(T), bytes.Clone(stored)
	}
	next := l.loans.Next()
	next.bytes = append(next.bytes[:0], stored...)
	return &next.value, next.bytes[:len(stored):len(stored)]
}
