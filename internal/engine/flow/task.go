package flow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/state"
)

const (
	// endOfTime is stream time once the input has ended. Sums of times do not overflow near it.
	endOfTime   = 1 << 62
	maxWarnings = 16
)

// Limits bound the work of one call to a task.
type Limits = engine.Limits

// DefaultLimits suit a transaction of a few megabytes.
var DefaultLimits = Limits{TimersPerCall: 8192, TimerPage: 4096, PassBytes: 8 << 20, PassTime: 250 * time.Millisecond}

// Task implements engine.Task. A topology attaches its steps to it before the first call.
type Task struct {
	plan     *engine.Plan
	config   engine.TaskConfig
	limits   Limits
	restored engine.Snapshot
	// format is that of the envelopes and snapshots that the task writes.
	format  int
	stages  []*stage
	steps   []*step
	senders []*sender
	meters  []*engine.Passage
	// junctions holds the Receiver that follows each place where streams merge.
	junctions map[junction]any
	// timerHorizon is how long after a record the last window that it leads to may close.
	timerHorizon int64

	// Now is the wall clock of the current call.
	Now int64
	// collecting is true during a batch's first pass.
	collecting bool
	actions    []action
	// batchSize is the number of records that the last batch began with.
	batchSize int
	// shared is true while steps are attached whose values a later branch gets too.
	shared   bool
	batchEnd []func()
	refuse   Receiver[*engine.Refusal]
	// probe, if set, is told of keys in place of the stateful steps.
	probe func(step string, key []byte, eventTime int64)

	// running is the site of the user's function that is being called.
	running *Site
	// panicked is set, under Plan.RefusePanics, while the work of a record that panicked is still queued.
	panicked   *engine.Refusal
	panickedOn Element

	pace pace
	// budget is how many more timers the current call may fire, and fired how many it has.
	budget, fired int
	behind        bool
	// unfinished counts the steps that have work to go on with, and draining is that of the last tick.
	unfinished int
	draining   bool
	// wallTarget is the time up to which processing-time timers are being fired. It stands still
	// while the task is behind, so that timers that keep setting timers cannot starve the input.
	wallTarget int64
	err        error

	// newest and toldMissed are as in engine.Snapshot.
	newest     int64
	toldMissed map[string]int64

	duplicates int64
	hotKeys    hotKeys
	warnings   []string
}

// action is work that the first pass queued. It reports whether the element was accepted.
type action struct {
	run   func(index int, seen, watermark int64) bool
	index int
}

// Place is a position in a task: a stage, and the nearest stateful step upstream in it.
type Place struct {
	stage *stage
	after *step
}

type junction struct {
	merge int
	at    Place
}

// Join attaches what follows a merge once for each place. Streams that parted and meet again with
// no stateful step between them then share what follows, as they share their stream time.
func Join[T any](t *Task, merge int, at Place, downstream func() Receiver[T]) Receiver[T] {
	next, attached := t.junctions[junction{merge, at}].(Receiver[T])
	if !attached {
		next = downstream()
		t.junctions[junction{merge, at}] = next
	}
	return next
}

// NewTask returns a task with no steps yet.
func NewTask(plan *engine.Plan, config engine.TaskConfig, limits Limits) (*Task, error) {
	own := len(plan.Stages)
	if len(config.Partitions) > own {
		plan = plan.WithDetours()
	}
	if len(config.Partitions) != len(plan.Stages) || slices.Min(config.Partitions[:own]) < 1 {
		return nil, fmt.Errorf("the topology has %d stages, and was given the partition counts %v", len(plan.Stages), config.Partitions)
	}
	restored, err := engine.ParseSnapshot(config.Snapshot)
	if err != nil {
		return nil, err
	}
	if config.Limits != nil {
		limits = *config.Limits
	}
	t := &Task{plan: plan, config: config, limits: limits, pace: newPace(limits, config.Clock), restored: restored, format: plan.Format(), Now: config.Now}
	t.junctions, t.newest, t.toldMissed = map[junction]any{}, restored.Newest, restored.ToldMissed
	for i, s := range plan.Stages {
		t.stages = append(t.stages, newStage(i, s, &restored))
	}
	for _, s := range plan.Steps {
		t.timerHorizon += s.Horizon.Milliseconds()
	}
	t.refuse = deferred(t, func(e *Element, r *engine.Refusal) bool {
		t.deadLetter(e, r)
		return false
	})
	return t, nil
}

