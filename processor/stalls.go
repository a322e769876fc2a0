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

// stalls finds the steps whose windows are held open by a partition whose time stands still.
type stalls struct {
	waiting []engine.Wait
	// explainAt is when to speak of each wait, if it has not moved by then.
	explainAt map[engine.Wait]time.Time
}

func (s *session) observe(report engine.Report) {
	for _, warning := range report.Warnings {
		s.log.Warn(warning)
	}
	s.stalls.waiting = report.Waiting
	s.update(func() {
		if s.levels.hotKeyShare = report.HotKeyShare; report.StreamTime != state.BeforeTime {
			s.levels.streamTime = time.UnixMilli(report.StreamTime).UTC()
		}
	})
}

func (st *stalls) report(s *session) {
	if s.plan.IdleAfter > 0 || s.ends != nil || len(st.waiting)+len(st.explainAt) == 0 {
		return
	}
	now, explainAt := time.Now(), map[engine.Wait]time.Time{}
	for _, wait := range st.waiting {
		at, known := st.explainAt[wait]
		switch {
		case !known:
			at = now.Add(stallAfter)
		case now.After(at):
			at = now.Add(stallEvery)
			s.log.Warn("a window is held open by a silent source partition; set source.idle_after to close it without new records",
				zap.String("step", wait.Step), zap.Int32("silent_partition", wait.Partition))
		}
		explainAt[wait] = at
	}
	st.explainAt = explainAt
}
