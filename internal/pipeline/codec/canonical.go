package codec

import (
	"bytes"
	"maps"
	"slices"

	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/base/decimal"
)

// AppendCanonical adds to dst a valid JSON value in a spelling that equal values share: fields are
// sorted, and strings and numbers written one way. It leaves out the fields at the given paths.
func AppendCanonical(dst, value []byte, without []Path) []byte {
	switch value = bytes.TrimSpace(value); value[0] {
	case '{':
		return appendCanonicalObject(dst, value, without)
	case '[':
		dst = append(dst, '[')
		_ = jx.DecodeBytes(value).Arr(func(d *jx.Decoder) error {
			item, err := d.Raw()
			dst = append(AppendCanonical(dst, item, nil), ',')
			return err
		})
		return append(bytes.TrimSuffix(dst, []byte{','}), ']')
	case '"':
		return AppendString(dst, unquote(value))
	case 't', 'f', 'n':
		return append(dst, value...)
	}
	return appendCanonicalNumber(dst, value)
}

// Members returns the fields of a valid JSON object.
func Members(object []byte) map[string][]byte {
	members := map[string][]byte{}
	_ = jx.DecodeBytes(object).Obj(func(d *jx.Decoder, name string) (err error) {
		members[name], err = d.Raw()
		return err
	})
	return members
}

func appendCanonicalObject(dst, object []byte, without []Path) []byte {
	members := Members(object)
	dst = append(dst, '{')
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var below []Path
		for _, path := range without {
			if path[0] == name {
				below = append(below, path[1:])
			}
		}
		if !slices.ContainsFunc(below, func(path Path) bool { return len(path) == 0 }) {
			dst = append(AppendString(dst, []byte(name)), ':')
			dst = append(AppendCanonical(dst, members[name], below), ',')
		}
	}
	return append(bytes.TrimSuffix(dst, []byte{','}), '}')
}

// appendCanonicalNumber keeps every digit.
func appendCanonicalNumber(dst, number []byte) []byte {
	return decimal.Respell(append(dst, number...), len(dst))
}
