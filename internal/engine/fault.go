package engine

import (
	"errors"
	"fmt"
)

// ErrProgram marks a mistake in the user's program. Trying again cannot help, so it ends the run.
var ErrProgram = errors.New("the program has a mistake")

// PanicError is a panic in one of a topology's functions.
type PanicError struct {
	// Step names the source, step or sink that the function belongs to.
	Step string
	// Topic, Partition and Offset locate the source record. Offset is -1 if there is none, as in a timer.
	Topic     string
	Partition int32
	Offset    int64
	// Value is what was given to panic, and Stack is where.
	Value any
	Stack []byte
}

// Summary is the error without its stack.
func (p *PanicError) Summary() string {
	if p.Offset < 0 {
		return fmt.Sprintf("%s panicked in partition %d, with no source record at hand: %v", p.Step, p.Partition, p.Value)
	}
	return fmt.Sprintf("%s panicked on the record %s/%d/%d: %v", p.Step, p.Topic, p.Partition, p.Offset, p.Value)
}

func (p *PanicError) Error() string {
	return fmt.Sprintf("%s; mend the function, or make dead letters of such records with RefusePanics\n%s", p.Summary(), p.Stack)
}

func (p *PanicError) Unwrap() error { return ErrProgram }
