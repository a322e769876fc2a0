package codec

import (
	"bytes"
	"strconv"
)

// Marker sets one boolean field, and leaves every other byte of the record as it was.
type Marker struct {
	// levels has one entry for each name of the path.
	levels []markLevel
}

type markLevel struct {
	field Field
	// member is the text that adds this level and those below it to an object, for false and true.
	member [2][]byte
}

// NewMarker adds the path, and the objects on the way to it, to the layout.
func NewMarker(l *Layout, path Path) *Marker {
	m := &Marker{levels: make([]markLevel, len(path))}
	for i := range path {
		m.levels[i].field = l.Field(path[:i+1])
		for truth := range 2 {
			object := NewShape([]Path{path[i:]}).Append(nil, func(dst []byte, _ int) []byte { return strconv.AppendBool(dst, truth == 1) })
			m.levels[i].member[truth] = object[1 : len(object)-1]
		}
	}
	return m
}

// Append adds the marked record to dst. A value that is in the field's way is replaced.
func (m *Marker) Append(dst []byte, r *Record, value bool) []byte {
	truth := 0
	if value {
		truth = 1
	}
	parent := span{0, uint32(len(r.JSON))}
	for i := range m.levels {
		level := &m.levels[i]
		found := *r.span(level.field.slot)
		switch {
		case found == span{}:
			return insertMember(dst, r.JSON, parent, level.member[truth])
		case i+1 < len(m.levels) && r.JSON[found.start] != '{':
			dst = append(append(dst, r.JSON[:found.start]...), '{')
			dst = append(append(dst, m.levels[i+1].member[truth]...), '}')
			return append(dst, r.JSON[found.end:]...)
		}
		parent = found
	}
	dst = strconv.AppendBool(append(dst, r.JSON[:parent.start]...), value)
	return append(dst, r.JSON[parent.end:]...)
}

// insertMember puts a member after the last one of an object.
func insertMember(dst, record []byte, object span, member []byte) []byte {
	at := bytes.LastIndexByte(record[:object.end], '}')
	for record[at-1] <= ' ' {
		at--
	}
	dst = append(dst, record[:at]...)
	if record[at-1] != '{' {
		dst = append(dst, ',')
	}
	return append(append(dst, member...), record[at:]...)
}
