package topology

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
)

// Rows is a stream that is read as a table: each value replaces its key's row.
type Rows[V any] struct {
	Keyed Keyed[V]
	// Codec is how a row is stored.
	Codec Codec[V]
	// Deleted, if set, picks the values that delete their key's row.
	Deleted func(Info, V) (bool, error)
	// TombstoneKey gives the parts of the key whose row a tombstone deletes: see [Stream.PassTombstones].
	// The default is the text of the Kafka key, or its JSON array if the key has several parts.
	TombstoneKey func(Info) ([]string, error)
}

// LookupMode says which of a key's rows a lookup finds. The zero value finds the row as it is now: at each
// start, the table is read to its end before the stream is.
type LookupMode struct {
	grace             time.Duration
	eventTime, global bool
}

// AsOfEventTime finds the row with the greatest time not after the record's, the same live or replayed. A
// record waits until both inputs are more than the grace past it, and one further behind than that is Late.
// A row is never late: one that far behind takes effect at stream time minus the grace, and never over a newer row.
func AsOfEventTime(grace time.Duration) LookupMode { return LookupMode{grace: grace, eventTime: true} }

// Everywhere is the zero LookupMode with a copy of the table for each partition, so that the stream is not repartitioned.
func Everywhere() LookupMode { return LookupMode{global: true} }

// Lookup pairs each value with its key's row. With none, Inner drops the value and Left gives a nil Right.
// Rows never expire. A source that only gives rows is read from its start.
func Lookup[T, V any](k Keyed[T], rows Rows[V], name string, kind JoinKind, mode LookupMode) *Stream[Pair[T, V]] {
	b := k.stream.b
	if rows.Keyed.stream == nil {
		b.mistakef("lookup %s: its rows need their Keyed stream", name)
		return derive[T, Pair[T, V]](k.stream, string(engine.LookupStep), name)
	}
	if mode.global {
		return lookUpEverywhere(k, broadcast(rows, name+".rows"), name, kind)
	}
	l, r := side[T]{Keyed: k}, rows.side()
	var grace int64
	if mode.eventTime {
		l.admit, r.timing = func(s *flow.Scope) error { return checkGrace(s, grace) }, holdsBack
	}
	out := addTwoInputStep(l, r, engine.LookupStep, name, func(n *node, cross crossings[T, V]) stepDefinition[sides[T, V], Pair[T, V]] {
		rows.check(n)
		kind.defineLookup(b, n)
		d := stepDefinition[sides[T, V], Pair[T, V]]{
			step:   engine.Step{Lasting: true, Inspect: inspectLookup(name, mode.eventTime)},
			traits: flow.Traits{TakesTombstones: true, Reports: true, Timeless: !mode.eventTime},
		}
		latest := func(call *flow.Call[Pair[T, V]]) lookup[T, V] {
			return lookup[T, V]{call: call, kind: kind, rowWriter: rows.writer(&call.Scope, name), lender: flow.NewLender[V](&call.Scope, rows.Codec.Reuses)}
		}
		if !mode.eventTime {
			d.newOperator = func(call *flow.Call[Pair[T, V]]) flow.Operator[sides[T, V]] { return new(latest(call)) }
			return d
		}
		grace = b.millis(n, "the grace", mode.grace, 0)
		n.details, n.waits = append(n.details, "as of event time", "grace "+formatMillis(grace)), true
		d.step.Horizon, d.step.Grace, d.step.Fingerprint = mode.grace, grace, " as of event time"+spansFingerprint([]string{"grace"}, grace)
		d.traits.HasTimers, d.traits.Hold, d.traits.EmitsApart = true, grace, true
		d.newOperator = func(call *flow.Call[Pair[T, V]]) flow.Operator[sides[T, V]] {
			return &timedLookup[T, V]{lookup: latest(call), grace: grace, keeper: cross.left().Keeper(&call.Scope), twoClocks: r.stream.timeFromValue && r.stream.hasTombstones}
		}
		return d
	})
	entry := out.node.parents[0]
	entry.looksUp = true
	b.lookups = append(b.lookups, tableUse{stream: k.stream.node, rows: r.stream.node, entry: entry, holder: out.node, preloaded: !mode.eventTime})
	return out
}

