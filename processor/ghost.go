package processor

import (
	"sync"
	"time"
)

// ghostWindow is how long after a failed request the coordinator may still act on it.
const ghostWindow = time.Minute

// ghostWatch tells a second process with this instance's id from a ghost: a request of this process
// to join, which failed and yet reached the coordinator later. A ghost sends no heartbeat, so its
// session runs out, and then this process can join again. A coordinator that restarts may also bring
// back an earlier member id of this instance, and that one stays.
type ghostWatch struct {
	mu                 sync.Mutex
	failedAt, fencedAt time.Time
	// cutOff says that the coordinator has not let this process in since the failure.
	cutOff bool
}

func (g *ghostWatch) requestFailed(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failedAt, g.cutOff = now, true
}

func (g *ghostWatch) joined() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fencedAt, g.cutOff = time.Time{}, false
}

// mayBeForgotten is true once, for fencing that is the first answer after a failure.
func (g *ghostWatch) mayBeForgotten(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	first := g.cutOff && now.Sub(g.failedAt) < ghostWindow
	g.cutOff = false
	return first
}

// mayExplainFencing reports whether it is too early to take the other member for a process.
func (g *ghostWatch) mayExplainFencing(now time.Time, session time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.fencedAt.IsZero() {
		g.fencedAt = now
	}
	return g.fencedAt.Sub(g.failedAt) < ghostWindow && now.Sub(g.fencedAt) < 2*session+10*time.Second
}
