package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/health"
	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
	"github.com/semel/semel/txn"
)

const (
	sinkRefused = "sink_refused"

	// sinkGrace is how long the start waits to hear whether a sink will ever be usable.
	sinkGrace      = 3 * time.Second
	sinkCallLimit  = 30 * time.Second
	sinkBatch      = 1000
	sinkFetchBytes = 256 << 10
	// sinkVerifyEvery is how soon an idle follower notices that its sink has lost data.
	sinkVerifyEvery = 5 * time.Second
	// visibilityPause is the wait for a commit to become visible to readers.
	visibilityPause = 5 * time.Millisecond
)

type monitoredSink struct {
	Sink
	health *health.Monitor
}

func (p *Processor) monitor(sink Sink) *monitoredSink {
	return &monitoredSink{sink, health.New(sink.Open, p.log.With(zap.String("sink", sink.Name())), &p.changed)}
}

func (s *monitoredSink) refusal(cause error) error {
	return fmt.Errorf("%w: the sink %s: %w", txn.ErrRefused, s.Name(), cause)
}

// awaitSinks refuses a sink that can never work. One that is only away stops nothing.
func (p *Processor) awaitSinks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sinkGrace)
	defer cancel()
	for _, sink := range p.sinks {
		_ = p.changed.Until(ctx, func() bool { return !errors.Is(sink.health.Err(), health.ErrUntried) })
		if err := sink.health.StartErr(); errors.Is(err, state.ErrUnusable) {
			return sink.refusal(err)
		}
	}
	return nil
}

// sinkFollower carries one partition of the results topic to one sink.
type sinkFollower struct {
	instance *Processor
	attempt  *attempt
	sink     *monitoredSink
	bell     wait.Bell
	// refused lists the results that have become dead letters.
	refused []int64
	// applied is the sink's checkpoint, and target the end of the committed results. Each is negative
	// until it is known.
	applied, target atomic.Int64
}

func newSinkFollower(a *attempt, sink *monitoredSink, refused []int64) *sinkFollower {
	f := &sinkFollower{instance: a.instance, attempt: a, sink: sink, bell: wait.NewBell(), refused: refused}
	f.applied.Store(-1)
	f.target.Store(-1)
	return f
}

// announceResults tells the followers how far the results topic is committed.
func (a *attempt) announceResults(batches []*kafka.Batch) {
	if len(a.follows) == 0 {
		return
	}
	for _, batch := range slices.Backward(batches) {
		for i := len(batch.Records) - 1; i >= 0; i-- {
			if r := &batch.Records[i]; r.Topic.Name == a.topics.Results.Name {
				for _, f := range a.follows {
					// The checkpoint goes past the control record too, or retention would overtake it.
					f.aimAt(r.Offset + 2)
				}
				return
			}
		}
	}
}

func (f *sinkFollower) aimAt(offset int64) {
	for old := f.target.Load(); old < offset && !f.target.CompareAndSwap(old, offset); {
		old = f.target.Load()
	}
	f.bell.Ring()
}

func (f *sinkFollower) lag() int64 { return max(0, f.target.Load()-max(0, f.applied.Load())) }

// sinksCaughtUp leaves out the sinks that are away, if healthyOnly is set.
func (a *attempt) sinksCaughtUp(healthyOnly bool) bool {
	return !slices.ContainsFunc(a.follows, func(f *sinkFollower) bool {
		return (f.applied.Load() < 0 || f.lag() > 0) && (!healthyOnly || f.sink.health.Err() == nil)
	})
}

func (f *sinkFollower) run() error {
	for pace := (wait.Backoff{}); f.attempt.alive.Err() == nil; {
		switch err := f.follow(); {
		case incurable(err):
			return err
		case err == nil:
			pace.Reset()
		default:
			_ = pace.Sleep(f.attempt.alive)
		}
	}
	return nil
}