func (kind JoinKind) defineLookup(b *Builder, n *node) {
	b.require(kind == Inner || kind == Left, n, "a lookup is Inner or Left")
	if kind == Inner {
		n.details = append(n.details, "drops what has no row")
	}
}

func (r *Rows[V]) check(n *node) {
	r.Keyed.stream.b.require(r.Codec.complete(), n, "its rows need a codec that both encodes and decodes")
}

func (r *Rows[V]) side() side[V] {
	if s := r.Keyed.stream; s.decodeSource == nil && !s.through.complete() {
		s.through = r.Codec
	}
	return side[V]{Keyed: r.Keyed, tombstoneKey: r.appendTombstoneKey, timing: untimed}
}

func (r *Rows[V]) appendTombstoneKey(dst []byte, info Info) ([]byte, error) {
	fields := r.Keyed.describe()
	parts, err := []string{string(info.Key())}, error(nil)
	switch {
	case r.TombstoneKey != nil:
		parts, err = r.TombstoneKey(info)
	case len(fields) != 1:
		err = json.Unmarshal(info.Key(), &parts)
	}
	if err == nil && len(parts) != len(fields) {
		err = fmt.Errorf("it has %d parts, and the table's key has %d", len(parts), len(fields))
	}
	for i := 0; err == nil && i < len(parts); i++ {
		text := fields[i].Normalize([]byte(parts[i]), 0)
		if dst = statekey.AppendPart(dst, text); len(text) == 0 {
			err = fmt.Errorf("%s %w", fields[i], errEmpty)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the tombstone's Kafka key %.60q names no row: %w", info.Key(), err)
	}
	return dst, nil
}

func inspectLookup(step string, timed bool) func(engine.KeyQuery) (*engine.KeyState, error) {
	return inspectRow(step, 0, func(row *storedRow) (Values, string, error) {
		if timed {
			return Values{"row": shown(row.value), "time": asJSON(row.time)}, "A record of this key gets this row, or a later one that still waits for stream time.", nil
		}
		return Values{"row": shown(row.value)}, "A record of this key gets this row.", nil
	})
}

// rowWriter keeps the rows of a lookup.
type rowWriter[V any] struct {
	rowKeeper
	rows *Rows[V]
}

func (r *Rows[V]) writer(s *flow.Scope, step string) rowWriter[V] {
	return rowWriter[V]{rowKeeper{scope: s, step: step}, r}
}

// take makes the current record the row at hand, without storing it.
func (w *rowWriter[V]) take(value V) (err error) {
	e := w.scope.Element
	deleted := e.Tombstone
	if w.storedRow = (storedRow{}); !deleted && w.rows.Deleted != nil {
		deleted, err = w.rows.Deleted(infoOf(e, w.scope.Now()), value)
	}
	if !deleted && err == nil {
		w.value, err = encodeRow(&w.rowKeeper, &w.rows.Codec, value)
	}
	return err
}

// replace stores the current record. It reads nothing, so a table loads as fast as it can be written.
func (w *rowWriter[V]) replace(value V) error {
	err := w.take(value)
	if w.value == nil {
		w.remove()
	} else {
		w.save()
	}
	return err
}

type lookup[T, V any] struct {
	noTimers
	rowWriter[V]
	call   *flow.Call[Pair[T, V]]
	kind   JoinKind
	lender flow.Lender[V]
}

func (l *lookup[T, V]) Prepare(sides[T, V]) error {
	if !l.scope.Element.Right {
		l.want()
	}
	return nil
}

func (l *lookup[T, V]) Process(value sides[T, V]) error {
	if l.scope.Element.Right {
		return l.replace(value.right)
	}
	return l.pair(l.scope.Element, new(value.left))
}

// pair emits a value with its key's row.
func (l *lookup[T, V]) pair(e *flow.Element, value *T) error {
	if _, err := l.load(); err != nil {
		return err
	}
	row, err := decodeLentRow(&l.rows.Codec, l.lender, l.value)
	switch {
	case err != nil:
		return err
	case row == nil:
		l.scope.CountMatches(0, 1)
	default:
		l.scope.CountMatches(1, 0)
	}
	if row != nil || l.kind == Left {
		l.scope.Expect(len(l.value))
		l.call.EmitFor(e, Pair[T, V]{Left: value, Right: row}, e.Time)
	}
	return nil
}
