package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/semel/semel/internal/pipeline/codec"
	"github.com/semel/semel/sink"
)

// resultSchema describes the rows of the database sinks: the last window's results, as any selects
// after it leave them.
func (p *Pipeline) resultSchema() (sink.Schema, error) {
	window := p.ResultWindow()
	if window == nil {
		return sink.Schema{}, errors.New("it takes window results only; end the steps with a window")
	}
	schema := window.schema()
	last := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Window == window })
	for _, step := range p.Steps[last:] {
		if step.Select == nil {
			continue
		}
		var err error
		if schema, err = selectColumns(schema, step.Select); err != nil {
			return schema, err
		}
	}
	return schema, nil
}

func (w *Window) schema() sink.Schema {
	bounds := sink.Text
	switch format := w.Bounds.Format; {
	case format == "rfc3339":
		bounds = sink.Timestamp
	case format == "datetime":
		bounds = sink.DateTime
	case format == "unix" && (w.Size%time.Second != 0 || w.Every%time.Second != 0):
		bounds = sink.Number
	case strings.HasPrefix(format, "unix"):
		bounds = sink.Integer
	}
	schema := sink.Schema{Key: w.Key, Bounds: []sink.Field{{Name: w.Bounds.Start, Kind: bounds}, {Name: w.Bounds.End, Kind: bounds}}, Early: w.Early()}
	for _, a := range w.Aggregates {
		kind := sink.Number
		if a.Kind == "distinct" || a.Kind == "count" {
			kind = sink.Integer
		}
		schema.Values = append(schema.Values, sink.Field{Name: a.Field, Kind: kind})
	}
	return schema
}

// selectColumns follows each column through a select. A computed one is text.
func selectColumns(in sink.Schema, outputs []Output) (sink.Schema, error) {
	out := sink.Schema{Early: in.Early}
	identifying := map[string]bool{}
	rename := func(field string) (string, bool) {
		name, kept := copyOf(outputs, field)
		identifying[name] = true
		return name, kept
	}
	for _, field := range in.Key {
		name, kept := rename(field)
		if !kept {
			return out, fmt.Errorf("a select drops or changes the key field %s, which tells rows apart; pass it on as it is", field)
		}
		out.Key = append(out.Key, name)
	}
	for _, bound := range in.Bounds {
		if name, kept := rename(bound.Name); kept {
			out.Bounds = append(out.Bounds, sink.Field{Name: name, Kind: bound.Kind})
		}
	}
	if len(out.Bounds) == 0 {
		return out, errors.New("a select drops or changes both of the window's bounds, which tell rows apart; pass one on as it is")
	}
	if in.Early {
		if name, _ := rename(finalField); name != finalField {
			return out, errors.New("a select drops final, which keeps an early result from replacing the last; add final: final")
		}
	}
	for _, output := range outputs {
		if identifying[output.Field] {
			continue
		}
		column, source := sink.Field{Name: output.Field}, output.copies()
		if i := slices.IndexFunc(in.Values, func(f sink.Field) bool { return f.Name == source }); i >= 0 {
			column.Kind = in.Values[i].Kind
		}
		out.Values = append(out.Values, column)
	}
	return out, nil
}

// copyOf returns the name under which a select passes a field on unchanged.
func copyOf(outputs []Output, field string) (string, bool) {
	i := slices.IndexFunc(outputs, func(o Output) bool { return o.copies() == field })
	if i < 0 {
		return "", false
	}
	return outputs[i].Field, true
}

// copies returns the field that the output is a plain copy of, or "".
func (o Output) copies() string {
	expression, err := codec.Compile(o.Expression)
	if err != nil || !expression.Plain {
		return ""
	}
	return expression.Paths[0].String()
}