// follow reads the sink's checkpoint, and applies results until none has come for a while.
func (f *sinkFollower) follow() error {
	topic := f.attempt.topics.Results
	start, end, err := txn.Changelog{Cluster: f.instance.cluster, Topic: topic, Partition: f.attempt.partition}.Bounds(f.attempt.alive)
	if err != nil {
		return err
	}
	f.aimAt(end)
	if err := f.sink.health.Await(f.attempt.alive); err != nil {
		return err
	}
	var checkpoint SinkCheckpoint
	if err := f.call(func(ctx context.Context) (err error) {
		checkpoint, err = f.sink.Checkpoint(ctx, f.attempt.partition)
		return err
	}); err != nil {
		return err
	}
	next := checkpoint.Offset
	switch {
	case checkpoint == SinkCheckpoint{}:
		next = start
	case checkpoint.Topic != topic.ID.String():
		return f.sink.refusal(fmt.Errorf("its checkpoint is from another results topic than %s: that topic was recreated, or another pipeline "+
			"writes there; delete this pipeline's checkpoints in the sink to fill it again from the topic's start", topic.Name))
	case next < start:
		return f.sink.refusal(fmt.Errorf("it was away for longer than %s keeps results, and lacks offsets %d to %d of partition %d; "+
			"to accept that, delete this pipeline's checkpoints in the sink", topic.Name, next, start, f.attempt.partition))
	}
	for idleSince := time.Now(); err == nil && time.Since(idleSince) < sinkVerifyEvery; {
		f.applied.Store(next)
		if f.instance.changed.Notify(); next >= f.target.Load() {
			err = f.bell.Await(f.attempt.alive, sinkVerifyEvery-time.Since(idleSince))
			continue
		}
		checkpoint, next, err = f.applyNext(checkpoint, next)
		idleSince = time.Now()
	}
	return err
}

func (f *sinkFollower) applyNext(previous SinkCheckpoint, from int64) (SinkCheckpoint, int64, error) {
	topic := f.attempt.topics.Results
	fetched, err := f.instance.cluster.Fetch(f.attempt.alive, kafka.FetchRequest{Topic: topic, Partition: f.attempt.partition, Offset: from, MaxBytes: sinkFetchBytes})
	if err != nil {
		return previous, from, err
	}
	defer fetched.Release()
	if fetched.Next == from {
		return previous, from, wait.Sleep(f.attempt.alive, visibilityPause)
	}
	for records := fetched.Records; ; {
		batch := records[:min(len(records), sinkBatch)]
		next := SinkCheckpoint{Topic: topic.ID.String(), Offset: fetched.Next}
		if records = records[len(batch):]; len(records) > 0 {
			next.Offset = records[0].Offset
		}
		if err := f.apply(previous, next, batch); err != nil || len(records) == 0 {
			return next, next.Offset, err
		}
		previous = next
	}
}

// apply writes records to the sink. Those that it refuses are committed as dead letters first, and
// the marker lists them, so that a crash neither loses nor repeats one.
func (f *sinkFollower) apply(previous, next SinkCheckpoint, records []engine.Record) error {
	for {
		records = slices.DeleteFunc(slices.Clone(records), func(r engine.Record) bool { return slices.Contains(f.refused, r.Offset) })
		results := make([]Result, len(records))
		for i, r := range records {
			if results[i] = (Result{Key: r.Key, Value: r.Value}); len(r.Headers) > 0 && r.Headers[0].Key == engine.DeleteHeader {
				results[i].Value, results[i].Delete = r.Headers[0].Value, true
			}
		}
		err := f.call(func(ctx context.Context) error {
			return f.sink.Apply(ctx, f.attempt.partition, previous, next, results)
		})
		refusals, refused := errors.AsType[Refusals](err)
		if !refused {
			return err
		}
		out := newOutput(f.attempt.topics, f.attempt.partition)
		f.refused = slices.DeleteFunc(slices.Clone(f.refused), func(offset int64) bool { return offset < previous.Offset })
		for _, i := range slices.Sorted(maps.Keys(refusals)) {
			origin := engine.Origin{Topic: f.attempt.topics.Results.Name, Partition: f.attempt.partition, Offset: records[i].Offset}
			out.DeadLetter(&records[i], origin, sinkRefused, f.sink.Name()+": "+refusals[i].Error())
			f.refused = append(f.refused, origin.Offset)
		}
		f.attempt.outbox.addRefused(f.sink.Name(), f.refused, out.take())
		f.instance.sealed.Ring()
		if err := f.attempt.outbox.awaitCommitted(f.attempt.alive); err != nil {
			return err
		}
	}
}

func (f *sinkFollower) call(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(f.attempt.alive, sinkCallLimit)
	defer cancel()
	err := do(ctx)
	if _, refused := errors.AsType[Refusals](err); err == nil || refused || errors.Is(err, state.ErrConflict) || f.attempt.alive.Err() != nil {
		return err
	}
	f.sink.health.Fail(err)
	// The error is not wrapped: whatever is wrong with a sink, it stops nothing else.
	return errors.New("the sink failed: " + err.Error())
}
