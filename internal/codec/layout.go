// Package codec reads and writes the JSON records of a pipeline file. It finds the fields that the
// pipeline names in one validating pass, and leaves all other bytes alone.
package codec

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/engine/flow"
)

// MaxDepth is how many objects and arrays may lie inside each other, the record included.
const MaxDepth = 1000

// Layout is the set of fields to find in a record. Add them all before the first Scan, which is
// then safe for concurrent use.
type Layout struct {
	root  branch
	slots int
}

// branch is one name in the tree of wanted paths.
type branch struct {
	name     string
	wanted   bool
	slot     int
	children []*branch
}

func (b *branch) child(name []byte) *branch {
	for _, c := range b.children {
		if c.name == string(name) {
			return c
		}
	}
	return nil
}

// Field is a path's place in the records of one Layout.
type Field struct {
	name string
	slot int
}

func (f Field) String() string { return f.name }

// Field adds a path to the layout.
func (l *Layout) Field(path Path) Field {
	b := &l.root
	for _, name := range path {
		next := b.child([]byte(name))
		if next == nil {
			next = &branch{name: name}
			b.children = append(b.children, next)
		}
		b = next
	}
	if !b.wanted {
		b.wanted, b.slot = true, l.slots
		l.slots++
	}
	return Field{name: path.String(), slot: b.slot}
}

// Empty reports whether the layout has no field.
func (l *Layout) Empty() bool { return l.slots == 0 }

// Record is a valid JSON object, and the places in it of a Layout's fields.
type Record struct {
	JSON []byte
	// near holds the first slots in place, so that most pipelines need no memory beside the record.
	near [8]span
	far  []span
}

// span is a range of Record.JSON. It is empty for a missing field.
type span struct{ start, end uint32 }

func (r *Record) span(slot int) *span {
	if slot < len(r.near) {
		return &r.near[slot]
	}
	return &r.far[slot-len(r.near)]
}

// Raw returns a field's JSON, which is empty if the record lacks it.
func (r *Record) Raw(f Field) []byte {
	s := r.span(f.slot)
	return r.JSON[s.start:s.end]
}

// Scan checks that value is one whole object, and points the record at it. Of two fields with one
// name, the last counts.
func (l *Layout) Scan(r *Record, value []byte) error {
	r.JSON, r.near = value, [len(r.near)]span{}
	if extra := l.slots - len(r.near); extra > 0 {
		r.far = append(r.far[:0], make([]span, extra)...)
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(value)
	if kind := d.Next(); kind != jx.Object {
		return notAnObject(value, kind)
	}
	err := r.scanObject(d, &l.root)
	if len(value) > MaxDepth && tooDeep(value) {
		return flow.Refusef(flow.TooLarge, "the record is nested more than %d levels deep", MaxDepth)
	}
	switch {
	case err != nil:
		return flow.Refusef(flow.Malformed, "invalid JSON: %s", rootCause(err))
	case !atEnd(d):
		return flow.Refusef(flow.Malformed, "more follows the JSON object")
	case !utf8.Valid(value):
		return flow.Refusef(flow.Malformed, "the record is not valid UTF-8")
	}
	return nil
}

func (r *Record) scanObject(d *jx.Decoder, parent *branch) error {
	fields, err := d.ObjIter()
	if err != nil {
		return err
	}
	for fields.Next() {
		if b := parent.child(fields.Key()); b == nil {
			err = d.Skip()
		} else {
			err = r.scanField(d, b)
		}
		if err != nil {
			return err
		}
	}
	return fields.Err()
}

func (r *Record) scanField(d *jx.Decoder, b *branch) error {
	r.forget(b.children)
	if !b.wanted {
		if d.Next() == jx.Object {
			return r.scanObject(d, b)
		}
		return d.Skip()
	}
	raw, err := d.Raw()
	if err != nil {
		return err
	}
	start := cap(r.JSON) - cap(raw)
	*r.span(b.slot) = span{uint32(start), uint32(start + len(raw))}
	if len(b.children) == 0 || raw[0] != '{' {
		return nil
	}
	inner := jx.GetDecoder()
	defer jx.PutDecoder(inner)
	inner.ResetBytes(raw)
	return r.scanObject(inner, b)
}

// forget clears what an earlier object of the same name held.
func (r *Record) forget(branches []*branch) {
	for _, b := range branches {
		if b.wanted {
			*r.span(b.slot) = span{}
		}
		r.forget(b.children)
	}
}

func atEnd(d *jx.Decoder) bool { return d.Skip() == io.EOF } //nolint:errorlint // A wrapped EOF is a second value, cut short.

func notAnObject(value []byte, kind jx.Type) error {
	switch {
	case value == nil:
		return flow.Refusef(flow.Malformed, "the value is null")
	case len(bytes.TrimSpace(value)) == 0:
		return flow.Refusef(flow.Malformed, "the value is empty")
	case value[0] == 0:
		return flow.Refusef(flow.Malformed, "the value is not JSON; its first byte suggests Avro or Protobuf, so check source.format")
	case kind == jx.Invalid || !jx.Valid(value):
		return flow.Refusef(flow.Malformed, "the value is not JSON: it starts with %q", excerpt(value, 16))
	}
	return flow.Refusef(flow.Malformed, "the value is a JSON %s, not an object", kind)
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

var errTooDeep = errors.New("too deep")

// tooDeep walks only a record that has enough brackets to be too deep.
func tooDeep(value []byte) bool {
	if bytes.Count(value, []byte{'{'})+bytes.Count(value, []byte{'['}) <= MaxDepth {
		return false
	}
	return errors.Is(descend(jx.DecodeBytes(value), MaxDepth), errTooDeep)
}

func descend(d *jx.Decoder, room int) error {
	switch kind := d.Next(); {
	case kind != jx.Object && kind != jx.Array:
		return d.Skip()
	case room == 0:
		return errTooDeep
	case kind == jx.Array:
		return d.Arr(func(d *jx.Decoder) error { return descend(d, room-1) })
	}
	return d.ObjBytes(func(d *jx.Decoder, _ []byte) error { return descend(d, room-1) })
}
