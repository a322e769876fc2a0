package schema

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"

	"github.com/hamba/avro/v2"
)

func readString(r *avroReading) error {
	text, err := r.bytes()
	if err != nil {
		return err
	}
	return r.text(text)
}

// sized reads a value of the given size or, if that is negative, one that states its own.
func sized(size int64, write func(*avroReading, []byte) error) avroStep {
	return func(r *avroReading) (err error) {
		var data []byte
		if size < 0 {
			data, err = r.bytes()
		} else {
			data, err = r.take(size)
		}
		if err != nil {
			return err
		}
		return write(r, data)
	}
}

func planScalar(written, wanted avro.Schema) avroStep {
	switch written.Type() {
	case avro.Null:
		return constant("null")
	case avro.Boolean:
		return sized(1, func(r *avroReading, data []byte) error {
			if r.Bool(data[0] == 1); data[0] > 1 {
				return fmt.Errorf("%d is not a boolean", data[0])
			}
			return nil
		})
	case avro.Int, avro.Long:
		return planInteger(written, wanted)
	case avro.Float:
		return sized(4, func(r *avroReading, data []byte) error {
			r.float(float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
			return nil
		})
	case avro.Double:
		return sized(8, func(r *avroReading, data []byte) error {
			r.float(math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
			return nil
		})
	}
	if wanted.Type() == avro.String {
		return readString
	}
	size := int64(-1)
	if fixed, ok := written.(*avro.FixedSchema); ok {
		size = int64(fixed.Size())
	}
	if decimal := decimalOf(written); decimal != nil {
		return sized(size, readDecimal(decimal.Scale()))
	}
	return sized(size, func(r *avroReading, data []byte) error {
		r.binary(data)
		return nil
	})
}

func planInteger(written, wanted avro.Schema) avroStep {
	// The writer's unit wins: it is the one that the number was counted in.
	unit, timed := clockOf(written)
	if !timed {
		unit, timed = clockOf(wanted)
	}
	narrow := written.Type() == avro.Int
	return func(r *avroReading) error {
		n, err := r.long()
		if narrow && n != int64(int32(n)) {
			return fmt.Errorf("%d is too large for an int", n)
		}
		if timed {
			if t, ok := unit.at(n); ok {
				r.time(t, unit.layout)
				return err
			}
		}
		r.Int64(n)
		return err
	}
}

func readDecimal(scale int) func(*avroReading, []byte) error {
	divisor := powerOfTen(scale)
	return func(r *avroReading, data []byte) error {
		if len(data) > maxDecimalDigits/2 {
			return fmt.Errorf("%w: a decimal of %d bytes", ErrTooLarge, len(data))
		}
		n := new(big.Int).SetBytes(data)
		if len(data) > 0 && data[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
		}
		r.RawStr(new(big.Rat).SetFrac(n, divisor).FloatString(scale))
		return nil
	}
}
