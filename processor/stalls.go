package processor

import (
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/state"
)

const (
	stallAfter = 30 * time.Second
	stallEvery = 10 * time.Minute
)

// stalls finds the steps that wait for a partition whose stream time stands still.
type stalls struct {
	waiting []engine.Wait
	// explainAt is when to speak of each wait, if it has not moved by then.
	explainAt map[engine.Wait]time.Time
}

func (a *attempt) observe(report engine.Report) {
	for _, warning := range report.Warnings {
		a.task.log.Warn(warning)
	}
	a.stalls.waiting, a.quiet = report.Waiting, report.Quiet
	a.task.update(func() {
		a.task.levels.hotKeyShare = report.HotKeyShare
		for stage, streamTime := range report.StreamTimes {
			if streamTime != state.BeforeTime {
				a.task.levels.inputs[stage].streamTime = time.UnixMilli(streamTime).UTC()
			}
		}
	})
}

func (st *stalls) report(a *attempt) {
	if a.instance.ends.Load() != nil || len(st.waiting)+len(st.explainAt) == 0 {
		return
	}
	now, explainAt := time.Now(), map[engine.Wait]time.Time{}
	for _, wait := range st.waiting {
		at, known := st.explainAt[wait]
		switch {
		case a.instance.plan.RunsOnInSilence(wait.Stage):
			continue
		case !known:
			at = now.Add(stallAfter)
		case now.After(at):
			at = now.Add(stallEvery)
			explainStall(a.task.log, a.instance.plan, wait)
		}
		explainAt[wait] = at
	}
	st.explainAt = explainAt
}

func explainStall(log *zap.Logger, plan *engine.Plan, wait engine.Wait) {
	fields := []zap.Field{zap.String("step", wait.Step)}
	if wait.Partition >= 0 {
		fields = append(fields, zap.String("topic", plan.Stages[wait.Stage].Topic), zap.Int32("silent_partition", wait.Partition))
	}
	if wait.HasTimer {
		log.Warn("a window is held open by a silent source partition; set source.idle_after to close it without new records", fields...)
	} else {
		log.Warn("state cannot expire, and keeps growing, because a silent source partition holds stream time back; set source.idle_after", fields...)
	}
}
