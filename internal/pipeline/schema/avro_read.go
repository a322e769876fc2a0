package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/hamba/avro/v2"
)

// avroReading is one record on its way to JSON.
type avroReading struct {
	jsonWriter
	in []byte
	// items is how many more items may be read. Nulls take no input, and skipped ones no output.
	items int
}

// avroStep reads one value.
type avroStep func(*avroReading) error

var avroReadings = sync.Pool{New: func() any { return new(avroReading) }}

func (d *avroDefinition) reader(as definition) (convert, error) {
	wanted := d.root
	if as != nil {
		wanted = as.(*avroDefinition).root
	}
	step := avroPlanner{}.plan(d.root, wanted)
	return func(dst, record []byte) ([]byte, error) {
		r := avroReadings.Get().(*avroReading)
		*r = avroReading{jsonWriter: newJSONWriter(dst, d.limit), in: record, items: d.limit}
		err := step(r)
		out, left := r.Buf, len(r.in)
		*r = avroReading{}
		avroReadings.Put(r)
		switch {
		case err != nil:
			return dst, err
		case left > 0:
			return dst, fmt.Errorf("%d bytes follow the record, so it has another schema", left)
		case out[len(dst)] != '{' && !d.scalars:
			return dst, errors.New("the value is not a record")
		}
		return out, nil
	}, nil
}

func (r *avroReading) long() (int64, error) {
	n, size := binary.Varint(r.in)
	if size <= 0 {
		return 0, errTruncated
	}
	r.in = r.in[size:]
	return n, nil
}

func (r *avroReading) take(size int64) ([]byte, error) {
	if size < 0 || size > int64(len(r.in)) {
		return nil, errTruncated
	}
	data := r.in[:size]
	r.in = r.in[size:]
	return data, nil
}

func (r *avroReading) bytes() ([]byte, error) {
	size, err := r.long()
	if err != nil {
		return nil, err
	}
	return r.take(size)
}

func (r *avroReading) spend() error {
	if r.items--; r.items < 0 {
		return tooLarge(r.limit)
	}
	return r.checkSize()
}

// avroPlanner resolves a writer's schema against a reader's, by the rules of the Avro
// specification. It holds the records planned so far, since they may contain themselves.
type avroPlanner map[[2]*avro.RecordSchema]avroStep

func refuse(err error) avroStep { return func(*avroReading) error { return err } }

func (p avroPlanner) plan(written, wanted avro.Schema) avroStep {
	written, wanted = deref(written), deref(wanted)
	if union, ok := written.(*avro.UnionSchema); ok {
		var branches []avroStep
		for _, branch := range union.Types() {
			branches = append(branches, p.plan(branch, wanted))
		}
		return choose(branches, "union")
	}
	if wanted = bestMatch(written, wanted); wanted == nil {
		return refuse(fmt.Errorf("it was written as %s, which the schema file cannot read", written.Type()))
	}
	switch written := written.(type) {
	case *avro.RecordSchema:
		return p.record(written, wanted.(*avro.RecordSchema))
	case *avro.EnumSchema:
		return planEnum(written, wanted.(*avro.EnumSchema))
	case *avro.ArraySchema:
		return blocks('[', ']', p.plan(written.Items(), wanted.(*avro.ArraySchema).Items()))
	case *avro.MapSchema:
		value := p.plan(written.Values(), wanted.(*avro.MapSchema).Values())
		return blocks('{', '}', func(r *avroReading) error {
			if err := readString(r); err != nil {
				return err
			}
			r.RawStr(":")
			return value(r)
		})
	}
	return planScalar(written, wanted)
}

var promotions = map[avro.Type][]avro.Type{
	avro.Int:    {avro.Long, avro.Float, avro.Double},
	avro.Long:   {avro.Float, avro.Double},
	avro.Float:  {avro.Double},
	avro.String: {avro.Bytes},
	avro.Bytes:  {avro.String},
}

