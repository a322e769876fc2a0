// Package codec reads and writes the JSON records of a pipeline file. It finds the fields that the
// pipeline names in one validating pass, and leaves all other bytes alone.
package codec

import "slices"

// Layout is the set of fields to find in a record. Add them all before the first Scan, which is
// then safe for concurrent use.
type Layout struct {
	root  branch
	slots int
}

// branch is one name in the tree of wanted paths.
type branch struct {
	hop
	wanted   bool
	slot     int
	children []*branch
}

func (b *branch) child(name []byte) *branch {
	for _, c := range b.children {
		if c.name == string(name) && c.index < 0 {
			return c
		}
	}
	return nil
}

func (b *branch) element(index int) *branch {
	for i := 0; b != nil && i < len(b.children); i++ {
		if b.children[i].index == index {
			return b.children[i]
		}
	}
	return nil
}

// Field is a path's place in the records of one Layout.
type Field struct {
	name string
	// slot is that of the names as they are written, and indexed that of the element that they may stand for.
	slot, indexed int
}

func (f Field) String() string { return f.name }

// Field adds a path to the layout.
func (l *Layout) Field(path Path) Field {
	names := make([]hop, len(path))
	for i, name := range path {
		names[i] = hop{name: name, index: -1}
	}
	return Field{name: path.String(), slot: l.slot(names), indexed: l.slot(path.hops())}
}

func (l *Layout) slot(hops []hop) int {
	b := &l.root
	for _, h := range hops {
		i := slices.IndexFunc(b.children, func(c *branch) bool { return c.hop == h })
		if i < 0 {
			i, b.children = len(b.children), append(b.children, &branch{hop: h})
		}
		b = b.children[i]
	}
	if !b.wanted {
		b.wanted, b.slot = true, l.slots
		l.slots++
	}
	return b.slot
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
	if s.end == 0 {
		s = r.span(f.indexed)
	}
	return r.JSON[s.start:s.end]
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
