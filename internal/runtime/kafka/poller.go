package kafka

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

const (
	// fetchBudget bounds the decoded bytes that all readers together have not released.
	fetchBudget = 16 * mostDecoded
	// lines is the most requests that are under way to one broker, each on a connection of its own.
	lines = 8
	// lastLineWait keeps one line free soon, so that a busy partition never waits behind quiet ones.
	lastLineWait = 10 * time.Millisecond
	// gatherFor is how long a quiet partition waits for others to share a request with.
	gatherFor = 10 * time.Millisecond
	// dueSlack allows for a broker that answers a little early.
	dueSlack = 20 * time.Millisecond
)

// poller merges the fetches of any number of partitions into a few requests to each broker. An idle
// instance has one request waiting at each, however many partitions it reads.
type poller struct {
	connect func(...kgo.Opt) (*kgo.Client, error)
	budget  *semaphore.Weighted

	mu sync.Mutex
	// clients has one for each line that has been used.
	clients [lines]*kgo.Client
	brokers map[int32]*pollQueue
	closed  bool
}

// pollQueue is what waits to be sent to one broker.
type pollQueue struct {
	broker    int32
	waiting   []*poll
	busy      [lines]bool
	gathering bool
}

// poll is a fetch of one partition. It is sent again and again, until it finds records or is due.
type poll struct {
	wanted
	ctx      context.Context
	due      time.Time
	answered chan polled
}

type polled struct {
	answer *kmsg.FetchResponseTopicPartition
	err    error
	// charged is taken from the budget, for the receiver to give back.
	charged int64
}

func newPoller(connect func(...kgo.Opt) (*kgo.Client, error)) *poller {
	return &poller{connect: connect, budget: semaphore.NewWeighted(fetchBudget), brokers: map[int32]*pollQueue{}}
}

func (p *poller) add(broker int32, next *poll, quiet bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.brokers[broker]
	if q == nil {
		q = &pollQueue{broker: broker}
		p.brokers[broker] = q
	}
	switch q.waiting = append(q.waiting, next); {
	case !quiet:
		p.dispatch(q)
	case !q.gathering:
		q.gathering = true
		time.AfterFunc(gatherFor, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			q.gathering = false
			p.dispatch(q)
		})
	}
}

// dispatch sends what waits, if a line is free. Otherwise the next line to come free does.
func (p *poller) dispatch(q *pollQueue) {
	line := slices.Index(q.busy[:], false)
	if line < 0 || p.closed {
		return
	}
	var polls []*poll
	taken := map[place]bool{}
	q.waiting = slices.DeleteFunc(q.waiting, func(each *poll) bool {
		// A request names a partition once.
		again := taken[each.place()]
		if !again && each.ctx.Err() == nil {
			polls, taken[each.place()] = append(polls, each), true
		}
		return !again
	})
	if len(polls) == 0 {
		return
	}
	wait := time.Until(slices.MinFunc(polls, func(a, b *poll) int { return a.due.Compare(b.due) }).due)
	if q.busy[line] = true; !slices.Contains(q.busy[:], false) {
		wait = min(wait, lastLineWait)
	}
	go p.send(q, line, polls, max(wait, 0))
	p.dispatch(q)
}

func (p *poller) send(q *pollQueue, line int, polls []*poll, wait time.Duration) {
	answers, err := p.request(q.broker, line, polls, wait)
	var found, again []*poll
	for _, each := range polls {
		switch answer := answers[each.place()]; {
		case err == nil && answer == nil:
			again = append(again, each)
		case err == nil && len(answer.RecordBatches) > 0:
			found = append(found, each)
		case err != nil || answer.ErrorCode != 0 || time.Until(each.due) < dueSlack:
			each.deliver(polled{answer: answer, err: err})
		default:
			again = append(again, each)
		}
	}
	// The line stays busy while its answers wait for the budget, which bounds the undecoded bytes too.
	for _, each := range found {
		if p.budget.Acquire(each.ctx, mostDecoded) == nil && !each.deliver(polled{answer: answers[each.place()], charged: mostDecoded}) {
			p.budget.Release(mostDecoded)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A broker fills its response in order, so those that were left out go first.
	q.busy[line], q.waiting = false, append(again, q.waiting...)
	if len(again) > 0 || !q.gathering {
		p.dispatch(q)
	}
}

func (p *poll) deliver(result polled) bool {
	select {
	case p.answered <- result:
		return true
	case <-p.ctx.Done():
		return false
	}
}

func (p *poller) request(broker int32, line int, polls []*poll, wait time.Duration) (map[place]*kmsg.FetchResponseTopicPartition, error) {
	client, err := p.client(line)
	if err != nil {
		return nil, err
	}
	partitions := make([]*wanted, len(polls))
	for i, each := range polls {
		partitions[i] = &each.wanted
	}
	ctx, cancel := context.WithTimeout(context.Background(), wait+callTimeout)
	defer cancel()
	return fetchFrom(ctx, client, broker, partitions, wait)
}

func (p *poller) client(line int) (_ *kgo.Client, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, kgo.ErrClientClosed
	}
	if p.clients[line] == nil {
		p.clients[line], err = p.connect()
	}
	return p.clients[line], err
}

func (p *poller) close() {
	p.mu.Lock()
	p.closed = true
	clients := p.clients
	p.mu.Unlock()
	for _, client := range clients {
		if client != nil {
			client.Close()
		}
	}
}
