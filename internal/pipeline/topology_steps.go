package pipeline

import (
	"slices"
	"strings"

	"github.com/semel/semel/internal/pipeline/codec"
	"github.com/semel/semel/topology"
)

func (a *assembly) addFilter(source string) error {
	expression, err := codec.CompileCondition(source)
	if err != nil {
		return err
	}
	condition := expression.Bind(a.layout)
	a.stream = a.stream.TryFilter(func(info topology.Info, r *row) (bool, error) {
		return condition.Test(&r.Record, info.Now().UnixMilli())
	}).Label(source)
	return nil
}

func (a *assembly) addSelect(outputs []Output) error {
	var names []string
	var values []*codec.Evaluator
	for _, output := range outputs {
		expression, err := codec.Compile(output.Expression)
		if err != nil {
			return err
		}
		names, values = append(names, output.Field), append(values, expression.Bind(a.layout))
	}
	shape, later := shapeOf(names), new(codec.Layout)
	selected := topology.TryMap(a.stream, func(info topology.Info, r *row) (*row, error) {
		var failure error
		out := r.derived()
		object := shape.Append(out.room(), func(dst []byte, i int) []byte {
			if failure == nil {
				dst, failure = values[i].Append(dst, &r.Record, info.Now().UnixMilli())
			}
			return dst
		})
		if failure != nil {
			return nil, failure
		}
		return out, out.set(object, later)
	}).Label("select " + strings.Join(names, ", "))
	a.continueWith(selected, later, func(field string) bool {
		return slices.ContainsFunc(outputs, func(o Output) bool { return o.copies() == o.Field && mustPath(o.Field).Covers(mustPath(field)) })
	})
	return nil
}

func shapeOf(fields []string) *codec.Shape {
	paths := make([]codec.Path, len(fields))
	for i, field := range fields {
		paths[i] = mustPath(field)
	}
	return codec.NewShape(paths)
}

func (a *assembly) keyBy(k *Keyed) topology.Keyed[*row] {
	fields := make([]topology.Field[*row], len(k.Key))
	for i, name := range k.Key {
		fields[i] = a.field(name, k.Trim, k.Lower)
	}
	return a.stream.KeyBy(fields...)
}

func (a *assembly) addDedup(d *Dedup) {
	keyed := a.keyBy(&d.Keyed)
	if !d.Mark {
		a.stream = keyed.Dedup(d.Name, d.rule())
		return
	}
	path, later := mustPath(d.Field), new(codec.Layout)
	marker := codec.NewMarker(a.layout, path)
	marked := keyed.Mark(d.Name, d.rule(), func(r *row, duplicate bool) *row {
		out := r.derived()
		_ = out.set(marker.Append(out.room(), &r.Record, duplicate), later) // A mark leaves a record valid.
		return out
	}).Label("in " + d.Field)
	a.continueWith(marked, later, func(field string) bool { return !overlap(path, mustPath(field)) })
}

func (d *Dedup) rule() topology.Rule {
	rule := topology.Per(d.Per)
	if d.HasWithin {
		if rule = topology.Within(d.Within); d.Per > 0 {
			rule = rule.Per(d.Per)
		}
	}
	if d.AnchorLast {
		rule = rule.AnchorLast()
	}
	return rule.In(d.Zone).Grace(d.Grace)
}