// Runs reports whether the task has a partition of the stage.
func (t *Task) Runs(stage int) bool { return t.config.Partition < t.config.Partitions[stage] }

// Refuse makes a dead letter of an element. The reason applies unless the error has its own.
func (t *Task) Refuse(e *Element, reason string, err error) { t.refuse(e, Because(reason, err)) }

func (t *Task) deadLetter(e *Element, r *engine.Refusal) {
	if t.err != nil || e.Quiet {
		return
	}
	record := e.record()
	if e.original != nil {
		record = &engine.Record{Key: e.original.Key, Value: record.Value, Headers: e.original.Headers, Timestamp: record.Timestamp, Offset: record.Offset}
	}
	t.pace.count(sizeOf(record))
	detail := r.Error()
	if e.lacksSource() {
		detail += engine.TruncatedNote + "the source record to this one of its items"
	}
	t.config.Output.DeadLetter(record, e.Origin, r.Reason, detail)
}

// Warn adds a line for the log to the task's report.
func (t *Task) Warn(line string) {
	if len(t.warnings) < maxWarnings {
		t.warnings = append(t.warnings, line)
	}
}

// deferred wraps work that has an effect, so that the first pass only queues it.
func deferred[T any](t *Task, do func(*Element, T) (accepted bool)) Receiver[T] {
	type item struct {
		element Element
		value   T
	}
	var queue []item
	t.atBatchEnd(func() { queue = emptied(queue) })
	run := func(i int, seen, watermark int64) bool {
		queue[i].element.stamp(seen, watermark)
		return do(&queue[i].element, queue[i].value)
	}
	return func(e *Element, value T) {
		if !t.collecting {
			do(e, value)
			return
		}
		t.pace.count(0)
		t.actions = append(t.actions, action{run, len(queue)})
		added := extend(&queue)
		added.element, added.value = *e, value
	}
}

// stamp gives an element the stream time that the first pass could not know.
func (e *Element) stamp(seen, watermark int64) {
	e.Seen, e.Watermark = max(e.Seen, seen, watermark), watermark
}

func (t *Task) atBatchEnd(free func()) { t.batchEnd = append(t.batchEnd, free) }

func (t *Task) endBatch() {
	t.actions = t.actions[:0]
	for _, free := range t.batchEnd {
		free()
	}
}

// Stop ends a task that cannot run as it is placed.
func (t *Task) Stop(cause string) { t.fail(fmt.Errorf("%w: %s", state.ErrUnusable, cause)) }

// fail keeps the first error that ends the task.
func (t *Task) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// beginCall gives a call to Process or Tick its budget.
func (t *Task) beginCall(now int64) {
	maxBytes := t.limits.PassBytes
	if t.config.BatchBytes != nil {
		maxBytes = min(maxBytes, t.config.BatchBytes())
	}
	t.pace.beginCall(maxBytes)
	t.Now, t.budget, t.fired = now, t.pace.timers, 0
	t.tellMissed()
}

func (t *Task) load() {
	defer t.pace.resume(t.pace.now())
	if err := t.config.State.Load(); err != nil {
		t.fail(err)
	}
}

// Process implements engine.Task.
func (t *Task) Process(stageIndex int, records []engine.Record, now int64) (int, error) {
	if t.err != nil {
		return 0, t.err
	}
	s := t.stages[stageIndex]
	if s.read == nil {
		return 0, fmt.Errorf("partition %d of %s is past that topic's partition count", t.config.Partition, s.topic)
	}
	t.beginCall(now)
	defer t.endBatch()
	// A restored task may have been committed with timers overdue.
	if t.behind = !s.catchUp(); t.behind {
		return 0, t.err
	}
	t.batchSize = min(len(records), t.pace.records)
	if err := t.collect(s, records[:t.batchSize]); err != nil {
		return 0, err
	}
	t.pace.endPass()
	t.load()
	s.peek()
	consumed, caughtUp := t.apply(s)
	t.behind = !s.catchUp() || !caughtUp
	t.pace.endCall(consumed, t.fired)
	if s.isSource && consumed > 0 {
		s.idleness.interrupt(s.time)
	}
	return consumed, t.err
}

