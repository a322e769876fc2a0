// Package jsonvalue looks inside JSON of an unknown shape, and keeps every number as it was written.
package jsonvalue

import (
	"bytes"
	"strconv"

	"github.com/go-faster/jx"
)

// Value is valid JSON. The zero Value is a missing one.
type Value struct{ raw []byte }

// Parse returns a missing value for anything but JSON. The result shares data's memory.
func Parse(data []byte) Value {
	if !jx.Valid(data) {
		return Value{}
	}
	return Value{bytes.TrimSpace(data)}
}

// OfString returns a JSON string.
func OfString(text string) Value {
	var w jx.Writer
	w.Str(text)
	return Value{w.Buf}
}

// Raw is the value as it was written.
func (v Value) Raw() []byte { return v.raw }

// Exists is true for null too.
func (v Value) Exists() bool { return v.raw != nil }

// IsNull is true for a missing value too.
func (v Value) IsNull() bool { return v.raw == nil || v.startsWith('n') }

// IsString, IsArray and IsObject tell the type.
func (v Value) IsString() bool { return v.startsWith('"') }
func (v Value) IsArray() bool  { return v.startsWith('[') }
func (v Value) IsObject() bool { return v.startsWith('{') }

func (v Value) startsWith(first byte) bool { return v.raw != nil && v.raw[0] == first }

// Str is a string's content, and empty for any other value.
func (v Value) Str() string {
	if !v.IsString() {
		return ""
	}
	text, _ := jx.DecodeBytes(v.raw).Str() // Parse has validated it.
	return text
}

// Parts ranges over an object's members, or over an array's elements, whose names are empty.
func (v Value) Parts(yield func(name string, part Value) bool) {
	d := jx.DecodeBytes(v.raw)
	next := func(name []byte) bool {
		text := string(name)
		part, _ := d.Raw()
		return yield(text, Value{bytes.TrimSpace(part)})
	}
	if v.IsObject() {
		for members, _ := d.ObjIter(); members.Next() && next(members.Key()); {
		}
	} else if v.IsArray() {
		for elements, _ := d.ArrIter(); elements.Next() && next(nil); {
		}
	}
}

// At follows a path of members' names and elements' indexes. Of two members with one name it takes
// the last, as steps do.
func (v Value) At(path ...string) Value {
	for _, wanted := range path {
		parent, index := v, 0
		v = Value{}
		for name, part := range parent.Parts {
			if parent.IsArray() {
				name = strconv.Itoa(index)
			}
			if index++; name == wanted {
				v = part
			}
		}
	}
	return v
}