func bestMatch(written, wanted avro.Schema) (best avro.Schema) {
	candidates := avro.Schemas{wanted}
	if union, ok := wanted.(*avro.UnionSchema); ok {
		candidates = union.Types()
	}
	for _, candidate := range candidates {
		candidate = deref(candidate)
		fits := slices.Contains(promotions[written.Type()], candidate.Type())
		if candidate.Type() == written.Type() {
			named, isNamed := candidate.(avro.NamedSchema)
			if !isNamed || named.FullName() == written.(avro.NamedSchema).FullName() {
				return candidate
			}
			other := written.(avro.NamedSchema)
			fits = named.Name() == other.Name() || slices.Contains(named.Aliases(), other.FullName())
		}
		if fits && best == nil {
			best = candidate
		}
	}
	return best
}

func choose(branches []avroStep, kind string) avroStep {
	return func(r *avroReading) error {
		index, err := r.long()
		if err != nil {
			return err
		}
		if index < 0 || index >= int64(len(branches)) {
			return fmt.Errorf("the %s has no member %d", kind, index)
		}
		return branches[index](r)
	}
}

func constant(json string) avroStep {
	return func(r *avroReading) error {
		r.RawStr(json)
		return nil
	}
}

func planEnum(written, wanted *avro.EnumSchema) avroStep {
	var symbols []avroStep
	for _, symbol := range written.Symbols() {
		switch {
		case slices.Contains(wanted.Symbols(), symbol):
			symbols = append(symbols, constant(strconv.Quote(symbol)))
		case wanted.HasDefault():
			symbols = append(symbols, constant(strconv.Quote(wanted.Default())))
		default:
			symbols = append(symbols, refuse(fmt.Errorf("the schema file lacks the symbol %s, and gives no default", symbol)))
		}
	}
	return choose(symbols, "enum")
}

type avroMember struct {
	name, label string
	step        avroStep
	skipped     bool
}

func (p avroPlanner) record(written, wanted *avro.RecordSchema) avroStep {
	pair := [2]*avro.RecordSchema{written, wanted}
	if step := p[pair]; step != nil {
		return step
	}
	var members []avroMember
	p[pair] = func(r *avroReading) error { return r.record(members) }
	add := func(field *avro.Field, step avroStep, skipped bool) {
		members = append(members, avroMember{field.Name(), strconv.Quote(field.Name()) + ":", step, skipped})
	}
	unfilled := slices.Clone(wanted.Fields())
	for _, field := range written.Fields() {
		at := slices.IndexFunc(unfilled, func(f *avro.Field) bool { return f.Name() == field.Name() })
		if at < 0 {
			at = slices.IndexFunc(unfilled, func(f *avro.Field) bool { return slices.Contains(f.Aliases(), field.Name()) })
		}
		if at < 0 {
			add(field, p.plan(field.Type(), field.Type()), true)
			continue
		}
		add(unfilled[at], p.plan(field.Type(), unfilled[at].Type()), false)
		unfilled = slices.Delete(unfilled, at, at+1)
	}
	for _, field := range unfilled {
		add(field, p.byDefault(field), false)
	}
	return p[pair]
}

// byDefault reads a field's default as if it had been written.
func (p avroPlanner) byDefault(field *avro.Field) avroStep {
	encoded, err := appendDefault(nil, field)
	if err != nil {
		return refuse(err)
	}
	step := p.plan(field.Type(), field.Type())
	return func(r *avroReading) error {
		rest := r.in
		r.in = encoded
		err := step(r)
		r.in = rest
		return err
	}
}

func (r *avroReading) record(members []avroMember) error {
	if err := r.open('{'); err != nil {
		return err
	}
	for i := range members {
		member, start := &members[i], len(r.Buf)
		r.RawStr(member.label)
		if err := member.step(r); err != nil {
			return inField(member.name, err)
		}
		if r.Comma(); member.skipped {
			r.Buf = r.Buf[:start]
		}
		if err := r.spend(); err != nil {
			return err
		}
	}
	return r.close('}')
}

func blocks(opening, closing byte, item avroStep) avroStep {
	return func(r *avroReading) error {
		if err := r.open(opening); err != nil {
			return err
		}
		for {
			count, err := r.long()
			if count < 0 {
				// The block's size in bytes follows.
				count = -count
				_, err = r.long()
			}
			if err != nil {
				return err
			}
			if count == 0 {
				return r.close(closing)
			}
			for range uint64(count) {
				if err := item(r); err != nil {
					return err
				}
				r.Comma()
				if err := r.spend(); err != nil {
					return err
				}
			}
		}
	}
}
