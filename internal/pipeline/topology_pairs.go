package pipeline

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/semel/semel/internal/pipeline/codec"
	"github.com/semel/semel/topology"
)

type pair = topology.Pair[*row, *row]

var joinKinds = map[string]topology.JoinKind{"inner": topology.Inner, "left": topology.Left, outerJoin: topology.Outer, unmatchedJoin: topology.Unmatched}

func (a *assembly) addLookup(step Step) {
	l, kind, mode := step.Lookup, topology.Left, topology.LookupMode{}
	if l.Missing == "drop" {
		kind = topology.Inner
	}
	if l.AsOfEventTime {
		mode = topology.AsOfEventTime(l.Grace)
	} else if l.Global {
		mode = topology.Everywhere()
	}
	later := new(codec.Layout)
	attach, noMatch := a.attaching(l.As, later), a.noMatch(l)
	pairs := topology.Lookup(a.keyBy(&l.Keyed), a.inputs[l.With].rows(l), l.Name, kind, mode)
	a.continueWith(topology.TryMap(pairs, func(_ topology.Info, p pair) (*row, error) {
		if p.Right == nil && l.Missing == "dead_letter" {
			return nil, noMatch(*p.Left)
		}
		out := (*p.Left).derived(later)
		return out, attach(out, p)
	}).Label("the row as "+l.As), later, step)
}

// noMatch returns the refusal of a record that found no row.
func (a *assembly) noMatch(l *Lookup) func(*row) error {
	key := a.jsonOfEach(l.Key)
	return func(r *row) error {
		parts := make([]string, len(key))
		for i, read := range key {
			value, _ := read(r) // The lookup has read it already.
			parts[i] = fmt.Sprintf("%s is %.100s", l.WithKey[i].Name(), value)
		}
		return topology.Refuse(topology.NoMatch, fmt.Errorf("%s has no row whose %s", l.With, strings.Join(parts, " and ")))
	}
}

func (a *assembly) jsonOfEach(fields []Field) (readers []func(*row) ([]byte, error)) {
	for _, field := range fields {
		readers = append(readers, a.jsonOf(field))
	}
	return readers
}

func (a *assembly) addJoin(step Step) {
	j, other := step.Join, a.inputs[step.Join.With]
	right := other.stream.KeyBy(other.keyFields(j.WithKey, &j.Keyed)...)
	pairs := topology.Pairs(a.keyBy(&j.Keyed), right, j.Name, joinKinds[j.Type], topology.Between(j.Before, j.After).Grace(j.Grace))
	if j.Type == unmatchedJoin {
		a.continueWith(topology.Map(pairs, func(p pair) *row { return *p.Left }).Label("each record as it was"), a.layout, step)
		return
	}
	later := new(codec.Layout)
	attach := a.attaching(j.As, later)
	var alone func(out, right *row) error
	if j.Type == outerJoin {
		alone = other.standingAlone(j, later)
	}
	a.continueWith(topology.TryMap(pairs, func(info topology.Info, p pair) (*row, error) {
		if p.Left == nil {
			out := &row{kafka: kafkaRecord{info, a.records}}
			return out, alone(out, *p.Right)
		}
		out := (*p.Left).pairing(later)
		out.kafka = kafkaRecord{info, a.records}
		return out, attach(out, p)
	}).Label("the other record as "+j.As), later, step)
}

// attaching returns what writes a pair as its left record, with the right one or null in a field.
func (a *assembly) attaching(field string, later *codec.Layout) func(out *row, p pair) error {
	setter := codec.NewSetter(a.layout, mustPath(field))
	return func(out *row, p pair) error {
		left, right := *p.Left, null
		if p.Right != nil {
			right = bytes.TrimSpace((*p.Right).JSON)
		}
		room := slices.Grow(out.room(), len(left.JSON)+len(field)+len(`,"":`)+len(right))
		return out.set(setter.Append(room, &left.Record, func(dst []byte, _ int) []byte { return append(dst, right...) }), later)
	}
}

var null = []byte("null")

// standingAlone returns what writes a record of this input that an outer join found no partner for.
func (a *assembly) standingAlone(j *Join, later *codec.Layout) func(out, right *row) error {
	key, shape := a.jsonOfEach(j.WithKey), codec.NewShape(mustPaths(append(j.KeyFields(), j.As)))
	return func(out, right *row) (err error) {
		values := make([][]byte, len(key), len(key)+1)
		for i, read := range key {
			if values[i], err = read(right); err != nil {
				return err
			}
			if len(values[i]) == 0 {
				values[i] = null
			}
		}
		values = append(values, bytes.TrimSpace(right.JSON))
		return out.set(shape.Append(nil, func(dst []byte, i int) []byte { return append(dst, values[i]...) }), later)
	}
}
