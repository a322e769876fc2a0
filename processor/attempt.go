package processor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/overlay"
	"github.com/semel/semel/internal/runtime/resume"
	"github.com/semel/semel/txn"
)

const (
	// batchRecords is the most records for one call to the topology, and so for one store read.
	batchRecords = 4096
	// localBatchRecords replaces it on the embedded store, where a read is cheap and it pays more to
	// keep a batch in the processor's cache. All tasks together keep room for about localRecords.
	localBatchRecords, localRecords, leastBatchRecords = 512, 8192, 16
	// Small batches are handed to the committer together, after so many records or so long.
	sealEvery, sealAfter = 2048, 10 * time.Millisecond
	embeddedStore        = "pebble"

	tickEvery = 250 * time.Millisecond
	// quietTickEvery replaces it while the engine has nothing to do, so that idle partitions cost little.
	quietTickEvery = 2 * time.Second
)

// attempt is a task's work from one restore until a commit fails or the task ends. It owns all that is
// not yet committed, so dropping it is how an aborted transaction is forgotten.
type attempt struct {
	instance  *Processor
	task      *task
	partition int32
	topics    *txn.Topics
	changelog txn.Changelog
	state     *overlay.Partition
	// adopted is the stored marker, brought up to date with the plan.
	adopted txn.Marker

	// alive ends when nothing more of the attempt may be committed, and reading when it takes no more
	// input.
	alive, reading context.Context
	abort          context.CancelCauseFunc

	outbox outbox
	// seat is that of the delivery at hand.
	seat    seat
	ledger  ledger
	follows []*sinkFollower
	// trimmed is, for each stage, the offset below which its topic has been deleted.
	trimmed []atomic.Int64
	// callBegan is when the current call to the engine began, or nil.
	callBegan atomic.Pointer[time.Time]
	// committedAt is when its last commit ended, or nil.
	committedAt atomic.Pointer[time.Time]
	// awaiting names the step that waits for a server, if one does.
	awaiting atomic.Pointer[string]

	// The task's goroutine alone uses the rest.
	engine   engine.Task
	access   *overlay.Access
	output   *output
	progress progress
	// These are by stage.
	silences          []silence
	atUntil, backlogs []bool
	renewal           renewal
	stalls            stalls
	// quiet is the engine's last Report.Quiet.
	quiet bool
}

func (t *task) newAttempt(topics *txn.Topics, log txn.Changelog, state *overlay.Partition, marker txn.Marker, known int64) (*attempt, error) {
	a := &attempt{instance: t.instance, task: t, partition: t.partition, topics: topics, changelog: log, state: state, adopted: marker, trimmed: make([]atomic.Int64, len(topics.Stages))}
	a.alive, a.abort = context.WithCancelCause(t.lease)
	var stopReading context.CancelCauseFunc
	a.reading, stopReading = context.WithCancelCause(t.working)
	context.AfterFunc(a.alive, func() { stopReading(context.Cause(a.alive)) })

	a.ledger, a.silences = ledger{marker: marker, known: known}, make([]silence, len(topics.Stages))
	a.atUntil, a.backlogs = make([]bool, len(topics.Stages)), make([]bool, len(topics.Stages))
	a.access = state.Access(a.reading, func() func() { return t.waiting(state.Obstacles) })
	a.output = newOutput(topics, t.partition)
	a.progress = progress{mark: state.Seal(), snapshot: marker.Engine, horizon: marker.Horizon, behind: marker.Behind}
	var partitions []int32
	for _, topic := range topics.Stages {
		in, _ := marker.Input(topic.Name)
		partitions, a.progress.offsets = append(partitions, topic.Partitions), append(a.progress.offsets, in.Offset)
	}
	homes, err := resume.HomesOf(&marker, t.instance.plan, topics, t.partition)
	if err != nil {
		a.abort(err)
		return nil, err
	}
	for _, sink := range t.instance.sinks {
		a.follows = append(a.follows, newSinkFollower(a, sink, marker.Refused[sink.Name()]))
	}
	a.engine, err = t.instance.plan.NewTask(engine.TaskConfig{
		Partition: t.partition, Partitions: partitions, State: a.access, Output: a.output,
		Snapshot: marker.Engine, Now: time.Now().UnixMilli(),
		Fits: marker.Fits(t.instance.plan), Missed: marker.Missed, Replay: marker.Replay, Homes: homes,
		Retention: t.instance.cfg.Retention, Clock: time.Now, BatchBytes: a.batchBytes, Await: a.awaitServer,
	})
	if err != nil {
		a.abort(err)
		return nil, err
	}
	return a, nil
}

