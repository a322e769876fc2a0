package topology

import (
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
)

// Field reads a part of a key, or a value to count, as text. Empty text is a MissingKey dead letter.
type Field[T any] struct {
	// Name is stored with the state. Two fields with one name must give the same text.
	Name string
	// Append adds the text to dst.
	Append func(dst []byte, value T) ([]byte, error)
	// Trim ignores white space around the text, and Lower its case.
	Trim, Lower bool
}

// Text returns a named field.
func Text[T any](name string, of func(T) string) Field[T] {
	if of == nil {
		return Field[T]{Name: name}
	}
	return Field[T]{Name: name, Append: func(dst []byte, value T) ([]byte, error) { return append(dst, of(value)...), nil }}
}

func (f *Field[T]) describe() engine.Field {
	return engine.Field{Name: f.Name, Trim: f.Trim, Lower: f.Lower}
}

// appendPart adds the field's normalized text to a key.
func (f *Field[T]) appendPart(key []byte, value T) ([]byte, error) {
	from := len(key) + 1
	key, err := f.Append(append(key, statekey.Separator), value)
	if err != nil {
		return nil, flow.Because(flow.MissingKey, err)
	}
	if key = statekey.Normalize(key, from, f.Trim, f.Lower); len(key) == from {
		if f.Name == "" {
			return nil, flow.Refusef(flow.MissingKey, "a key or distinct value is empty")
		}
		return nil, flow.Refusef(flow.MissingKey, "%s is empty", f.Name)
	}
	return statekey.Escape(key, from), nil
}

// Keyed is a stream with a key, ready for a stateful step.
type Keyed[T any] struct {
	stream *Stream[T]
	fields []Field[T]
}

// KeyBy gives the stream a key. Unless that includes the fields that the stream is partitioned by,
// under the same names, records pass through a repartition topic on their way to the next step.
func (s *Stream[T]) KeyBy(fields ...Field[T]) Keyed[T] { return Keyed[T]{s, slices.Clone(fields)} }

// KeyBy gives a stream a key whose parts have no names, so it always repartitions.
func KeyBy[T any](s *Stream[T], parts ...func(T) string) Keyed[T] {
	k := Keyed[T]{stream: s}
	for _, part := range parts {
		k.fields = append(k.fields, Text("", part))
	}
	return k
}

func (k Keyed[T]) appendKey(dst []byte, value T) (key []byte, err error) {
	for i := range k.fields {
		if dst, err = k.fields[i].appendPart(dst, value); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func (k Keyed[T]) describe() []engine.Field {
	fields := make([]engine.Field, len(k.fields))
	for i := range k.fields {
		fields[i] = k.fields[i].describe()
	}
	return fields
}

// partitionedBy returns the parts of the key that decide its partition, or nil if equal keys may be
// on different partitions.
func (k Keyed[T]) partitionedBy() (parts []int) {
	for _, deciding := range k.stream.partitioning {
		i := slices.Index(k.describe(), deciding)
		if i < 0 || deciding.Name == "" {
			return nil
		}
		parts = append(parts, i)
	}
	return parts
}
