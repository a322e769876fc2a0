package processor

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/internal/runtime/resume"
	"github.com/semel/semel/txn"
)

const (
	// fetchBytes is shared by the tasks, and counts compressed data.
	fetchBytes = 2 << 20
	leastFetch = 32 << 10
	mostFetch  = 512 << 10
	// A fetch returns as soon as there is a record, so its wait only sets the cost of an idle partition.
	shortWait, longWait = 500 * time.Millisecond, 2 * time.Second
	silenceBroken       = 3 * time.Second
)

// feed reads one stage's partition, one fetch ahead of the task.
type feed struct {
	instance *Processor
	attempt  *attempt
	stage    int
	next     int64
	// cuts are those of txn.Homes that have yet to be passed.
	cuts []txn.Cut
	// atUntil says that the next record is past the source's Until.
	atUntil bool
	// backlog is that of the last fetch.
	backlog    bool
	deliveries chan<- delivery
}

// delivery is the outcome of one fetch. If that failed, fetched is nil.
type delivery struct {
	stage   int
	fetched *kafka.Fetched
	askedAt time.Time
	backlog bool
	seat    seat
	// atUntil says that no record will follow these.
	atUntil bool
}

func (f *feed) run() error {
	for _, await := range []func() error{f.awaitTables, f.awaitShortcuts} {
		if err := await(); err != nil || f.attempt.reading.Err() != nil {
			return err
		}
	}
	f.cuts = f.cutsAhead()
	lane := f.attempt.task.pacer.join()
	defer lane.leave()
	fetcher, err := f.instance.cluster.NewFetcher()
	if err != nil {
		return err
	}
	defer fetcher.Close()
	var pace wait.Backoff
	for f.next < f.end() && !f.atUntil {
		for ; len(f.cuts) > 0 && f.cuts[0].Offset <= f.next; f.cuts = f.cuts[1:] {
			lane.leave()
			err := f.awaitEarlier(f.cuts[0].Count)
			if f.attempt.reading.Err() != nil {
				return nil
			}
			if err != nil {
				return err
			}
		}
		d, err := f.fetch(fetcher)
		if f.attempt.reading.Err() != nil {
			return nil
		}
		if errors.Is(err, kafka.ErrOutOfRange) {
			// Only a restore can tell lost records from those that the partition's next owner has read.
			if err = resume.CheckOffset(f.attempt.reading, f.instance.cluster, f.attempt.topics.Stages[f.stage], f.attempt.partition, f.next); errors.Is(err, txn.ErrRefused) {
				return fmt.Errorf("offset %d has gone from %s", f.next, f.attempt.topics.Stages[f.stage].Name)
			}
		}
		if incurable(err) {
			return err
		}
		f.report(d, err)
		f.backlog = d.backlog
		paced := d.backlog && f.instance.plan.Stages[f.stage].Paced
		if !paced {
			lane.leave()
		}
		select {
		case f.deliveries <- d:
		case <-f.attempt.reading.Done():
			return nil
		}
		if d.fetched != nil {
			pace.Reset()
		} else {
			_ = pace.Sleep(f.attempt.reading)
		}
		if paced {
			f.awaitTurn(lane)
		}
	}
	return nil
}