// run returns what ended the attempt.
func (a *attempt) run() error {
	var helpers sync.WaitGroup
	help := func(run func() error) {
		helpers.Go(func() {
			if err := run(); err != nil {
				a.abort(err)
			}
		})
	}
	deliveries := make(chan delivery)
	for stage, topic := range a.topics.Stages {
		if a.partition < topic.Partitions {
			f := &feed{instance: a.instance, attempt: a, stage: stage, next: a.progress.offsets[stage], deliveries: deliveries}
			help(f.run)
		}
	}
	help(func() error { return a.state.Run(a.alive) })
	for _, f := range a.follows {
		help(f.run)
	}
	a.outbox.open(a.progress)
	a.task.update(func() { a.task.levels.attempt, a.task.levels.restoreRemaining = a, 0 })

	err := a.process(deliveries)
	if errors.Is(context.Cause(a.task.working), errStopped) {
		a.windDown()
	}
	a.abort(err)
	helpers.Wait()
	a.task.update(func() {
		a.task.levels.attempt = nil
		for stage := range a.task.levels.inputs {
			a.task.levels.inputs[stage].fault = nil
		}
	})
	return context.Cause(a.alive)
}

func (a *attempt) process(deliveries <-chan delivery) error {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for _, prepare := range []func() error{a.logDropped, a.revive, a.lengthen} {
		if err := prepare(); err != nil {
			return err
		}
	}
	// The first marker shows at once whether this instance may commit, and fences the one before.
	err := a.tick(true)
	for slowed := false; err == nil; {
		select {
		case d := <-deliveries:
			if slowed && d.fetched != nil && len(d.fetched.Records) > 0 {
				ticker.Reset(tickEvery)
				slowed = false
			}
			err = a.consumeInTurn(d, ticker.C)
		case <-ticker.C:
			err = a.housekeep()
			if slowed = a.quiet && a.renewal.next == a.renewal.end; slowed {
				ticker.Reset(wait.OnTheSecond(quietTickEvery))
			} else {
				ticker.Reset(tickEvery)
			}
		case <-a.reading.Done():
			err = context.Cause(a.reading)
		}
	}
	return err
}

func (a *attempt) windDown() {
	a.outbox.hurry()
	a.instance.sealed.Ring()
	if a.outbox.awaitCommitted(a.alive) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(a.alive, drainLimit)
	defer cancel()
	_ = a.state.Drain(ctx, true)
	_ = a.instance.changed.Until(ctx, func() bool { return a.sinksCaughtUp(true) })
}

func (a *attempt) consume(d delivery, ticks <-chan time.Time) error {
	a.silences[d.stage].hear(d)
	a.backlogs[d.stage] = d.backlog
	if d.fetched == nil {
		return nil
	}
	defer d.fetched.Release()
	a.progress.backlog = a.progress.backlog || d.backlog
	most := batchRecords
	if serving, _ := a.instance.stores.Serving(); serving == embeddedStore {
		most = min(localBatchRecords, max(a.instance.perTask(localRecords), leastBatchRecords))
	}
	for records := d.fetched.Records; len(records) > 0; {
		consumed, err := a.processBatches(d.stage, records[:min(len(records), max(most, sealEvery))], most)
		if err != nil {
			return err
		}
		if a.instance.plan.Stages[d.stage].Kind == engine.Source {
			a.output.counts.In += int64(consumed)
			countUnder(&a.output.counts.Read, a.topics.Stages[d.stage].Name, int64(consumed))
		}
		if records = records[consumed:]; len(records) == 0 {
			break
		}
		a.progress.offsets[d.stage] = records[0].Offset
		// A slow step can take long over one fetch, and timers must not wait for it.
		select {
		case <-ticks:
			err = a.housekeep()
		default:
			err = a.settle(false)
		}
		if err != nil {
			return err
		}
	}
	a.progress.backlog = slices.Contains(a.backlogs, true)
	if a.progress.offsets[d.stage] == d.fetched.Next && !d.atUntil {
		return nil
	}
	a.progress.offsets[d.stage], a.atUntil[d.stage] = d.fetched.Next, d.atUntil
	return a.settle(false)
}

