package codec

import (
	"bytes"

	"github.com/go-faster/jx"
)

// Remover takes fields out of records. Where two members have one name, it takes out both.
type Remover struct{ layout Layout }

// NewRemover returns a remover, which is safe for concurrent use.
func NewRemover(paths ...Path) *Remover {
	m := new(Remover)
	for _, path := range paths {
		m.layout.Field(path)
	}
	return m
}

// Append adds a valid object to dst, without the fields.
func (m *Remover) Append(dst, object []byte) []byte {
	return appendWithout(dst, bytes.TrimSpace(object), &m.layout.root)
}

// appendWithout adds a value without what is wanted below its branch, which may be nil.
func appendWithout(dst, value []byte, b *branch) []byte {
	if b == nil || value[0] != '{' && value[0] != '[' {
		return append(dst, value...)
	}
	dst = append(dst, value[0])
	index := -1
	_ = eachPart(value, func(name, part []byte) error {
		var below *branch
		if index++; value[0] == '{' {
			below = b.child(name)
		} else {
			below = b.element(index)
		}
		if below != nil && below.wanted {
			return nil
		}
		if value[0] == '{' {
			dst = append(AppendString(dst, name), ':')
		}
		dst = append(appendWithout(dst, part, below), ',')
		return nil
	})
	return append(bytes.TrimSuffix(dst, []byte{','}), value[len(value)-1])
}

// Elements visits those of a valid array, until that fails.
func Elements(array []byte, visit func(element []byte) error) (err error) {
	_ = eachPart(array, func(_, element []byte) error {
		err = visit(element)
		return err
	})
	return err
}

// eachPart visits the members of a valid object, or the elements of an array.
func eachPart(value []byte, visit func(name, part []byte) error) error {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(value)
	read := func(d *jx.Decoder, name []byte) error {
		part, err := d.Raw()
		if err != nil {
			return err
		}
		return visit(name, bytes.TrimSpace(part))
	}
	if value[0] == '{' {
		return d.ObjBytes(read)
	}
	return d.Arr(func(d *jx.Decoder) error { return read(d, nil) })
}
