package pipeline

import (
	"slices"
	"strconv"

	"github.com/semel/semel/internal/pipeline/codec"
	"github.com/semel/semel/topology"
)

func (a *assembly) addWindow(w *Window) error {
	windowed := a.keyBy(&w.Keyed).Window(topology.Hopping(w.Size, w.Every).Grace(w.Grace).In(w.Bounds.Zone))
	if w.EmitUpdates {
		windowed = windowed.Trigger(topology.EachUpdate[*row]())
	} else if w.EmitEvery > 0 {
		windowed = windowed.Trigger(topology.Every[*row](w.EmitEvery))
	}
	aggregates := make([]topology.Aggregate[*row], len(w.Aggregates))
	for i, aggregate := range w.Aggregates {
		aggregates[i] = a.aggregate(&w.Keyed, aggregate)
	}
	bounds, err := codec.NewTimeFormat(w.Bounds.Format, w.Bounds.Zone)
	if err != nil {
		return err
	}
	shape, later := shapeOf(w.fields()), new(codec.Layout)
	results := windowed.Aggregate(w.Name, aggregates...).Keeps(w.Key...)
	rows := topology.TryMap(results, func(_ topology.Info, result topology.Result[topology.Values]) (*row, error) {
		out := new(row)
		return out, out.set(shape.Append(nil, func(dst []byte, i int) []byte { return w.appendField(dst, i, &result, &bounds) }), later)
	}).Label("each result as JSON")
	a.continueWith(rows, later, func(field string) bool { return slices.Contains(w.Key, field) })
	return nil
}

// appendField adds the value of the field that fields lists at index i.
func (w *Window) appendField(dst []byte, i int, result *topology.Result[topology.Values], bounds *codec.TimeFormat) []byte {
	switch pastKey := i - len(w.Key); {
	case pastKey < 0:
		return codec.AppendString(dst, []byte(result.Key[i]))
	case pastKey == 0:
		return bounds.Append(dst, result.Start.UnixMilli())
	case pastKey == 1:
		return bounds.Append(dst, result.End.UnixMilli())
	case pastKey-2 < len(w.Aggregates):
		return append(dst, result.Value[w.Aggregates[pastKey-2].Field]...)
	}
	return strconv.AppendBool(dst, result.Final)
}

func (a *assembly) aggregate(k *Keyed, of Aggregate) topology.Aggregate[*row] {
	switch of.Kind {
	case "count":
		return topology.Count[*row](of.Field)
	case "sum":
		return topology.Sum(of.Field, a.numberField(of.Of))
	case "min":
		return topology.Min(of.Field, a.numberField(of.Of))
	case "max":
		return topology.Max(of.Field, a.numberField(of.Of))
	}
	field := a.field(of.Of, k.Trim, k.Lower)
	switch of.Method {
	case "bloom":
		return topology.DistinctBloom(of.Field, field, of.Capacity, of.Error)
	case "hll":
		return topology.DistinctHLL(of.Field, field)
	}
	return topology.Distinct(of.Field, field)
}

func (a *assembly) numberField(name string) topology.NumberField[*row] {
	field := a.layout.Field(mustPath(name))
	return topology.NumberField[*row]{Name: name, Get: func(r *row) (topology.Number, bool, error) {
		n, present, err := r.Number(field)
		return topology.Number(n), present, err
	}}
}
