package flow

import (
	"cmp"
	"encoding/json"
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
type Limits struct {
	// TimersPerCall is how many timers a call fires before the task reports that it is behind.
	TimersPerCall int
	// TimerPage is how many timers are read at once. A step keeps up to twice as many in memory.
	TimerPage int
	// PassBytes and PassTime are how much a pass over a batch may queue or write, and how long it may
	// work, before the batch ends early.
	PassBytes int
	PassTime  time.Duration
}

// DefaultLimits suit a transaction of a few megabytes.
var DefaultLimits = Limits{TimersPerCall: 8192, TimerPage: 4096, PassBytes: 8 << 20, PassTime: 250 * time.Millisecond}

// Task implements engine.Task. A topology attaches its steps to it before the first call.
type Task struct {
	plan     *engine.Plan
	config   engine.TaskConfig
	limits   Limits
	restored engine.Snapshot
	stages   []*stage
	steps    []*step
	senders  []*sender
	// timerHorizon is how long after a record the last window that it leads to may close.
	timerHorizon int64

	// Now is the wall clock of the current call.
	Now int64
	// collecting is true during a batch's first pass.
	collecting bool
	actions    []action
	batchEnd   []func()
	refuse     Receiver[*engine.Refusal]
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
	// wallTarget is the time up to which processing-time timers are being fired. It stands still
	// while the task is behind, so that timers that keep setting timers cannot starve the input.
	wallTarget int64
	idleness   idleness
	err        error

	duplicates int64
	hotKeys    hotKeys
	warnings   []string
}

// action is work that the first pass queued. It reports whether the element was accepted.
type action struct {
	run   func(index int, streamTime int64) bool
	index int
}

// Place is a position in a task: a stage, and the nearest stateful step upstream in it.
type Place struct {
	stage *stage
	after *step
}

// NewTask returns a task with no steps yet.
func NewTask(plan *engine.Plan, config engine.TaskConfig, limits Limits) (*Task, error) {
	if len(config.Partitions) != len(plan.Stages) || slices.Min(config.Partitions) < 1 {
		return nil, fmt.Errorf("the topology has %d stages, and was given the partition counts %v", len(plan.Stages), config.Partitions)
	}
	restored, err := engine.ParseSnapshot(config.Snapshot)
	if err != nil {
		return nil, err
	}
	t := &Task{plan: plan, config: config, limits: limits, pace: newPace(limits, config.Clock), restored: restored, Now: config.Now}
	for _, s := range plan.Stages {
		t.stages = append(t.stages, &stage{index: len(t.stages), topic: s.Topic, time: state.BeforeTime})
	}
	for _, s := range plan.Steps {
		t.timerHorizon += s.Horizon.Milliseconds()
	}
	t.stages[0].time = restored.StreamTime
	t.idleness = idleness{after: plan.IdleAfter, from: restored.StreamTime, lastActive: restored.StreamTime}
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
	if t.err != nil {
		return
	}
	record := e.record()
	if e.original != nil {
		record = &engine.Record{Key: e.original.Key, Value: record.Value, Headers: record.Headers, Timestamp: record.Timestamp, Offset: record.Offset}
	}
	t.pace.count(sizeOf(record))
	t.config.Output.DeadLetter(record, e.Origin, r.Reason, r.Error())
}

// warn adds a line for the log to the task's report.
func (t *Task) warn(line string) {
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
	run := func(i int, streamTime int64) bool {
		queue[i].element.stamp(streamTime)
		return do(&queue[i].element, queue[i].value)
	}
	return func(e *Element, value T) {
		if !t.collecting {
			do(e, value)
			return
		}
		t.pace.count(0)
		t.actions = append(t.actions, action{run, len(queue)})
		queue = append(queue, item{*e, value})
	}
}

// stamp gives an element the stream time that the first pass could not know.
func (e *Element) stamp(streamTime int64) {
	e.Seen, e.Watermark = max(e.Seen, streamTime), streamTime
}

func (t *Task) atBatchEnd(free func()) { t.batchEnd = append(t.batchEnd, free) }

func (t *Task) endBatch() {
	t.actions = t.actions[:0]
	for _, free := range t.batchEnd {
		free()
	}
}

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
	if t.behind = !catchUp(s.roots, s.time); t.behind {
		return 0, t.err
	}
	if err := t.collect(s, records[:min(len(records), t.pace.records)]); err != nil {
		return 0, err
	}
	t.pace.endPass()
	t.load()
	consumed, caughtUp := t.apply(s)
	t.behind = !catchUp(s.roots, s.time) || !caughtUp
	t.pace.endCall(consumed, t.fired)
	if stageIndex == 0 && consumed > 0 {
		t.idleness.interrupt(s.time)
	}
	return consumed, t.err
}

