package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"

	"github.com/semel/semel/internal/base/jsonvalue"
)

// avroWriting is one JSON object on its way to Avro.
type avroWriting struct {
	out   []byte
	depth int
	// exact is set while a union looks for a member that takes a value as it is.
	exact bool
	// work is how many more bytes of JSON may be walked. Nested unions retry, exponentially.
	work int
}

func (d *avroDefinition) writer() (*writer, error) {
	w := &writer{convert: func(dst, object []byte) ([]byte, error) {
		v, err := parseObject(object)
		if err != nil {
			return nil, err
		}
		writing := avroWriting{out: dst, work: 16 * d.limit}
		err = writing.value(d.root, v)
		return writing.out, err
	}}
	roots := avro.Schemas{d.root}
	if union, ok := d.root.(*avro.UnionSchema); ok {
		roots = union.Types()
	}
	for _, root := range roots {
		if record, ok := deref(root).(*avro.RecordSchema); ok {
			for _, field := range record.Fields() {
				w.fields = append(w.fields, field.Name())
			}
		}
	}
	return w, nil
}

func (w *avroWriting) long(n int64) { w.out = binary.AppendVarint(w.out, n) }

func appendSized[T string | []byte](dst []byte, data T) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}

func (w *avroWriting) value(s avro.Schema, v jsonvalue.Value) error {
	if w.work -= len(v.Raw()) + 1; w.work < 0 {
		return fmt.Errorf("%w: it is too intricate to match to the schema", ErrTooLarge)
	}
	if (v.IsArray() || v.IsObject()) && s.Type() != avro.Union {
		defer func() { w.depth-- }()
		if w.depth++; w.depth > maxDepth {
			return errTooDeep
		}
	}
	switch s := deref(s).(type) {
	case *avro.UnionSchema:
		return w.union(s, v)
	case *avro.RecordSchema:
		return w.record(s, v)
	case *avro.ArraySchema:
		if !v.IsArray() {
			return mismatch(v, "an array")
		}
		return w.items(s.Items(), v)
	case *avro.MapSchema:
		if !v.IsObject() {
			return mismatch(v, "an object")
		}
		return w.items(s.Values(), v)
	case *avro.EnumSchema:
		index := slices.Index(s.Symbols(), v.Str())
		if index < 0 {
			return mismatch(v, "a symbol of "+s.Name())
		}
		w.long(int64(index))
		return nil
	default:
		return w.scalar(s, v)
	}
}

func (w *avroWriting) union(s *avro.UnionSchema, v jsonvalue.Value) (err error) {
	start, outer := len(w.out), w.exact
	defer func() { w.exact = outer }()
	passes := []bool{true, outer}
	if outer || s.Nullable() {
		passes = passes[1:]
	}
	for _, w.exact = range passes {
		for index, member := range s.Types() {
			if (member.Type() == avro.Null) != v.IsNull() {
				continue
			}
			w.out = w.out[:start]
			w.long(int64(index))
			if err = w.value(member, v); err == nil || errors.Is(err, ErrTooLarge) {
				return err
			}
		}
	}
	if err != nil && s.Nullable() {
		return err
	}
	return mismatch(v, "of any type in the union")
}

func (w *avroWriting) record(s *avro.RecordSchema, v jsonvalue.Value) error {
	if !v.IsObject() {
		return mismatch(v, "an object")
	}
	members := maps.Collect(v.Parts)
	for _, field := range s.Fields() {
		member, given := members[field.Name()]
		delete(members, field.Name())
		var err error
		if !given && field.HasDefault() {
			w.out, err = appendDefault(w.out, field)
		} else {
			err = w.value(field.Type(), member)
		}
		if err != nil {
			return inField(field.Name(), err)
		}
	}
	if w.exact && len(members) > 0 {
		return mismatch(v, "a "+s.Name())
	}
	return nil
}

func (w *avroWriting) items(s avro.Schema, v jsonvalue.Value) error {
	var count int64
	for range v.Parts {
		count++
	}
	if count > 0 {
		w.long(count)
	}
	for key, item := range v.Parts {
		if v.IsObject() {
			w.out = appendSized(w.out, key)
		}
		if err := w.value(s, item); err != nil {
			return err
		}
	}
	w.long(0)
	return nil
}

