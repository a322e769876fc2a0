package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/base/wait"
)

const (
	// endTimeout is how long a commit may take to reach its partitions. It is below SweepEvery, so a
	// transaction that a sweeper ends has no successor in its epoch.
	endTimeout = 4 * time.Second
	// usualEnd is how long that takes at most, unless another producer's transaction is in the way.
	usualEnd = 50 * time.Millisecond
	// longestThrottle bounds the wait for a quota.
	longestThrottle = 5 * time.Minute
)

// ending is a transaction that is being committed.
type ending struct {
	began      time.Time
	producerID int64
	// ends has the offset after its last record in each partition, and leaders who took that record.
	ends    map[place]int64
	leaders map[place]leader
}

func (p *producer) ending() ending {
	e := ending{began: time.Now(), producerID: p.producerID, ends: make(map[place]int64, len(p.written)), leaders: make(map[place]leader, len(p.written))}
	for _, q := range p.written {
		e.ends[q.place()], e.leaders[q.place()] = q.end, q.leader
	}
	return e
}

func (p *producer) Ready(ctx context.Context) error {
	defer context.AfterFunc(ctx, p.close)()
	if err := p.lastEnded(); err != nil {
		return fmt.Errorf("the last commit has not reached all its partitions: %w", err)
	}
	// The broker would make the next request wait, and that time would count against the transaction.
	if pause := p.throttle.remaining(); pause > 0 {
		return wait.Sleep(ctx, min(pause, longestThrottle))
	}
	return nil
}

// awaitEnd waits until a committed transaction is open nowhere. Otherwise the next one could adopt its
// records, and abort them: see stranded.go. After an error, this producer's successor settles it.
func (p *producer) awaitEnd(e ending) (cause error) {
	deadline := e.began.Add(endTimeout)
	ctx, cancel := context.WithDeadline(p.open, deadline)
	defer cancel()
	for pause := busyPause; wait.Sleep(ctx, pause) == nil; pause = min(pause*3/2, retryAtMost) {
		err := p.checkEnded(ctx, e)
		if err == nil && time.Now().Before(deadline) {
			return nil
		}
		if ctx.Err() == nil {
			cause = err
		}
	}
	return cmp.Or(cause, ctx.Err())
}

func (p *producer) checkEnded(ctx context.Context, e ending) error {
	held, err := p.cluster.heldBack(ctx, e.ends)
	if err != nil || len(held) == 0 {
		return err
	}
	stillOpen := fmt.Errorf("a transaction is open on %s", held[0])
	if time.Since(e.began) < usualEnd {
		return stillOpen
	}
	// It may be another producer's. The coordinator is asked first, because a partition shows a
	// transaction as ended before its replicas have that.
	if last, err := p.cluster.lastTransaction(ctx, p.id); err != nil || !last.ended() {
		return cmp.Or(err, stillOpen)
	}
	// A broker logs each request that it denies.
	open, hidden, err := p.cluster.openOn(ctx, slices.DeleteFunc(slices.Clone(held), func(at place) bool { return p.hidden[at.topic] }))
	for _, at := range hidden {
		p.hidden[at.topic] = true
	}
	if err != nil || slices.ContainsFunc(open, func(t openTransaction) bool { return t.producerID == e.producerID }) {
		return cmp.Or(err, stillOpen)
	}
	// A partition that cannot be looked at has its control record if it has not lost its leader.
	for _, at := range slices.DeleteFunc(held, func(at place) bool { return !p.hidden[at.topic] }) {
		if now, err := p.cluster.leaders.of(ctx, at); err != nil || now != e.leaders[at] {
			return cmp.Or(err, stillOpen)
		}
	}
	return nil
}