// collect is the first pass. It may stop before the last record.
func (t *Task) collect(s *stage, records []engine.Record) error {
	t.collecting = true
	defer func() { t.collecting = false }()
	s.inputs = s.inputs[:0]
	for i := range records {
		from := len(t.actions)
		in, err := s.read(&records[i])
		if errors.Is(t.err, engine.ErrUnavailable) {
			// This pass has changed nothing, so the task can be given the same records again.
			err, t.err = t.err, nil
		}
		if err = cmp.Or(t.err, err); err != nil {
			return err
		}
		if refusal := t.dropIfPanicked(from); refusal != nil {
			t.refuse(&t.panickedOn, refusal)
		}
		in.actionsEnd = len(t.actions)
		if s.inputs = append(s.inputs, in); t.pace.enough() {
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
		if s.index > 0 && !s.advance(s.hear(in)) || t.err != nil {
			return i, false
		}
		// A record that was only filtered out moves time too.
		accepted := next == in.actionsEnd
		for ; next < in.actionsEnd; next++ {
			accepted = t.actions[next].run(t.actions[next].index, s.time) || accepted
		}
		if s.index == 0 && accepted && !s.advance(in.time) {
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
	if !t.behind {
		t.wallTarget = tick.Now
	}
	source := t.stages[0]
	source.time = t.idleness.runOn(source.time, tick.Silent)
	if tick.End {
		source.time = endOfTime
	}
	t.behind = !t.catchUpStages()
	for _, s := range t.steps {
		t.behind = t.behind || !s.fireWallTimers(t.wallTarget)
	}
	t.behind = !t.catchUpStages() || t.behind
	for _, s := range t.senders {
		s.announce(tick.Flush)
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
	if len(t.steps) == 0 {
		return t.restored.Horizon
	}
	least := t.steps[0].time
	for _, s := range t.steps[1:] {
		least = min(least, s.time)
	}
	return least
}

// Snapshot implements engine.Task.
func (t *Task) Snapshot() (json.RawMessage, error) {
	snapshot := engine.Snapshot{
		Format:     engine.SnapshotFormat,
		StreamTime: t.stages[0].time,
		Horizon:    t.Horizon(),
		Steps:      map[string]engine.StepSnapshot{},
		Senders:    map[string][]int64{},
	}
	for _, s := range t.steps {
		snapshot.Steps[s.name] = s.snapshot()
	}
	for _, s := range t.stages {
		for _, u := range s.upstream {
			snapshot.Senders[s.topic] = append(snapshot.Senders[s.topic], u.time)
		}
	}
	return json.Marshal(snapshot)
}

// Report implements engine.Task.
func (t *Task) Report() engine.Report {
	report := engine.Report{
		StreamTime:  t.stages[0].time,
		Duplicates:  t.duplicates,
		HotKeyShare: t.hotKeys.share(),
		Warnings:    t.warnings,
	}
	t.duplicates, t.warnings = 0, nil
	for _, s := range t.steps {
		if s.event.pending() {
			wait := engine.Wait{Step: s.name, Partition: t.config.Partition, Time: s.stage.time}
			if s.stage.index > 0 {
				wait.Partition, wait.Time = s.stage.slowest()
			}
			report.Waiting = append(report.Waiting, wait)
		}
	}
	return report
}
