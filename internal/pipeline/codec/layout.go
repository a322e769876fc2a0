// Package codec reads and writes the JSON records of a pipeline file. It finds the fields that the
// pipeline names in one validating pass, and leaves all other bytes alone.
package codec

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

// forget clears what an earlier object of the same name held.
func (r *Record) forget(branches []*branch) {
	for _, b := range branches {
		if b.wanted {
			*r.span(b.slot) = span{}
		}
		r.forget(b.children)
	}
}
