package topology

import (
	"bytes"
	"encoding/json"
	"errors"
	"unicode/utf8"
)

// Codec converts between values and bytes. A source needs only Decode, and a sink only Encode.
type Codec[T any] struct {
	// Decode fills *into, which is the zero value. The value may point into data: both last until the
	// batch ends.
	Decode func(data []byte, into *T) error
	// Encode appends the value to dst. For a sink, a nil result is a tombstone.
	Encode func(dst []byte, value T) ([]byte, error)
	// Reuses lets *into hold an earlier value, whose buffers Decode can use again. It must then
	// overwrite every field.
	Reuses bool

	original bool
}

var errNull = errors.New("the value is null")

// JSON is the codec of package encoding/json. It refuses text that is not UTF-8, and a source record
// that is null.
func JSON[T any]() Codec[T] {
	return Codec[T]{
		Decode: func(data []byte, into *T) error {
			if !utf8.Valid(data) {
				// Different keys would all become the replacement character.
				return errors.New("the value is not valid UTF-8")
			}
			if string(bytes.TrimSpace(data)) == "null" {
				return errNull
			}
			var zero T
			*into = zero
			return json.Unmarshal(data, into)
		},
		Encode: func(dst []byte, value T) ([]byte, error) {
			text, err := json.Marshal(value)
			return append(dst, text...), err
		},
	}
}

// Bytes is the codec of values that are not decoded.
func Bytes() Codec[[]byte] {
	return Codec[[]byte]{
		Decode: func(data []byte, into *[]byte) error {
			*into = data
			return nil
		},
		Encode: func(dst, value []byte) ([]byte, error) { return append(dst, value...), nil },
	}
}

// Original is a codec for sinks. It writes the source record's bytes, whatever became of its value.
func Original[T any]() Codec[T] { return Codec[T]{original: true} }

func (c Codec[T]) complete() bool { return c.Decode != nil && c.Encode != nil }

// decodeSource is Decode for storage that held an earlier record's value.
func (c Codec[T]) decodeSource(data []byte, into *T) error {
	if !c.Reuses {
		var zero T
		*into = zero
	}
	return c.Decode(data, into)
}

// decodeOwn reads back what Encode wrote, where null stands for a nil slice, map or pointer.
func (c Codec[T]) decodeOwn(data []byte, into *T) error {
	if err := c.decodeSource(data, into); !errors.Is(err, errNull) {
		return err
	}
	return nil
}
