package topology

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/wire"
)

// Codec converts between values and bytes. A source needs only Decode, and a sink only Encode.
type Codec[T any] struct {
	// Decode fills *into, which is the zero value. The value may point into data: both last until the
	// batch ends.
	Decode func(data []byte, into *T) error
	// Encode appends the value to dst. For a sink, a nil result is a tombstone.
	Encode func(dst []byte, value T) ([]byte, error)
	// Reuses lets *into hold an earlier value, whose buffers Decode can use again. It must then
	// overwrite every field. A value that a step reads back from its state, such as either side of a
	// Pair, then lasts only until the batch ends too, with its Info.
	Reuses bool
	// DecodeRecord, if set, replaces Decode for sources and Through, and may read the key and headers.
	DecodeRecord func(info Info, data []byte, into *T) error
	// Deletes, if set, picks the values for which a sink deletes: a topic gets a tombstone, and a
	// database loses the value's row.
	Deletes func(Info, T) (bool, error)

	original bool
}

var (
	errNull    = errors.New("the value is null")
	errNotUTF8 = errors.New("the value is not valid UTF-8")
)

// JSON is the codec of package encoding/json. It refuses text that is not UTF-8, and a source record
// that is null. It reads past a byte-order mark, and Confluent's JSON Schema framing.
func JSON[T any]() Codec[T] {
	return Codec[T]{
		Decode: func(data []byte, into *T) error {
			if data = wire.JSONBody(data); !utf8.Valid(data) {
				// Different keys would all become the replacement character.
				return errNotUTF8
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

// String is the codec of UTF-8 text.
func String() Codec[string] {
	return Codec[string]{
		Decode: func(data []byte, into *string) error {
			if *into = string(data); !utf8.Valid(data) {
				return errNotUTF8
			}
			return nil
		},
		Encode: func(dst []byte, value string) ([]byte, error) { return append(dst, value...), nil },
	}
}

// Int32 is the codec of Kafka's IntegerSerializer: 4 bytes, big-endian.
func Int32() Codec[int32] { return bigEndian[int32]() }

// Int64 is the codec of Kafka's LongSerializer: 8 bytes, big-endian.
func Int64() Codec[int64] { return bigEndian[int64]() }

func bigEndian[T int32 | int64]() Codec[T] {
	return Codec[T]{
		Decode: func(data []byte, into *T) error {
			if size := binary.Size(into); len(data) != size {
				return fmt.Errorf("it has %d bytes, and an %T has %d", len(data), *into, size)
			}
			_, err := binary.Decode(data, binary.BigEndian, into)
			return err
		},
		Encode: func(dst []byte, value T) ([]byte, error) { return binary.Append(dst, binary.BigEndian, value) },
	}
}

// Original is a codec for sinks. It writes the source record's bytes, whatever became of its value.
func Original[T any]() Codec[T] { return Codec[T]{original: true} }

func (c *Codec[T]) decodes() bool { return c.Decode != nil || c.DecodeRecord != nil }

func (c *Codec[T]) complete() bool { return c.decodes() && c.Encode != nil }

// decode fills storage that may hold an earlier value.
func (c *Codec[T]) decode(info Info, data []byte, into *T) error {
	if !c.Reuses {
		var zero T
		*into = zero
	}
	if c.DecodeRecord != nil {
		return c.DecodeRecord(info, data, into)
	}
	return c.Decode(data, into)
}

func (c *Codec[T]) decodeSource(e *flow.Element, now int64, data []byte, into *T) error {
	if c.DecodeRecord == nil && c.Reuses {
		return c.Decode(data, into)
	}
	return c.decode(infoOf(e, now), data, into)
}

// decodeCrossed is decodeOwn for a value that comes out of a repartition topic.
func (c *Codec[T]) decodeCrossed(e *flow.Element, now int64, data []byte, into *T) error {
	return allowNull(c.decodeSource(e, now, data, into), into)
}

// decodeOwn reads back what Encode wrote.
func (c *Codec[T]) decodeOwn(data []byte, into *T) error {
	return allowNull(c.decode(Info{}, data, into), into)
}

// allowNull lets null stand for a nil slice, map or pointer. *into may still hold an earlier value.
func allowNull[T any](err error, into *T) error {
	if errors.Is(err, errNull) {
		var zero T
		*into = zero
		return nil
	}
	return err
}
