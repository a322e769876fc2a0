package processor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/txn"
)

const (
	endPoll = 50 * time.Millisecond
	// awayLimit is how long the end waits for a store or sink that is away.
	awayLimit = 20 * time.Second
)

// ends holds the end offset of each partition of a topic, at one moment.
type ends []int64

func endsOf(ctx context.Context, cluster kafka.Cluster, topic kafka.Topic) (ends, error) {
	offsets := make(ends, topic.Partitions)
	for partition := range topic.Partitions {
		var err error
		if offsets[partition], err = cluster.Offset(ctx, topic.Name, partition, kafka.Latest); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

func (p *Processor) sourceEnds(ctx context.Context, topics *txn.Topics) (byStage map[int]ends, err error) {
	byStage = map[int]ends{}
	for _, stage := range p.plan.StagesOf(engine.Source) {
		if byStage[stage], err = endsOf(ctx, p.cluster, topics.Stages[stage]); err != nil {
			return nil, err
		}
	}
	return byStage, nil
}

// of is the offset at which to stop reading. A partition that was added since has nothing to read.
func (e ends) of(partition int32) int64 {
	switch {
	case e == nil:
		return math.MaxInt64
	case int(partition) >= len(e):
		return 0
	}
	return e[partition]
}

// reachEnd waits for each stage in turn, and then for the followers. It goes by the markers, so it
// waits for the partitions of other instances too: they may yet come to this one.
func (p *Processor) reachEnd(ctx context.Context) error {
	poll := func(done func() (bool, error)) error {
		for {
			switch reached, err := done(); {
			case incurable(err):
				return err
			case reached && err == nil:
				return nil
			}
			if err := wait.Sleep(ctx, endPoll); err != nil {
				return err
			}
		}
	}
	for _, stage := range drainOrder(p.plan) {
		// A repartition topic's end is known only now that its parents have reached theirs.
		pending := slices.Clone(p.ends[stage])
		if err := poll(func() (reached bool, err error) {
			if pending == nil {
				pending, err = endsOf(ctx, p.cluster, p.topics.Load().Stages[stage])
			}
			if err != nil || !p.allRunning() {
				return false, err
			}
			return p.stageReached(ctx, p.plan.Stages[stage].Topic, pending)
		}); err != nil {
			return err
		}
	}
	awaySince := map[string]time.Time{}
	if err := poll(func() (bool, error) {
		p.giveUpOnAway(awaySince)
		return p.followersCaughtUp(ctx), nil
	}); err != nil {
		return err
	}
	for _, a := range p.attempts() {
		_ = a.trimRepartitionTopics(ctx) // the next run trims what this one could not
	}
	return errStopped
}

// drainOrder lists the stages, parents first. A repartition topic comes twice: once its partition 0
// has read to the end, it may have written stream time to the others.
func drainOrder(plan *engine.Plan) (stages []int) {
	for i, stage := range plan.Stages {
		if stages = append(stages, i); stage.Kind == engine.Repartition {
			stages = append(stages, i)
		}
	}
	return stages
}

// allRunning reports whether the instance has its tasks, and each has committed.
func (p *Processor) allRunning() bool {
	return p.isJoined() && !slices.ContainsFunc(p.ownedTasks(), func(t *task) bool {
		a := t.currentAttempt()
		return a == nil || a.outbox.commits() == 0
	})
}

// stageReached crosses out the partitions that have reached their end, and reports whether all have.
func (p *Processor) stageReached(ctx context.Context, topic string, pending ends) (bool, error) {
	const crossedOut = -1
	attempts := p.attempts()
	for partition, end := range pending {
		if end == crossedOut {
			continue
		}
		var marker *txn.Marker
		if i := slices.IndexFunc(attempts, func(a *attempt) bool { return int(a.partition) == partition }); i >= 0 {
			marker, _ = attempts[i].state.Marker()
		} else {
			head, err := txn.Changelog{Cluster: p.cluster, Topic: p.topics.Load().Changelog, Partition: int32(partition)}.Head(ctx)
			if marker = head.Marker; err != nil || marker == nil {
				return false, err
			}
		}
		if in, started := marker.Input(topic); !started || in.Offset < end || marker.Behind {
			return false, nil
		}
		pending[partition] = crossedOut
	}
	return true, nil
}

func (p *Processor) followersCaughtUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return p.allRunning() && !slices.ContainsFunc(p.attempts(), func(a *attempt) bool {
		return !a.sinksCaughtUp(false) || a.state.Drain(ctx, false) != nil
	})
}

func (p *Processor) giveUpOnAway(since map[string]time.Time) {
	faults := map[string]error{}
	for name, err := range p.stores.Health() {
		faults["store "+name] = err
	}
	for _, sink := range p.sinks {
		faults["sink "+sink.Name()] = sink.health.Err()
	}
	for name, err := range faults {
		switch {
		case err == nil:
			delete(since, name)
		case since[name].IsZero():
			since[name] = time.Now()
		case time.Since(since[name]) > awayLimit:
			p.stop(fmt.Errorf("all input is committed, but the %s cannot catch up: %w; run again once it is back", name, err))
		}
	}
}
