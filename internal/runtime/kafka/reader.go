package kafka

import (
	"context"
	"sync"
	"time"
)

// reader is a Fetcher whose requests travel with those of all the others: see poller.
type reader struct {
	*Client
	poller *poller
	// caughtUp says that the last fetch found nothing.
	caughtUp bool
	// mostBytes, if set, is what is worth asking for, since more would not be decoded.
	mostBytes int32

	mu sync.Mutex
	// charged is this reader's part of the poller's budget.
	charged int64
}

// NewFetcher implements Cluster.
func (c *Client) NewFetcher() (Fetcher, error) { return &reader{Client: c, poller: c.poller}, nil }

// NewWatcher implements Cluster.
func (c *Client) NewWatcher() (Fetcher, error) { return &reader{Client: c, poller: c.apart}, nil }

func (r *reader) Fetch(ctx context.Context, req FetchRequest) (*Fetched, error) {
	leader, err := r.leaders.of(ctx, req.place())
	if err != nil {
		return nil, req.failed(err)
	}
	if r.mostBytes > 0 {
		req.MaxBytes = min(req.MaxBytes, r.mostBytes)
	}
	p := &poll{wanted: wanted{req, leader.epoch}, ctx: ctx, due: dueAfter(req.Wait), answered: make(chan polled)}
	r.poller.add(leader.broker, p, r.caughtUp)
	var got polled
	select {
	case got = <-p.answered:
	case <-ctx.Done():
		return nil, req.failed(context.Cause(ctx))
	}
	fetched, err := r.decoded(&req, got.answer, got.err)
	if err != nil || len(fetched.Records) == 0 {
		r.caughtUp = got.charged == 0
		r.poller.budget.Release(got.charged)
		return fetched, err
	}
	if r.caughtUp, r.mostBytes = false, 0; fetched.buffers.cutShort {
		r.mostBytes = 2 * int32(fetched.buffers.compressedBytes)
	}
	kept := min(got.charged, int64(fetched.buffers.memory()+len(got.answer.RecordBatches)))
	r.poller.budget.Release(got.charged - kept)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.charged, fetched.done = r.charged+kept, func() { r.refund(kept) }
	return fetched, nil
}

// dueAfter rounds down to a beat that all readers share, so that idle ones end up in one request.
func dueAfter(wait time.Duration) time.Time {
	now := time.Now()
	return now.Add(now.Add(wait + 2*dueSlack).Truncate(wait).Sub(now))
}

func (r *reader) refund(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	bytes = min(bytes, r.charged)
	r.charged -= bytes
	r.poller.budget.Release(bytes)
}

// Close gives back the budget of what has not been released.
func (r *reader) Close() { r.refund(fetchBudget) }