// awaitTables delivers nothing while it waits, so the wait is not taken for silence.
func (f *feed) awaitTables() error {
	t, ctx := f.attempt.task, f.attempt.reading
	if !f.instance.plan.Stages[f.stage].AwaitsTables || t.gate.isOpen() {
		return nil
	}
	t.update(func() { t.levels.inputs[f.stage].gated = true })
	defer t.update(func() { t.levels.inputs[f.stage].gated = false })
	// The end serves only to show the lag meanwhile.
	if end, err := f.instance.cluster.Offset(ctx, f.attempt.topics.Stages[f.stage].Name, t.partition, kafka.Latest); err == nil {
		t.update(func() { t.levels.inputs[f.stage].end, t.levels.inputs[f.stage].endAt = end, time.Now() })
	}
	if err := t.gate.await(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (f *feed) awaitTurn(lane *lane) {
	var streamTime time.Time
	t := f.attempt.task
	if t.update(func() { streamTime = t.levels.inputs[f.stage].streamTime }); !streamTime.IsZero() {
		_ = lane.awaitTurn(f.attempt.reading, streamTime.UnixMilli()) // The next fetch ends with the same cause.
	}
}

// end is the offset at which to stop, which only a source has, in a run that ends. A table that is loaded
// first has none: an instance that started later waits for more of it, and this one for that instance.
func (f *feed) end() int64 {
	if f.instance.plan.Stages[f.stage].Preloaded {
		return math.MaxInt64
	}
	return max(f.next, f.instance.endsOf(f.stage).of(f.attempt.partition))
}

func (f *feed) fetch(fetcher kafka.Fetcher) (delivery, error) {
	size := min(max(f.instance.perTask(fetchBytes), leastFetch), mostFetch)
	d := delivery{stage: f.stage}
	if f.instance.plan.Stages[f.stage].Kind != engine.Source {
		// It reads faster than the sources write, so that the topic stays short.
		size = size * (2*len(f.instance.plan.Stages[f.stage].Parents) + 1) / 2
	} else if f.backlog && f.instance.isCrowded() {
		if d.seat = f.instance.seats.take(f.attempt.reading); d.seat != 0 {
			size = seatedFetch
		}
	}
	d.askedAt = time.Now()
	fetched, err := fetcher.Fetch(f.attempt.reading, kafka.FetchRequest{
		Topic: f.attempt.topics.Stages[f.stage], Partition: f.attempt.partition, Offset: f.next,
		MaxBytes: int32(size), Wait: f.fetchWait(),
	})
	if err != nil {
		return d, err
	}
	d.fetched, d.backlog = fetched, fetched.Next < fetched.End && len(fetched.Records) > 0
	end := f.end()
	if len(f.cuts) > 0 {
		end = min(end, f.cuts[0].Offset)
	}
	if in := f.instance.inputOf(f.stage); !in.Until.IsZero() {
		if i := slices.IndexFunc(fetched.Records, in.isPastUntil); i >= 0 && fetched.Records[i].Offset <= end {
			end, f.atUntil = fetched.Records[i].Offset, true
		}
	}
	if fetched.Next >= end {
		past, _ := slices.BinarySearchFunc(fetched.Records, end, func(r engine.Record, end int64) int { return int(r.Offset - end) })
		fetched.Records, fetched.Next, d.backlog = fetched.Records[:past], end, false
	}
	f.next, d.atUntil = fetched.Next, f.atUntil
	return d, nil
}

// fetchWait is short with idle_after, since silence is measured from fetch to fetch.
func (f *feed) fetchWait() time.Duration {
	if f.instance.plan.Stages[f.stage].IdleAfter > 0 {
		return shortWait
	}
	return longWait
}

func (f *feed) report(d delivery, err error) {
	f.attempt.task.update(func() {
		in := &f.attempt.task.levels.inputs[f.stage]
		if err != nil && in.fault == nil {
			f.attempt.task.log.Warn("cannot read the input; trying again", zap.String("topic", f.instance.plan.Stages[f.stage].Topic), zap.Error(err))
		}
		if in.fault = err; d.fetched != nil {
			in.end, in.endAt = d.fetched.End, time.Now()
		}
	})
}

// silence measures how long a source partition has been caught up with nothing new. It counts only
// what the broker has confirmed: not a backlog, an outage, or a pause of this process.
type silence struct{ since, until time.Time }

func (s *silence) hear(d delivery) {
	switch {
	case d.fetched == nil || len(d.fetched.Records) > 0 || d.fetched.Next < d.fetched.End:
		*s = silence{}
	case d.askedAt.Sub(s.until) > silenceBroken:
		*s = silence{d.askedAt, d.askedAt}
	default:
		s.until = d.askedAt
	}
}

func (s *silence) length() time.Duration { return s.until.Sub(s.since) }
