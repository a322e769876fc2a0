package flow

import (
	"slices"

	"github.com/semel/semel/internal/engine"
)

// ResultsTopic stands for the results topic where an index of Plan.Sinks is expected.
const ResultsTopic = -1

// Encode appends a value's bytes to dst.
type Encode[T any] func(dst []byte, value T) ([]byte, error)

// Scratch is a buffer to lend to a user's encoder. It never adopts what the encoder returns, which
// may be nil, or memory that belongs to somebody else.
type Scratch struct{ room []byte }

// Lend returns the buffer, which is empty and never nil.
func (s *Scratch) Lend() []byte {
	if s.room == nil {
		s.room = []byte{}
	}
	return s.room
}

// Fit makes the buffer large enough for the next value of that size.
func (s *Scratch) Fit(size int) { s.room = slices.Grow(s.room, size) }

// encoding returns a receiver that encodes each value at once, before another branch can change it.
// Write gets the bytes when the record's turn comes. If encode is nil, so are they.
func encoding[T any](t *Task, site *Site, reason string, encode Encode[T], write func(*Element, []byte) bool) Receiver[T] {
	next := deferred(t, write)
	if encode == nil {
		return func(e *Element, _ T) { next(e, nil) }
	}
	encoder := newEncoder(t, site, encode)
	return func(e *Element, value T) {
		if encoded, err := encoder.run(e, value); err != nil {
			t.Refuse(e, reason, err)
		} else {
			next(e, encoded)
		}
	}
}

type encoder[T any] struct {
	task    *Task
	site    *Site
	encode  Encode[T]
	scratch Scratch
	// kept holds the results that wait for the second pass.
	kept []byte
}

func newEncoder[T any](t *Task, site *Site, encode Encode[T]) *encoder[T] {
	c := &encoder[T]{task: t, site: site, encode: encode, kept: []byte{}}
	t.atBatchEnd(func() { c.kept = c.kept[:0] })
	return c
}

// run returns bytes that last as long as a deferred action needs them. Nil stays nil, and empty stays empty.
func (c *encoder[T]) run(e *Element, value T) (encoded []byte, err error) {
	err = c.task.Try(c.site, e, func() error {
		encoded, err = c.encode(c.scratch.Lend(), value)
		return err
	})
	if err != nil || encoded == nil {
		return nil, err
	}
	if c.scratch.Fit(len(encoded)); !c.task.collecting {
		return encoded, nil
	}
	c.task.pace.count(len(encoded))
	from := len(c.kept)
	c.kept = append(c.kept, encoded...)
	return c.kept[from:], nil
}

// Sink returns a receiver that writes to a sink. A nil encode passes on the source record's bytes.
func Sink[T any](t *Task, sink int, encode Encode[T]) Receiver[T] {
	site := &Site{"the results sink"}
	if sink != ResultsTopic {
		site.Name = "sink " + t.plan.Sinks[sink]
	}
	var out engine.Record
	return encoding(t, site, SinkRefused, encode, func(e *Element, encoded []byte) bool {
		out.Key, out.Value, out.Headers = e.Record.Key, encoded, e.Record.Headers
		if encode == nil {
			out.Value = e.Record.Value
		}
		t.pace.count(sizeOf(&out))
		var err error
		if sink == ResultsTopic {
			err = t.config.Output.Result(&out, e.Origin)
		} else {
			err = t.config.Output.Emit(sink, &out, e.Origin)
		}
		if err != nil {
			t.Refuse(e, TooLarge, err)
		}
		return err == nil
	})
}

func sizeOf(r *engine.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// WithKey returns a receiver that passes values on under another Kafka key. AppendKey gives that as
// a record key.
func WithKey[T any](t *Task, site *Site, appendKey func(dst []byte, value T) ([]byte, error), next Receiver[T]) Receiver[T] {
	records := NewSlots[engine.Record](t)
	var rekeyed Element
	var key []byte
	return func(e *Element, value T) {
		err := t.Try(site, e, func() (err error) {
			key, err = appendKey(key[:0], value)
			return err
		})
		if err != nil {
			t.Refuse(e, MissingKey, err)
			return
		}
		rekeyed = *e
		if rekeyed.original == nil {
			rekeyed.original = e.Record
		}
		rekeyed.Record = records.Next()
		*rekeyed.Record = *e.Record
		rekeyed.Record.Key = kafkaKey(key)
		next(&rekeyed, value)
	}
}