func (w *avroWriting) scalar(s avro.Schema, v jsonvalue.Value) error {
	kind, decimal := s.Type(), decimalOf(s)
	unit, timed := clockOf(s)
	textual := timed || decimal == nil && (kind == avro.String || kind == avro.Bytes || kind == avro.Fixed)
	if w.exact && textual != v.IsString() {
		return mismatch(v, "a "+string(kind))
	}
	switch kind {
	case avro.Null:
		if !v.IsNull() {
			return mismatch(v, "null")
		}
		return nil
	case avro.Boolean:
		truth, err := toBool(v)
		if w.out = append(w.out, 0); truth {
			w.out[len(w.out)-1] = 1
		}
		return err
	case avro.Int, avro.Long:
		bits := 64
		if kind == avro.Int {
			bits = 32
		}
		n, err := toInt(v, bits)
		if timed && err != nil {
			if n, timed = unit.count(v.Str()); !timed {
				return mismatch(v, "a time like "+unit.layout)
			}
			err = nil
		}
		w.long(n)
		return err
	case avro.Float:
		f, err := toFloat(v, 32)
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
		return err
	case avro.Double:
		f, err := toFloat(v, 64)
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
		return err
	case avro.String:
		text, err := toString(v)
		w.out = appendSized(w.out, text)
		return err
	}
	return w.binary(s, decimal, v)
}

func (w *avroWriting) binary(s avro.Schema, decimal *avro.DecimalLogicalSchema, v jsonvalue.Value) (err error) {
	var data []byte
	fixed, isFixed := s.(*avro.FixedSchema)
	switch {
	case decimal == nil:
		data, err = toBytes(v)
	case isFixed:
		data, err = toDecimal(v, decimal, fixed.Size())
	default:
		data, err = toDecimal(v, decimal, 0)
	}
	switch {
	case err != nil:
		return err
	case !isFixed:
		w.out = appendSized(w.out, data)
	case len(data) != fixed.Size():
		return mismatch(v, fmt.Sprintf("%d bytes long", fixed.Size()))
	default:
		w.out = append(w.out, data...)
	}
	return nil
}

// toDecimal gives the unscaled number in two's complement, in at least size bytes. It never rounds.
func toDecimal(v jsonvalue.Value, decimal *avro.DecimalLogicalSchema, size int) ([]byte, error) {
	text, _ := scalarText(v)
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	var number *big.Rat
	if len(text) <= 2*maxDecimalDigits && len(exponent) <= 4 && strings.Trim(text, "0123456789+-.eE") == "" {
		number, _ = new(big.Rat).SetString(text)
	}
	if number != nil {
		number.Mul(number, new(big.Rat).SetInt(powerOfTen(decimal.Scale())))
	}
	if number == nil || !number.IsInt() || number.Num().CmpAbs(powerOfTen(decimal.Precision())) >= 0 {
		return nil, mismatch(v, fmt.Sprintf("a decimal(%d,%d)", decimal.Precision(), decimal.Scale()))
	}
	n := number.Num()
	if size = max(size, n.BitLen()/8+1); n.Sign() < 0 {
		n.Add(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	}
	return n.FillBytes(make([]byte, size)), nil
}

func appendDefault(dst []byte, field *avro.Field) ([]byte, error) {
	if !field.HasDefault() {
		return dst, mismatch(jsonvalue.Value{}, "")
	}
	return appendParsed(dst, field.Type(), reflect.ValueOf(field.Default()))
}

// appendParsed encodes a default as the library parsed it, where a union's is of its first member.
func appendParsed(dst []byte, s avro.Schema, v reflect.Value) (_ []byte, err error) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch s := deref(s).(type) {
	case *avro.UnionSchema:
		return appendParsed(append(dst, 0), s.Types()[0], v)
	case *avro.RecordSchema:
		for _, field := range s.Fields() {
			if dst, err = appendParsed(dst, field.Type(), v.MapIndex(reflect.ValueOf(field.Name()))); err != nil {
				return dst, err
			}
		}
		return dst, nil
	case *avro.ArraySchema:
		for i := 0; i < v.Len() && err == nil; i++ {
			dst, err = appendParsed(binary.AppendVarint(dst, 1), s.Items(), v.Index(i))
		}
		return append(dst, 0), err
	case *avro.MapSchema:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for i := 0; i < len(keys) && err == nil; i++ {
			dst, err = appendParsed(appendSized(binary.AppendVarint(dst, 1), keys[i].String()), s.Values(), v.MapIndex(keys[i]))
		}
		return append(dst, 0), err
	case *avro.PrimitiveSchema:
		if s.Type() != avro.Null {
			// Without its logical type, the library takes the plain value.
			encoded, err := avro.Marshal(avro.NewPrimitiveSchema(s.Type(), nil), v.Interface())
			return append(dst, encoded...), err
		}
	case *avro.EnumSchema, *avro.FixedSchema:
		encoded, err := avro.Marshal(s, v.Interface())
		return append(dst, encoded...), err
	}
	return dst, nil
}
