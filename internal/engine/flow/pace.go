package flow

import (
	"math"
	"time"
)

const (
	// firstAllowance is small, since nothing is known yet of what a record costs.
	firstAllowance = 16
	// checksPerReading spares most records a reading of the clock.
	checksPerReading = 16
	// itemOverhead is roughly the memory that a queued action, a key or an output takes beyond its bytes.
	itemOverhead = 64
)

// pace keeps each call to a task within its limits of bytes and time, in two ways.
//
// A pass over a batch stops as soon as it has used either limit. But what a stateful step has queued
// for the next one must all be run, whatever it costs. So pace also learns how many records and
// timers fit in a call: a step that takes 10 ms a record soon gets batches of about 20.
type pace struct {
	limits Limits
	clock  func() time.Time
	// records and timers are how many the next call may take on.
	records, timers int

	maxBytes int
	// bytes and began are those of the current pass.
	bytes  int
	began  time.Time
	checks int
	// load is the largest share of a limit that a pass of this call has used.
	load float64
}

func newPace(limits Limits, clock func() time.Time) pace {
	allowance := firstAllowance
	if clock == nil {
		// Nobody waits for such a task, as in a Driver, so it need not feel its way.
		allowance = math.MaxInt32
	}
	return pace{limits: limits, clock: clock, records: allowance, timers: min(allowance, limits.TimersPerCall)}
}

func (p *pace) now() time.Time {
	if p.clock == nil {
		return time.Time{}
	}
	return p.clock()
}

func (p *pace) beginCall(maxBytes int) {
	p.maxBytes, p.bytes, p.began, p.load = maxBytes, 0, p.now(), 0
}

func (p *pace) endPass() {
	now := p.now()
	p.load = max(p.load, float64(p.bytes)/float64(p.maxBytes), float64(now.Sub(p.began))/float64(p.limits.PassTime))
	p.bytes, p.began = 0, now
}

// resume leaves a wait for a server out of the pass's time. Smaller batches would only mean more waits.
func (p *pace) resume(pausedAt time.Time) { p.began = p.began.Add(p.now().Sub(pausedAt)) }

// count adds something that was queued, announced, stored or emitted.
func (p *pace) count(bytes int) { p.bytes += bytes + itemOverhead }

// enough reports whether the pass should stop.
func (p *pace) enough() bool {
	p.checks++
	return p.bytes >= p.maxBytes || p.checks%checksPerReading == 0 && p.now().Sub(p.began) >= p.limits.PassTime
}

// endCall learns from a call that consumed some records and fired some timers.
func (p *pace) endCall(records, timers int) {
	p.endPass()
	mixed := records > 0 && timers > 0
	p.records = p.adjusted(p.records, records, mixed)
	p.timers = min(p.adjusted(p.timers, timers, mixed), p.limits.TimersPerCall)
}

func (p *pace) adjusted(allowance, done int, mixed bool) int {
	fitting := max(1, int(0.8*float64(done)/max(p.load, 1)))
	switch {
	case p.load >= 1 && mixed:
		// Either records or timers may be to blame, so both give way gently.
		return max(fitting, allowance/2)
	case p.load >= 1 && done > 0:
		return fitting
	case p.load < 0.5 && done >= allowance:
		return 2 * allowance
	}
	return allowance
}