// collect is the first pass. It may stop before the last record.
func (t *Task) collect(s *stage, records []engine.Record) error {
	t.collecting = true
	defer func() { t.collecting = false }()
	s.inputs, s.reach = s.inputs[:0], s.time
	for i := range records {
		from := len(t.actions)
		in := extend(&s.inputs)
		switch err := s.read(&records[i], in); {
		case err == nil && t.err == nil:
		case errors.Is(err, errNextBatch):
			s.inputs = s.inputs[:i]
			return nil
		case errors.Is(t.err, engine.ErrUnavailable):
			// This pass has changed nothing, so the task can be given the same records again.
			err, t.err = t.err, nil
			return err
		default:
			return cmp.Or(t.err, err)
		}
		if refusal := t.dropIfPanicked(from); refusal != nil {
			t.refuse(&t.panickedOn, refusal)
		}
		in.actionsEnd, s.reach = len(t.actions), max(s.reach, in.time)
		if t.pace.enough() {
			break
		}
	}
	return nil
}

// apply is the second pass. It stops early if it has done enough, or too many timers fall due.
func (t *Task) apply(s *stage) (consumed int, caughtUp bool) {
	next := 0
	for i := range s.inputs {
		in := &s.inputs[i]
		if !s.isSource && !s.advance(s.upstream.hear(in)) || t.err != nil {
			return i, false
		}
		// A record that was only filtered out moves time too.
		accepted := next == in.actionsEnd
		for ; next < in.actionsEnd; next++ {
			accepted = t.actions[next].run(t.actions[next].index, s.time, s.runsIn.time) || accepted
		}
		if s.isSource && accepted && !s.advance(in.time) {
			return i + 1, false
		}
		if t.unfinished > 0 && !s.catchUp() {
			return i + 1, false
		}
		if t.pace.enough() {
			return i + 1, true
		}
	}
	return len(s.inputs), true
}

// Tick implements engine.Task.
func (t *Task) Tick(tick engine.Tick) error {
	if t.err != nil {
		return t.err
	}
	t.beginCall(tick.Now)
	defer t.endBatch()
	if t.draining = tick.Draining; !t.behind {
		t.wallTarget = tick.Now
	}
	for _, s := range t.stages {
		if s.isSource && s.read != nil {
			s.runOn(&tick)
		}
	}
	t.behind = !t.catchUpStages()
	for _, s := range t.steps {
		target := t.wallTarget
		if s.FlushesAtEnd && (tick.End || tick.Draining) {
			target = noTimer - 1
		}
		t.behind = t.behind || !s.fireWallTimers(target)
	}
	t.behind = !t.catchUpStages() || t.behind
	for _, s := range t.senders {
		s.announce(tick.Flush)
	}
	for _, s := range t.stages {
		if s.upstream != nil {
			s.upstream.passOn(t, s.index, tick.Flush)
		}
	}
	t.pace.endCall(0, t.fired)
	return t.err
}

func (t *Task) catchUpStages() bool {
	done := true
	for _, s := range t.stages {
		done = catchUp(s.roots, s.time) && done
	}
	return done
}

// Behind implements engine.Task.
func (t *Task) Behind() bool { return t.behind }

// Horizon implements engine.Task.
func (t *Task) Horizon() int64 {
	least := int64(noTimer)
	for _, s := range t.steps {
		if !s.Timeless {
			least = min(least, s.storedTime(), s.heard)
		}
	}
	if least == noTimer {
		return t.restored.Horizon
	}
	return max(least, t.restored.Horizon)
}