func (a *attempt) housekeep() error {
	marker, _ := a.state.Marker()
	if err := a.renew(marker); err != nil {
		return err
	}
	serving, _ := a.instance.stores.Serving()
	if err := a.tick(a.needsRefresh(marker) || serving != marker.Serving); err != nil {
		return err
	}
	a.stalls.report(a)
	return nil
}

func (a *attempt) tick(force bool) error {
	if err := a.fireTimers(); err != nil {
		return err
	}
	return a.settle(force)
}

func (a *attempt) fireTimers() error {
	tick := engine.Tick{Now: time.Now().UnixMilli(), Flush: a.instance.cfg.finite(), Draining: a.instance.ends.Load() != nil}
	for stage, offset := range a.progress.offsets {
		if !tick.Draining {
			tick.Silent = append(tick.Silent, a.silences[stage].length())
		}
		if tick.Flush {
			tick.AtEnd = append(tick.AtEnd, a.atUntil[stage] || offset >= a.instance.endsOf(stage).of(a.partition))
		}
	}
	defer a.timeCall()()
	return a.engine.Tick(tick)
}

// settle follows each batch and tick. It hands the work so far to the committer, waits if memory is
// short, and fires overdue timers until there are none. Force asks for a commit even with no work.
func (a *attempt) settle(force bool) error {
	// UntilEnd takes a stage as done when its marker is at the end, so its stream time and its
	// running totals must have been sent on by then.
	if plan := a.instance.plan; a.instance.cfg.finite() && (len(plan.StagesOf(engine.Repartition)) > 0 || a.hasDetour() || plan.Format() >= engine.TablesFormat) {
		if err := a.fireTimers(); err != nil {
			return err
		}
	}
	for {
		if err := a.seal(force); err != nil {
			return err
		}
		if err := a.awaitRoom(); err != nil || !a.engine.Behind() {
			return err
		}
		if err := a.fireTimers(); err != nil {
			return err
		}
	}
}

func (a *attempt) seal(force bool) (err error) {
	// Announced keys are read before memory is trimmed, which may drop what was written to them since.
	if err := a.access.Load(); err != nil {
		return err
	}
	if err := a.checkRenewedInTime(); err != nil {
		return err
	}
	if a.progress.snapshot, err = a.engine.Snapshot(); err != nil {
		return err
	}
	report := a.engine.Report()
	a.output.counts.Duplicates += report.Duplicates
	for _, step := range report.Steps {
		a.output.counts.addStep(step.Step, StepCounts{Matches: step.Matches, Misses: step.Misses})
	}
	for _, passed := range report.Passed {
		countUnder(&a.output.counts.Passed, passed.Meter, passed.Values)
	}
	a.observe(report)
	a.progress.mark, a.progress.horizon, a.progress.behind = a.state.Seal(), a.engine.Horizon(), a.engine.Behind()
	if a.outbox.add(a.progress, a.output.take(), force) {
		a.instance.sealed.Ring()
	}
	return nil
}

func (a *attempt) awaitRoom() error {
	limit := a.share()
	if a.state.Trim() && a.outbox.memory() < limit {
		return context.Cause(a.reading)
	}
	defer a.task.waiting(a.obstacles)()
	a.outbox.hurry()
	a.instance.sealed.Ring()
	if err := a.outbox.changed.Until(a.reading, func() bool { return a.outbox.memory() < limit }); err != nil {
		return err
	}
	return a.state.MakeRoom(a.reading)
}

func (a *attempt) obstacles() string {
	if err := a.instance.commitFault.Load(); err != nil {
		return "cannot commit: " + (*err).Error()
	}
	return a.state.Obstacles()
}
