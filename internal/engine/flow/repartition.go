package flow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

// How often stream time is sent to partitions that get no records, in milliseconds.
const (
	activeBeat = 200
	idleBeat   = 1000
	// quietBeat applies once the last windows of an idle source have had time to close.
	quietBeat = 60_000
)

// Crossing says how values reach a step through a repartition topic.
type Crossing[T any] struct {
	// From is the stage that writes the topic, and To the one that reads it.
	From, To int
	// Encode is nil if DecodeSource gives the value back from the source record.
	Encode       Encode[T]
	Decode       func(data []byte, into *T) error
	DecodeSource func(data []byte, into *T) error
}

// sender tells the partitions of a repartition topic how far its stream time has run.
type sender struct {
	task *Task
	at   Place
	to   int
	// told is what each partition last heard.
	told     []upstream
	lastBeat int64
	envelope envelope
	buffer   []byte
}

// AttachSender adds the sending side of a repartitioned step. It refuses what the step would
// refuse without state, so that such a record does not move stream time.
func (d Stateful[In, Out]) AttachSender(t *Task, at Place, crossing Crossing[In]) Receiver[In] {
	s := &sender{task: t, at: at, to: crossing.To}
	s.told = slices.Repeat([]upstream{{time: state.BeforeTime}}, int(t.config.Partitions[s.to]))
	t.senders = append(t.senders, s)
	r := d.newRunner(t)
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
		s.envelope = envelope{kind: sourceValue, element: *e}
		if encoder != nil {
			s.envelope.kind, s.envelope.value = madeValue, c.encoded
			e.record()
		}
		err := s.send(statekey.Partition(q.key, int32(len(s.told))))
		if err != nil {
			t.Refuse(e, TooLarge, err)
		}
		return err == nil
	})
	return func(e *Element, value In) {
		c := crosser{value: value}
		if encoder != nil {
			c.encoded, c.err = encoder.run(e, value)
		}
		send(e, c)
	}
}

func (s *sender) send(partition int32) error {
	s.envelope.sender = s.task.config.Partition
	s.buffer = s.envelope.append(s.buffer[:0])
	s.task.pace.count(len(s.buffer))
	if err := s.task.config.Output.Forward(s.to, partition, s.buffer); err != nil {
		return err
	}
	s.told[partition] = upstream{time: s.envelope.element.Watermark, idle: s.envelope.kind == idleTimeOnly}
	return nil
}

// status is the sender's stream time, and whether others need not wait for it.
func (s *sender) status() upstream {
	// A later stage is never idle: the time of idle sources runs on through it.
	now := upstream{time: s.at.stage.time, idle: s.at.stage.index == 0 && s.task.idleness.idle()}
	if s.at.after != nil {
		now.time = s.at.after.outputTime()
	}
	// The results of windows that are still open here would be late downstream.
	for step := s.at.after; step != nil; step = step.parent {
		now.idle = now.idle && !step.event.pending()
	}
	return now
}

func (s *sender) interval() int64 {
	idleness := &s.task.idleness
	switch {
	case s.at.stage.index > 0 || !idleness.idle():
		return activeBeat
	case idleness.lastActive == state.BeforeTime:
		if idleness.silent.Milliseconds() < quietBeat {
			return idleBeat
		}
	case s.at.stage.time-idleness.lastActive <= s.task.timerHorizon+quietBeat:
		return idleBeat
	}
	return quietBeat
}

func (s *sender) announce(flush bool) {
	now, status := s.task.Now, s.status()
	beat := flush || now-s.lastBeat >= s.interval() || now < s.lastBeat
	for partition, told := range s.told {
		// Idleness is repeated, since a task that restarts downstream forgets it.
		if told.idle == status.idle && (!beat || !status.idle && told.time >= status.time) {
			continue
		}
		s.lastBeat = now
		s.envelope = envelope{kind: timeOnly, element: Element{Watermark: status.time}}
		if status.idle {
			s.envelope.kind, s.envelope.sentAt = idleTimeOnly, now
		}
		if err := s.send(int32(partition)); err != nil {
			s.task.fail(fmt.Errorf("cannot send stream time to %s: %w", s.task.stages[s.to].topic, err))
		}
	}
}

// AttachReceiver makes the repartition topic the input of its stage.
func (c Crossing[T]) AttachReceiver(t *Task, downstream func(Place) Receiver[T]) {
	s := t.stages[c.To]
	s.upstream = slices.Repeat([]upstream{{time: state.BeforeTime}}, int(t.config.Partitions[c.From]))
	for i, restored := range t.restored.Senders[s.topic] {
		if i < len(s.upstream) {
			s.upstream[i].time = restored
		}
	}
	_, s.time = s.slowest()
	next, values, records := downstream(Place{stage: s}), NewSlots[T](t), NewSlots[engine.Record](t)
	// The step at the stage's start may have run further, while senders were idle.
	root := s.roots[0]
	s.time = max(s.time, root.time, root.event.lastTime)
	var v envelope
	site := &Site{"repartition " + s.topic}
	s.read = func(r *engine.Record) (input, error) {
		err := v.parse(r.Value, records.Next())
		if errors.Is(err, errNoEnvelope) {
			t.Refuse(&Element{Record: r, Origin: engine.Origin{Partition: t.config.Partition, Offset: -1}}, Malformed, err)
			return input{sender: -1}, nil
		}
		if err != nil {
			return input{}, fmt.Errorf("offset %d of %s: %w", r.Offset, s.topic, err)
		}
		if int(v.sender) >= len(s.upstream) {
			s.grow(int(v.sender) + 1)
		}
		if v.kind >= sourceValue {
			c.deliver(t, site, &v, values.Next(), next)
		}
		// A sender that was idle before this task started may have a backlog by now.
		return input{time: v.element.Watermark, sender: v.sender, idle: v.kind == idleTimeOnly && v.sentAt >= t.config.Now}, nil
	}
}

// grow makes room for partitions that were added to the source after this task started.
func (s *stage) grow(senders int) {
	s.upstream = append(s.upstream, slices.Repeat([]upstream{{time: state.BeforeTime}}, senders-len(s.upstream))...)
}

var errStepsChanged = errors.New("the steps before the repartition topic changed while this record was in it")

func (c Crossing[T]) deliver(t *Task, site *Site, v *envelope, value *T, next Receiver[T]) {
	decode := c.Decode
	if v.kind == sourceValue {
		decode = c.DecodeSource
	}
	err := errStepsChanged
	if decode != nil {
		err = t.Try(site, &v.element, func() error { return decode(v.value, value) })
	}
	if err != nil {
		t.Refuse(&v.element, Malformed, err)
	} else {
		next(&v.element, *value)
	}
}
