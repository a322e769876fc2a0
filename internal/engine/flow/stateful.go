package flow

import (
	"encoding/json"
	"fmt"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

// Operator is the logic of a stateful step, for one task.
type Operator[In any] interface {
	// Prepare checks a value without state, and announces the keys that Process will read.
	Prepare(In) error
	Process(In) error
	// PrepareTimer announces the keys that OnTimer will read.
	PrepareTimer(Timer)
	OnTimer(Timer) error
}

// Call is a Scope that can emit.
type Call[Out any] struct {
	Scope
	outputs []output[Out]
	// KeepWrites, set during a call, stores its writes even if what it emits is refused.
	KeepWrites bool
}

type output[Out any] struct {
	value Out
	time  int64
	// own says that the value stands for no single source record.
	own bool
	// early says that a later value will replace it.
	early bool
}

// reset forgets all that the call did. It also mends what a panic left half done.
func (c *Call[Out]) reset() {
	c.preparing, c.Admitting, c.KeepWrites, c.refusal = false, false, false, nil
	c.writes, c.written, c.outputs = c.writes[:0], c.written[:0], c.outputs[:0]
}

// Emit passes a value on in place of the current record.
func (c *Call[Out]) Emit(value Out) {
	c.outputs = append(c.outputs, output[Out]{value: value, time: c.Element.Time, own: c.inTimer})
}

// EmitResult passes on a value that stands for the current key as a whole. An early one is to be replaced.
func (c *Call[Out]) EmitResult(value Out, eventTime int64, early bool) {
	c.outputs = append(c.outputs, output[Out]{value, eventTime, true, early})
}

// Stateful defines a stateful step.
type Stateful[In, Out any] struct {
	Name string
	// AppendKey adds a value's record key to dst.
	AppendKey   func(dst []byte, e *Element, now int64, value In) ([]byte, error)
	NewOperator func(*Call[Out]) Operator[In]
	HasTimers   bool
	// SkipsEarly leaves out the early results of a window upstream.
	SkipsEarly bool
	// Hold is how far the step's results may lie behind its stream time.
	Hold int64
	// Share is the part of all keys that the step takes. It only checks the records of the others.
	Share float64
}

type queued[In any] struct {
	element         Element
	value           In
	key, name, memo []byte
	refusal         error
	sampledOut      bool
}

type runner[In, Out any] struct {
	Stateful[In, Out]
	site     Site
	call     Call[Out]
	operator Operator[In]
	next     Receiver[Out]
	queue    []queued[In]
	// keys and memos hold the bytes of the queue's items.
	keys, memos     []byte
	timerName       []byte
	inTimer, output Element
}

func (d Stateful[In, Out]) newRunner(t *Task) *runner[In, Out] {
	r := &runner[In, Out]{Stateful: d, site: Site{fmt.Sprintf("step %q", d.Name)}}
	r.call.task = t
	err := t.Try(&r.site, &Element{Origin: r.noOrigin()}, func() error {
		r.operator = d.NewOperator(&r.call)
		return nil
	})
	if err != nil {
		t.fail(fmt.Errorf("%w: %w", engine.ErrProgram, err))
	}
	return r
}

// Attach adds the step to a task. Downstream attaches what follows it.
func (d Stateful[In, Out]) Attach(t *Task, at Place, downstream func(Place) Receiver[Out]) Receiver[In] {
	r := d.newRunner(t)
	if t.probe != nil {
		return r.probe
	}
	s := newStep(t, at, d.Name, d.Hold, d.HasTimers)
	s.drain, s.prepareTimer, s.onTimer = func() {}, r.prepareTimer, r.onTimer
	r.call.step = s
	r.next = downstream(Place{stage: at.stage, after: s})
	t.atBatchEnd(r.clear)
	if at.after != nil {
		s.drain = r.drain
		if t.plan.RefusePanics {
			// The step before must be able to take its output back: see emitUnlessPanic.
			return queueing(t, deferred(t, func(e *Element, value In) bool {
				r.enqueue(e, value)
				return true
			}))
		}
		return queueing(t, r.enqueue)
	}
	run := func(i int, streamTime int64) bool {
		r.queue[i].element.stamp(streamTime)
		t.hotKeys.observe(r.queue[i].name)
		return r.run(&r.queue[i])
	}
	return queueing(t, func(e *Element, value In) {
		t.actions = append(t.actions, action{run, len(r.queue)})
		r.enqueue(e, value)
	})
}

// noOrigin is the origin of what no single source record gave.
func (r *runner[In, Out]) noOrigin() engine.Origin {
	return engine.Origin{Partition: r.call.task.config.Partition, Offset: -1}
}

func (r *runner[In, Out]) clear() {
	r.queue, r.keys, r.memos = emptied(r.queue), r.keys[:0], r.memos[:0]
}

// identify computes the key of an item.
func (r *runner[In, Out]) identify(q *queued[In]) error {
	from := len(r.keys)
	keys, err := r.AppendKey(append(r.keys, r.Name...), &q.element, r.call.task.Now, q.value)
	if err != nil {
		return Because(MissingKey, err)
	}
	q.name, q.key = keys[from:], keys[from+len(r.Name):]
	if statekey.MayShorten(q.key) {
		from = len(keys)
		keys = statekey.AppendName(keys, r.Name, q.key)
		q.name = keys[from:]
	}
	r.keys = keys
	q.sampledOut = r.Share < 1 && !statekey.Sampled(q.key, r.Share)
	return nil
}

func (r *runner[In, Out]) enqueue(e *Element, value In) {
	q := extend(&r.queue)
	q.element, q.value = *e, value
	r.call.task.pace.count(0)
	if !e.Tombstone && !r.skips(e) {
		r.admit(q, r.call.step.time, false)
	}
}

func (r *runner[In, Out]) skips(e *Element) bool { return r.SkipsEarly && e.IsEarly() }

// admit finds an item's key and prepares it, or else sets its refusal.
func (r *runner[In, Out]) admit(q *queued[In], streamTime int64, admitting bool) {
	q.refusal = r.call.task.Try(&r.site, &q.element, func() error {
		if err := r.identify(q); err != nil || q.sampledOut && !admitting {
			return err
		}
		return r.prepare(q, streamTime, admitting)
	})
	r.call.reset()
}

func (r *runner[In, Out]) prepare(q *queued[In], streamTime int64, admitting bool) error {
	c := &r.call
	c.Element, c.Key, c.Name, c.Memo, c.time = &q.element, q.key, q.name, r.memos, streamTime
	c.preparing, c.Admitting = true, admitting
	err := r.operator.Prepare(q.value)
	q.memo, r.memos = c.Memo[len(r.memos):], c.Memo
	return err
}

func (r *runner[In, Out]) drain() {
	if len(r.queue) == 0 {
		return
	}
	r.call.task.load()
	for i := range r.queue {
		r.call.step.advance(r.queue[i].element.Watermark, false)
		r.run(&r.queue[i])
	}
	r.clear()
}

func (r *runner[In, Out]) run(q *queued[In]) (accepted bool) {
	c, err := &r.call, q.refusal
	switch {
	case err != nil || r.skips(&q.element):
	case q.element.Tombstone:
		c.outputs = append(c.outputs, output[Out]{time: q.element.Time})
	case q.sampledOut:
		err = c.task.Try(&r.site, &q.element, func() error { return r.prepare(q, c.step.time, true) })
		c.reset()
	default:
		c.Element, c.Key, c.Name, c.Memo, c.time = &q.element, q.key, q.name, q.memo, c.step.time
		err = c.task.Try(&r.site, &q.element, func() error {
			c.reset()
			return c.outcome(r.operator.Process(q.value))
		})
	}
	return r.finish(&q.element, err)
}

// finish applies the effects of a call, or makes a dead letter in their place.
func (r *runner[In, Out]) finish(e *Element, err error) bool {
	c := &r.call
	switch {
	case err != nil || c.task.err != nil:
	case c.task.plan.RefusePanics:
		err = r.emitUnlessPanic(e)
	default:
		c.store()
		r.emit(e)
	}
	if err != nil {
		if c.inTimer {
			e.Record = &engine.Record{Key: KafkaKey(c.Key)}
		}
		c.task.deadLetter(e, Because(Expression, err))
	}
	c.reset()
	return err == nil
}

// emitUnlessPanic first runs the stateless steps and encoders that follow the step, and only queues
// their effects. If one panics, the call is undone too, so a replay of the dead letter is no duplicate.
func (r *runner[In, Out]) emitUnlessPanic(e *Element) error {
	t := r.call.task
	from := len(t.actions)
	t.collecting = true
	r.emit(e)
	t.collecting = false
	if refusal := t.dropIfPanicked(from); refusal != nil {
		if r.call.KeepWrites {
			r.call.store()
		}
		return refusal
	}
	r.call.store()
	for _, a := range t.actions[from:] {
		a.run(a.index, r.call.step.outputTime())
	}
	t.actions = t.actions[:from]
	return nil
}

func (r *runner[In, Out]) emit(e *Element) {
	c := &r.call
	for i := range c.outputs {
		out, next := &c.outputs[i], &r.output
		*next = *e
		next.Time, next.Watermark = out.time, c.step.outputTime()
		next.Seen = max(heldBack(e.Seen, r.Hold), next.Watermark)
		if out.own {
			next.Record, next.made, next.original = &engine.Record{Key: KafkaKey(c.Key)}, renderer(out.value), nil
			if next.Origin = r.noOrigin(); out.early {
				next.Record.Timestamp = earlyResult
			}
		}
		r.next(next, out.value)
	}
}

// KafkaKey is the text of a key with one part, and a JSON array of the parts of any other.
func KafkaKey(key []byte) []byte {
	parts := statekey.Split(key)
	if len(parts) == 1 {
		return []byte(parts[0])
	}
	return renderer(parts)()
}

func renderer[T any](value T) func() []byte {
	return func() (text []byte) {
		defer func() {
			if value := recover(); value != nil {
				text = fmt.Appendf(nil, "the value's MarshalJSON panicked: %v", value)
			}
		}()
		text, err := json.Marshal(value)
		if err != nil {
			return []byte(err.Error())
		}
		return text
	}
}

func (r *runner[In, Out]) enterTimer(timer *storedTimer) {
	c := &r.call
	r.timerName = statekey.AppendName(r.timerName[:0], r.Name, timer.recordKey)
	r.inTimer = Element{Origin: r.noOrigin(), Time: timer.At, Seen: c.step.time}
	c.Element, c.Key, c.Name, c.Memo, c.time = &r.inTimer, timer.recordKey, r.timerName, nil, c.step.time
	switch {
	case timer.Clock == EventTime:
		c.time = timer.At
	case c.time != state.BeforeTime:
		r.inTimer.Time = c.time
	}
}

func (r *runner[In, Out]) prepareTimer(timer *storedTimer) {
	r.enterTimer(timer)
	r.call.preparing = true
	r.operator.PrepareTimer(timer.Timer)
	r.call.preparing = false
}

func (r *runner[In, Out]) onTimer(timer *storedTimer) {
	r.enterTimer(timer)
	r.call.inTimer = true
	r.finish(&r.inTimer, r.call.task.Try(&r.site, &r.inTimer, func() error {
		r.call.reset()
		return r.call.outcome(r.operator.OnTimer(timer.Timer))
	}))
	r.call.inTimer = false
}
