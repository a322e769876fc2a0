// Package health keeps track of whether a server can be used, and reconnects when it cannot.
package health

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/wait"
)

const (
	openTimeout = 15 * time.Second
	// logEvery keeps a flapping server from flooding the log.
	logEvery = 10 * time.Second
)

// ErrUntried is a server's state until the first attempt to open it has ended.
var ErrUntried = errors.New("it has not answered yet")

// Monitor is the health of one store or sink.
type Monitor struct {
	open    func(context.Context) error
	log     *zap.Logger
	changed *wait.Signal
	failed  wait.Bell

	mu       sync.Mutex
	err      error
	everUp   bool
	loggedAt time.Time
	// reported is true while the log's last word is that the server is down.
	reported bool
}

// New returns a monitor that notifies changed when the server fails or returns.
func New(open func(context.Context) error, log *zap.Logger, changed *wait.Signal) *Monitor {
	return &Monitor{open: open, log: log, changed: changed, failed: wait.NewBell(), err: ErrUntried}
}

// Run opens the server, and opens it again after each failure, until the context ends.
func (m *Monitor) Run(ctx context.Context) {
	var pace wait.Backoff
	for {
		attempt, cancel := context.WithTimeout(ctx, openTimeout)
		err := m.open(attempt)
		cancel()
		if ctx.Err() != nil {
			return
		}
		if m.set(err); err == nil {
			pace.Reset()
			if wait.For(ctx, m.failed) != nil {
				return
			}
		}
		if pace.Sleep(ctx) != nil {
			return
		}
	}
}

// Fail reports that a call to the server went wrong.
func (m *Monitor) Fail(err error) {
	m.set(err)
	m.failed.Ring()
}

// Err is nil if the server is healthy.
func (m *Monitor) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// StartErr is Err until the server has been healthy once, and nil from then on.
func (m *Monitor) StartErr() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.everUp {
		return nil
	}
	return m.err
}

// Await waits until the server is healthy.
func (m *Monitor) Await(ctx context.Context) error {
	return m.changed.Until(ctx, func() bool { return m.Err() == nil })
}

func (m *Monitor) set(err error) {
	defer m.changed.Notify()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.err, m.everUp = err, m.everUp || err == nil
	switch {
	case err == nil && m.reported:
		m.reported = false
		m.log.Info("the server is back")
	case err != nil && time.Since(m.loggedAt) >= logEvery:
		m.reported, m.loggedAt = true, time.Now()
		m.log.Warn("the server is unavailable; trying again", zap.Error(err))
	}
}
