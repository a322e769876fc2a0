// Package resultrow reads the fields of results, for the database sinks.
package resultrow

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/semel/semel/internal/base/jsonvalue"
	"github.com/semel/semel/sink"
)

// MaxSize bounds a result, in bytes, so that no one result is too much for a server.
const MaxSize = 1 << 20

// Value is a field as text: a string's content, or the JSON of anything else.
type Value struct {
	Text string
	// Present is false for a field that is missing or null.
	Present bool
}

// Reader reads the results of one schema.
type Reader struct {
	// Fields is the order of a row's values. The first Identifying of them tell rows apart.
	Fields      []sink.Field
	Identifying int
	early       bool
}

// NewReader returns a reader, which is safe for concurrent use.
func NewReader(schema sink.Schema) *Reader {
	return &Reader{Fields: schema.Fields(), Identifying: len(schema.Key) + len(schema.Bounds), early: schema.Early}
}

// Read returns a result's values. An error means that no sink can ever write it.
func (r *Reader) Read(result []byte) ([]Value, error) {
	if len(result) > MaxSize {
		return nil, fmt.Errorf("the result has %d bytes, and a database sink takes %d", len(result), MaxSize)
	}
	object := jsonvalue.Parse(result)
	if !object.IsObject() || !utf8.Valid(result) {
		return nil, errors.New("the result is not a JSON object")
	}
	row := make([]Value, len(r.Fields))
	for name, member := range object.Parts {
		if i := slices.IndexFunc(r.Fields, func(f sink.Field) bool { return f.Name == name }); i >= 0 {
			row[i] = valueOf(member)
		}
	}
	for i, field := range r.Fields {
		if !row[i].Present && strings.Contains(field.Name, ".") {
			row[i] = valueOf(object.At(strings.Split(field.Name, ".")...))
		}
		if !row[i].Present && i < r.Identifying {
			return nil, fmt.Errorf("the result has no %s, which tells rows apart", field.Name)
		}
	}
	if r.early && !slices.Contains([]string{"true", "false"}, row[len(row)-1].Text) {
		return nil, fmt.Errorf("the result's %s is neither true nor false", sink.FinalField)
	}
	return row, nil
}

// IsEarly reports whether a row is not its window's last.
func (r *Reader) IsEarly(row []Value) bool { return r.early && row[len(row)-1].Text == "false" }

func valueOf(member jsonvalue.Value) Value {
	switch {
	case member.IsNull():
		return Value{}
	case member.IsString():
		return Value{Text: member.Str(), Present: true}
	}
	return Value{Text: string(member.Raw()), Present: true}
}
