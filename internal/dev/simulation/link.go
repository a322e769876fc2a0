// Package simulation has Kafka and stores in memory, with faults, for tests that run the real
// processor on the fake clock of testing/synctest.
package simulation

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/base/wait"
)

var errUnreachable = errors.New("simulated fault")

// Dice is a seeded source of chance that goroutines may share.
type Dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

// NewDice returns dice for a seed.
func NewDice(seed uint64) *Dice { return &Dice{random: rand.New(rand.NewPCG(seed, 0))} }

// Below returns a number from 0 to n-1.
func (d *Dice) Below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

// Within returns a duration below the limit.
func (d *Dice) Within(limit time.Duration) time.Duration { return time.Duration(d.Below(int(limit))) }

// Spell is a fault that holds for a time.
type Spell struct{ until atomic.Int64 }

// Cast makes it hold from now on for d.
func (s *Spell) Cast(d time.Duration) { s.until.Store(time.Now().Add(d).UnixNano()) }

func (s *Spell) left() time.Duration { return time.Until(time.Unix(0, s.until.Load())) }

// Health is the faults of a process or a server.
type Health struct {
	// Calls wait while it is Frozen, fail while it is Down, and fail now and then while it is Flaky.
	Frozen, Down, Flaky Spell
}

// link is the way from a process to a server.
type link struct {
	dice            *Dice
	process, server *Health
}

// travel is one way of a call.
func (l link) travel(ctx context.Context) error {
	for delay := l.dice.Within(4 * time.Millisecond); delay > 0; delay = max(l.process.Frozen.left(), l.server.Frozen.left()) {
		if err := wait.Sleep(ctx, delay); err != nil {
			return err
		}
	}
	for _, h := range []*Health{l.process, l.server} {
		if h.Down.left() > 0 || h.Flaky.left() > 0 && l.dice.Below(8) == 0 {
			return errUnreachable
		}
	}
	return ctx.Err()
}

// call runs f on the server. The request or its reply may be lost.
func (l link) call(ctx context.Context, mu *sync.Mutex, f func() error) error {
	if err := l.travel(ctx); err != nil {
		return err
	}
	mu.Lock()
	err := f()
	mu.Unlock()
	return cmp.Or(l.travel(ctx), err)
}

// linger lets a write that its caller has given up on land later, or never.
func (l link) linger(limit time.Duration, mu *sync.Mutex, write func()) {
	if l.dice.Below(2) == 0 {
		time.AfterFunc(l.dice.Within(limit), func() {
			mu.Lock()
			defer mu.Unlock()
			write()
		})
	}
}
