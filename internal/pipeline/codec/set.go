package codec

import (
	"bytes"
	"cmp"
	"slices"
)

// Setter adds or replaces fields, and leaves every other byte of the record as it was.
type Setter struct{ fields []setField }

// setField is one name on the way to the fields that are set.
type setField struct {
	field Field
	// name is what comes before the value of a new member.
	name []byte
	// value indexes the setter's paths, unless there are fields below.
	value int
	below []setField
}

// NewSetter takes paths of which none covers another. It adds them, and the objects on the way, to the layout.
func NewSetter(l *Layout, paths ...Path) *Setter {
	s := new(Setter)
	for value, path := range paths {
		fields := &s.fields
		for depth, name := range path {
			field := l.Field(path[:depth+1])
			i := slices.IndexFunc(*fields, func(f setField) bool { return f.field == field })
			if i < 0 {
				i, *fields = len(*fields), append(*fields, setField{field: field, name: append(AppendString(nil, []byte(name)), ':'), value: value})
			}
			fields = &(*fields)[i].below
		}
	}
	return s
}

// splice is a range of the record that gives way to a field's value, or an empty one where a member is added.
type splice struct {
	span
	field *setField
}

// Append adds the changed record to dst. The function adds the JSON value of the path with the given
// index. A value that is in a field's way is replaced.
func (s *Setter) Append(dst []byte, r *Record, value func(dst []byte, index int) []byte) []byte {
	var room [4]splice
	splices := appendSplices(room[:0], r, span{0, uint32(len(r.JSON))}, s.fields)
	if len(splices) > 1 {
		slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	}
	var copied uint32
	for _, at := range splices {
		if dst, copied = append(dst, r.JSON[copied:at.start]...), at.end; at.start == at.end {
			dst = at.field.appendName(dst)
		}
		dst = at.field.appendValue(dst, value)
	}
	return append(dst, r.JSON[copied:]...)
}

func appendSplices(splices []splice, r *Record, object span, fields []setField) []splice {
	for i := range fields {
		switch f, found := &fields[i], *r.span(fields[i].field.slot); {
		case found == span{}:
			at := uint32(bytes.LastIndexByte(r.JSON[:object.end], '}'))
			for r.JSON[at-1] <= ' ' {
				at--
			}
			splices = append(splices, splice{span{at, at}, f})
		case f.below != nil && r.JSON[found.start] == '{':
			splices = appendSplices(splices, r, found, f.below)
		default:
			splices = append(splices, splice{found, f})
		}
	}
	return splices
}

func (f *setField) appendName(dst []byte) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(dst, f.name...)
}

func (f *setField) appendValue(dst []byte, value func([]byte, int) []byte) []byte {
	if f.below == nil {
		return value(dst, f.value)
	}
	dst = append(dst, '{')
	for i := range f.below {
		dst = f.below[i].appendValue(f.below[i].appendName(dst), value)
	}
	return append(dst, '}')
}
