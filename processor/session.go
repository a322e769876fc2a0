package processor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/overlay"
	"github.com/semel/semel/txn"
)

const (
	// batchRecords is the most records for one call to the topology, and so for one store read.
	batchRecords = 4096
	tickEvery    = 250 * time.Millisecond
	// quietTickEvery replaces it while the engine has nothing to do, so that idle partitions cost little.
	quietTickEvery = 2 * time.Second
)

// session is a task from one restore until a commit fails or the task ends. All that it holds in
// memory goes with it.
type session struct {
	*task
	topics    *txn.Topics
	changelog txn.Changelog
	state     *overlay.Partition

	// alive ends when nothing more of the session may be committed, and reading when it takes no more
	// input.
	alive, reading context.Context
	abort          context.CancelCauseFunc

	outbox  outbox
	ledger  ledger
	follows []*sinkFollower
	// trimmed is, for each stage, the offset below which its topic has been deleted.
	trimmed []atomic.Int64
	// callBegan is when the current call to the engine began, or nil.
	callBegan atomic.Pointer[time.Time]

	// The task's goroutine alone uses the rest.
	engine   engine.Task
	access   *overlay.Access
	output   *output
	progress progress
	// silences is by stage.
	silences []silence
	renewal  renewal
	stalls   stalls
	// quiet is the engine's last Report.Quiet.
	quiet bool
}

func (t *task) newSession(topics *txn.Topics, log txn.Changelog, state *overlay.Partition, marker txn.Marker, known int64) (*session, error) {
	s := &session{task: t, topics: topics, changelog: log, state: state, trimmed: make([]atomic.Int64, len(topics.Stages))}
	s.alive, s.abort = context.WithCancelCause(t.lease)
	var stopReading context.CancelCauseFunc
	s.reading, stopReading = context.WithCancelCause(t.working)
	context.AfterFunc(s.alive, func() { stopReading(context.Cause(s.alive)) })

	s.ledger, s.silences = ledger{marker: marker, known: known}, make([]silence, len(topics.Stages))
	s.access = state.Access(s.reading, func() func() { return t.waiting(state.Obstacles) })
	s.output = newOutput(topics, t.partition)
	s.progress = progress{mark: state.Seal(), snapshot: marker.Engine, horizon: marker.Horizon, behind: marker.Behind}
	var partitions []int32
	for stage, topic := range topics.Stages {
		partitions = append(partitions, topic.Partitions)
		s.progress.offsets = append(s.progress.offsets, marker.Inputs[stage].Offset)
	}
	for _, sink := range t.sinks {
		s.follows = append(s.follows, newSinkFollower(s, sink, marker.Refused[sink.Name()]))
	}
	var err error
	s.engine, err = t.plan.NewTask(engine.TaskConfig{
		Partition: t.partition, Partitions: partitions, State: s.access, Output: s.output,
		Snapshot: marker.Engine, Now: time.Now().UnixMilli(),
		Retention: t.cfg.Retention, Clock: time.Now, BatchBytes: s.batchBytes, Await: s.awaitServer,
	})
	if err != nil {
		s.abort(err)
		return nil, err
	}
	return s, nil
}

// run returns what ended the session.
func (s *session) run() error {
	var helpers sync.WaitGroup
	help := func(run func() error) {
		helpers.Go(func() {
			if err := run(); err != nil {
				s.abort(err)
			}
		})
	}
	deliveries := make(chan delivery)
	for stage, topic := range s.topics.Stages {
		if s.partition < topic.Partitions {
			f := &feed{session: s, stage: stage, next: s.progress.offsets[stage], deliveries: deliveries}
			help(f.run)
		}
	}
	help(func() error { return s.state.Run(s.alive) })
	for _, f := range s.follows {
		help(f.run)
	}
	s.outbox.open(s.progress)
	s.update(func() { s.levels.session, s.levels.restoreRemaining = s, 0 })

	err := s.process(deliveries)
	if errors.Is(context.Cause(s.working), errStopped) {
		s.windDown()
	}
	s.abort(err)
	helpers.Wait()
	s.update(func() {
		s.levels.session = nil
		for stage := range s.levels.inputs {
			s.levels.inputs[stage].fault = nil
		}
	})
	return context.Cause(s.alive)
}

func (s *session) process(deliveries <-chan delivery) error {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	if err := s.revive(); err != nil {
		return err
	}
	// The first marker shows at once whether this instance may commit, and fences the one before.
	err := s.tick(true)
	for slowed := false; err == nil; {
		select {
		case d := <-deliveries:
			if slowed && d.fetched != nil && len(d.fetched.Records) > 0 {
				ticker.Reset(tickEvery)
				slowed = false
			}
			err = s.consume(d, ticker.C)
		case <-ticker.C:
			err = s.housekeep()
			if slowed = s.quiet && s.renewal.next == s.renewal.end; slowed {
				ticker.Reset(quietTickEvery)
			} else {
				ticker.Reset(tickEvery)
			}
		case <-s.reading.Done():
			err = context.Cause(s.reading)
		}
	}
	return err
}

