package processor

import (
	"context"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A transaction costs the brokers much the same for each partition in it, however little that writes. So of many
// source partitions with a backlog only some work on each transaction, in turns, and each fetches and fills more.
const (
	seatsInTransaction = 32
	seatedFetch        = 96 << 10
	// A seat whose work takes longer than seatLease goes to another partition, so a slow one holds up no others.
	seatLease = 250 * time.Millisecond
	// After seatPatience a partition goes on without a seat, and with an even share.
	seatPatience = 2 * time.Second
)

// seat is the right to one large fetch, and to a large share of a transaction for its work. 0 is none.
type seat uint64

// seats are taken by feeds. Only the committer frees them, so work cannot pile up while it is stuck.
type seats struct {
	count  int
	vacant *semaphore.Weighted

	mu      sync.Mutex
	last    seat
	takenAt map[seat]time.Time
}

func newSeats(count int) *seats {
	return &seats{count: count, vacant: semaphore.NewWeighted(int64(count)), takenAt: map[seat]time.Time{}}
}

func (s *seats) take(ctx context.Context) seat {
	ctx, cancel := context.WithTimeout(ctx, seatPatience)
	defer cancel()
	if s.vacant.Acquire(ctx, 1) != nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last++
	s.takenAt[s.last] = time.Now()
	return s.last
}

func (s *seats) isHeld(one seat) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, held := s.takenAt[one]
	return held
}

// free gives up those whose work is done, and any whose lease has run out.
func (s *seats) free(done []seat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, now := len(s.takenAt), time.Now()
	for _, one := range done {
		delete(s.takenAt, one)
	}
	maps.DeleteFunc(s.takenAt, func(_ seat, at time.Time) bool { return now.Sub(at) > seatLease })
	s.vacant.Release(int64(before - len(s.takenAt)))
}

// isCrowded reports whether there are more tasks than seats.
func (p *Processor) isCrowded() bool { return p.perTask(p.seats.count) == 0 }

// share is the bytes of work that the attempt may seal for one transaction.
func (a *attempt) share() int {
	limit := a.instance.size.limit()
	if a.seat != 0 && a.instance.seats.isHeld(a.seat) {
		return max(a.instance.perTask(limit), limit/a.instance.seats.count)
	}
	return a.instance.perTask(limit)
}

// consumeInTurn is consume that hands a delivery's seat on to the committer.
func (a *attempt) consumeInTurn(d delivery, ticks <-chan time.Time) error {
	a.seat = d.seat
	err := a.consume(d, ticks)
	if a.seat = 0; d.seat != 0 && err == nil {
		a.outbox.addSeat(d.seat)
		a.instance.sealed.Ring()
	}
	return err
}
