package codec

import (
	"bytes"
	"fmt"

	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/base/decimal"
)

// decodeChecked is decodeRaw for JSON that an expression comes by while it runs.
func (m *machine) decodeChecked(raw []byte) (any, error) {
	value := m.decodeRaw(bytes.TrimSpace(raw))
	if m.items > maxItems {
		return nil, errTooManyItems
	}
	return value, m.fault
}

// decodeRaw decodes valid JSON. It gives up past maxItems, and leaves in m.fault a number that it cannot hold.
func (m *machine) decodeRaw(raw []byte) any {
	if len(raw) == 0 {
		return nil
	}
	switch raw[0] {
	case 'n':
		return nil
	case 't', 'f':
		return raw[0] == 't'
	case '"':
		text := unquote(raw)
		return string(text)
	case '[', '{':
		return m.decodeNext(jx.DecodeBytes(raw))
	}
	n, err := decimal.Parse(raw)
	if err != nil {
		m.fault = fmt.Errorf("the number %s cannot be used: %w", excerpt(raw, 40), err)
	}
	// One that is written with a fraction keeps its type, which is "float" even for 1.0.
	if _, whole := n.Int64(); whole && bytes.ContainsAny(raw, ".eE") {
		return n
	}
	return boxed(n)
}

func (m *machine) decodeNext(d *jx.Decoder) any {
	switch d.Next() {
	case jx.Array:
		items := []any{}
		_ = d.Arr(func(d *jx.Decoder) error {
			items = append(items, m.decodeNext(d))
			return m.countItem()
		})
		return items
	case jx.Object:
		fields := map[string]any{}
		_ = d.Obj(func(d *jx.Decoder, name string) error {
			fields[name] = m.decodeNext(d)
			return m.countItem()
		})
		return fields
	}
	raw, _ := d.Raw()
	return m.decodeRaw(bytes.TrimSpace(raw))
}

func (m *machine) countItem() error {
	if m.items++; m.items > maxItems {
		return errTooManyItems
	}
	return nil
}
