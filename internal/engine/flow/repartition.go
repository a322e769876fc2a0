package flow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
)

// Crossing says how values reach a step through a repartition topic.
type Crossing[T any] struct {
	// To is the stage that reads the topic.
	To int
	// Encode is nil if DecodeSource, which is by stage, gives the value back from the source record.
	Encode       Encode[T]
	Decode       Decode[T]
	DecodeSource []Decode[T]
	// Reuses says that all of them can decode into an earlier value.
	Reuses bool
	// KeepSource says that a step further on needs the source record, so every item must carry it.
	KeepSource bool
	// Broadcast sends each value to every partition.
	Broadcast bool
	// IsRight says that the values are for the step's second input.
	IsRight bool
	// LinedUp is as in engine.Step. Shortcut gives the way to the step for the values of engine.Stage.Shortcuts.
	LinedUp  bool
	Shortcut func(*Task) Receiver[T]
}

func (c *Crossing[T]) partitioner() *statekey.Partitioner {
	return &statekey.Partitioner{LinedUp: c.LinedUp}
}

// AttachSender adds the sending side of a repartitioned step. It refuses what the step would
// refuse without state, so that such a record does not move stream time.
func (d Stateful[In, Out]) AttachSender(t *Task, at Place, crossing Crossing[In]) Receiver[In] {
	s, r := newSender(t, at, crossing.To), d.newRunner(t)
	var encoder *encoder[In]
	if crossing.Encode != nil {
		encoder = newEncoder(t, &r.site, crossing.Encode)
	}
	type crosser struct {
		value   In
		encoded []byte
		err     error
	}
	var q queued[In]
	var v envelope
	var right Element
	partitioner, shortcut := crossing.partitioner(), r.attachShortcut(at.stage, crossing)
	send := deferred(t, func(e *Element, c crosser) bool {
		r.clear()
		q = queued[In]{element: *e, value: c.value}
		if r.admit(&q, e.Watermark, true); q.refusal == nil && q.sampledOut {
			return true
		}
		if err := cmp.Or(q.refusal, c.err); err != nil {
			t.Refuse(e, Expression, err)
			return false
		}
		v = envelope{kind: sourceValue, element: *e}
		if encoder != nil && !e.Tombstone {
			v.kind, v.value = madeValue, c.encoded
			e.record()
			v.element.itemOnly = e.itemOnly || !crossing.KeepSource && s.repeatsSource(e)
		}
		var err error
		if crossing.Broadcast {
			err = s.broadcast(&v)
		} else {
			err = s.send(partitioner.Of(q.key, int32(len(s.told))), &v)
		}
		if err != nil {
			t.Refuse(e, TooLarge, err)
		}
		return err == nil
	})
	return queueing(t, func(e *Element, value In) {
		if r.skips(e) {
			return
		}
		c := crosser{value: value}
		if encoder != nil && !e.Tombstone {
			c.encoded, c.err = encoder.run(e, value)
		}
		if crossing.IsRight {
			right = *e
			e, right.Right = &right, true
		}
		if !shortcut(e, value) {
			send(e, c)
		}
	})
}

// AttachReceiver makes the repartition topic the input of its stage. Right is how the values of a second
// input cross, if there is one.
func (c Crossing[T]) AttachReceiver(t *Task, right *Crossing[T], downstream func(Place) Receiver[T]) {
	s := t.stages[c.To]
	u := newUpstream(t, s)
	s.upstream, s.time = u, u.of(u.slowest).time
	next, values, records := downstream(Place{stage: s}), NewSlots[T](t), NewSlots[engine.Record](t)
	t.junctions[junction{entry, Place{stage: s}}] = next
	// The step at the stage's start may have run further: on the hub's word, or while senders were idle.
	s.time = max(s.time, s.roots[0].heard)
	var v envelope
	site := &Site{"repartition " + s.topic}
	s.read = func(r *engine.Record, in *input) error {
		err := v.parse(r.Value, records.Next())
		if errors.Is(err, errNoEnvelope) {
			t.Refuse(&Element{Record: r, Origin: engine.Origin{Topic: s.topic, Partition: t.config.Partition, Offset: r.Offset}}, Malformed, err)
			in.sender = nobody
			return nil
		}
		if err != nil {
			return fmt.Errorf("offset %d of %s: %w", r.Offset, s.topic, err)
		}
		if v.kind == missedTime {
			t.hearMissed(&v)
			in.sender = nobody
			return nil
		}
		in.time, in.sender = v.element.Watermark, u.identify(&v, t.format)
		if v.kind >= sourceValue {
			side := &c
			if v.element.Right && right != nil {
				side = right
			}
			side.deliver(t, site, &v, values.Next(), next)
			return nil
		}
		// A sender that was idle before this task started may have a backlog by now.
		idle := v.kind == idleTimeOnly && v.sentAt >= t.config.Now
		in.slowest = bytes.Equal(r.Key, slowestKey)
		in.idle, in.allIdle = idle && u.hearsAll(), idle && in.slowest
		if r.Key == nil && u.relay != nil && t.format == engine.ChainFormat {
			u.relay.oldHeardAt = t.Now
		}
		return nil
	}
}

// findSource names the topic of an envelope's origin, and returns its stage, or -1 if the plan has lost it.
func (t *Task) findSource(v *envelope) int {
	for _, s := range t.stages {
		if v.format == engine.ChainFormat || s.topic == string(v.sourceTopic) {
			v.element.Origin.Topic = s.topic
			return s.index
		}
	}
	v.element.Origin.Topic = string(v.sourceTopic)
	return -1
}

var errStepsChanged = errors.New("the steps before this one changed while the record was in its repartition topic or its state")

func (c *Crossing[T]) deliver(t *Task, site *Site, v *envelope, value *T, next Receiver[T]) {
	if err := t.Try(site, &v.element, func() error { return c.decode(t, v, value) }); err != nil {
		t.Refuse(&v.element, Malformed, err)
	} else {
		next(&v.element, *value)
	}
}

func (c *Crossing[T]) decode(t *Task, v *envelope, value *T) error {
	var decode Decode[T]
	switch source := t.findSource(v); {
	case v.element.Right != c.IsRight:
	case v.element.Tombstone:
		*value = *new(T)
		return nil
	case v.kind == madeValue:
		decode = c.Decode
	case source >= 0 && source < len(c.DecodeSource):
		decode = c.DecodeSource[source]
	}
	if decode == nil {
		return errStepsChanged
	}
	return decode(&v.element, t.Now, v.value, value)
}