func (s *session) windDown() {
	s.outbox.hurry()
	s.sealed.Ring()
	if s.outbox.awaitCommitted(s.alive) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(s.alive, drainLimit)
	defer cancel()
	_ = s.state.Drain(ctx, true)
	_ = s.changed.Until(ctx, func() bool { return s.sinksCaughtUp(true) })
}

func (s *session) consume(d delivery, ticks <-chan time.Time) error {
	s.silences[d.stage].hear(d)
	if d.fetched == nil {
		return nil
	}
	defer d.fetched.Release()
	s.progress.backlog = d.backlog
	for records := d.fetched.Records; len(records) > 0; {
		consumed, err := s.processBatch(d.stage, records[:min(len(records), batchRecords)])
		if err != nil {
			return err
		}
		if s.plan.Stages[d.stage].Kind == engine.Source {
			s.output.counts.In += int64(consumed)
		}
		if records = records[consumed:]; len(records) == 0 {
			break
		}
		s.progress.offsets[d.stage] = records[0].Offset
		// A slow step can take long over one fetch, and timers must not wait for it.
		select {
		case <-ticks:
			err = s.housekeep()
		default:
			err = s.settle(false)
		}
		if err != nil {
			return err
		}
	}
	if s.progress.offsets[d.stage] == d.fetched.Next {
		return nil
	}
	s.progress.offsets[d.stage] = d.fetched.Next
	return s.settle(false)
}

func (s *session) housekeep() error {
	marker, _ := s.state.Marker()
	if err := s.renew(marker); err != nil {
		return err
	}
	serving, _ := s.stores.Serving()
	if err := s.tick(s.needsRefresh(marker) || serving != marker.Serving); err != nil {
		return err
	}
	s.stalls.report(s)
	return nil
}

func (s *session) tick(force bool) error {
	if err := s.fireTimers(); err != nil {
		return err
	}
	return s.settle(force)
}

func (s *session) fireTimers() error {
	tick := engine.Tick{Now: time.Now().UnixMilli(), Flush: s.ends != nil}
	for stage := 0; s.ends == nil && stage < len(s.silences); stage++ {
		tick.Silent = append(tick.Silent, s.silences[stage].length())
	}
	defer s.timeCall()()
	return s.engine.Tick(tick)
}

// settle hands the work so far to the committer, fires overdue timers, and waits for memory.
func (s *session) settle(force bool) error {
	// A marker at the end of the input must vouch that its stream time has gone downstream.
	if s.ends != nil && len(s.plan.StagesOf(engine.Repartition)) > 0 {
		if err := s.fireTimers(); err != nil {
			return err
		}
	}
	for {
		if err := s.seal(force); err != nil {
			return err
		}
		if err := s.awaitRoom(); err != nil || !s.engine.Behind() {
			return err
		}
		if err := s.fireTimers(); err != nil {
			return err
		}
	}
}

func (s *session) seal(force bool) (err error) {
	// Keys that were announced and never read must not stay in the table as absent.
	if err := s.access.Load(); err != nil {
		return err
	}
	if err := s.checkRenewedInTime(); err != nil {
		return err
	}
	if s.progress.snapshot, err = s.engine.Snapshot(); err != nil {
		return err
	}
	report := s.engine.Report()
	s.output.counts.Duplicates += report.Duplicates
	s.observe(report)
	s.progress.mark, s.progress.horizon, s.progress.behind = s.state.Seal(), s.engine.Horizon(), s.engine.Behind()
	if s.outbox.add(s.progress, s.output.take(), force) {
		s.sealed.Ring()
	}
	return nil
}

func (s *session) awaitRoom() error {
	limit := s.perTask(s.size.limit())
	if s.state.Trim() && s.outbox.memory() < limit {
		return context.Cause(s.reading)
	}
	defer s.waiting(s.obstacles)()
	s.outbox.hurry()
	s.sealed.Ring()
	if err := s.outbox.changed.Until(s.reading, func() bool { return s.outbox.memory() < limit }); err != nil {
		return err
	}
	return s.state.MakeRoom(s.reading)
}

func (s *session) obstacles() string {
	if err := s.commitFault.Load(); err != nil {
		return "cannot commit: " + (*err).Error()
	}
	return s.state.Obstacles()
}
