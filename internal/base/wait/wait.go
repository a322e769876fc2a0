// Package wait holds the few ways in which semel's goroutines wait.
package wait

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// Sleep waits for d, or returns the cause of the context's end.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	return For(ctx, timer.C)
}

// For waits for a channel, or returns the cause of the context's end.
func For[T any](ctx context.Context, c <-chan T) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Backoff paces retries, from 25 ms to about a second apart.
type Backoff struct {
	// Longest, if set, replaces the second.
	Longest time.Duration

	pace *backoff.ExponentialBackOff
}

// Sleep waits longer at each call.
func (b *Backoff) Sleep(ctx context.Context) error {
	if b.pace == nil {
		b.pace = backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(25*time.Millisecond),
			backoff.WithMultiplier(2),
			backoff.WithMaxInterval(cmp.Or(b.Longest, time.Second)),
			backoff.WithMaxElapsedTime(0),
		)
	}
	return Sleep(ctx, b.pace.NextBackOff())
}

// Reset makes the next Sleep short again.
func (b *Backoff) Reset() { b.pace = nil }

// Signal tells any number of goroutines that something has changed. The zero value is ready.
type Signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next is closed at the next Notify. Take it before looking at what may change.
func (s *Signal) Next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

// Notify wakes all who wait.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Until waits until done, which is asked at once and after each Notify.
func (s *Signal) Until(ctx context.Context, done func() bool) error {
	for {
		next := s.Next()
		if done() {
			return nil
		}
		if err := For(ctx, next); err != nil {
			return err
		}
	}
}

// Bell wakes one goroutine, and remembers a ring that nobody has heard yet.
type Bell chan struct{}

// NewBell returns a silent bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Await waits for a ring, but no longer than d.
func (b Bell) Await(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-b:
	case <-timer.C:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// OnTheSecond stretches or shortens a wait so that it ends on a whole second. Hundreds of idle partitions
// then wake together, which costs far less than waking the process for each of them.
func OnTheSecond(d time.Duration) time.Duration {
	now := time.Now()
	return now.Add(d).Round(time.Second).Sub(now)
}
