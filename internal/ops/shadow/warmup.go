package shadow

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

// firstOffsets are searched for the event time at which the shadow began.
const firstOffsets = 1000

var errFound = errors.New("found")

func (c *comparison) findWarmEnd(ctx context.Context, backfilled bool) (int64, error) {
	var reach time.Duration
	for _, step := range c.live.Plan.Steps {
		reach += time.Duration(reachOf(step)) * time.Millisecond
	}
	sawAll := !backfilled && slices.Max(c.trial.Source) == 0
	if c.WarmUp != nil {
		reach, sawAll = *c.WarmUp, *c.WarmUp == 0
	}
	if sawAll {
		return math.MinInt64, nil
	}
	source, err := c.live.Source(ctx)
	if err != nil {
		return 0, err
	}
	began, probe := int64(math.MinInt64), c.live.Plan.NewProbe(0)
	for partition := range source.Partitions {
		start, end, err := kafka.Bounds(ctx, c.live.Cluster, source.Name, partition)
		if start = max(start, at(c.trial.Source, partition)); err == nil {
			err = kafka.Read(ctx, c.live.Cluster, source, partition, start, min(end, start+firstOffsets), func(r *engine.Record) error {
				t, _, err := c.examine(probe, r)
				if began = max(began, t); err == nil && t != math.MinInt64 {
					return errFound
				}
				return err
			})
		}
		if err != nil && !errors.Is(err, errFound) {
			return 0, err
		}
	}
	return began + reach.Milliseconds(), nil
}

// reachOf is how far back in event time an earlier record can decide a result that starts now.
func reachOf(step engine.Step) int64 {
	switch rule := step.Dedup; {
	case step.Windows != nil:
		return step.Windows.Grace + 1
	case rule == nil:
		return step.Horizon.Milliseconds()
	case rule.Within < 0:
		return rule.Per
	default:
		return rule.Within
	}
}
