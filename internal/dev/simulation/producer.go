package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel/internal/runtime/kafka"
)

var errFenced = errors.New("the producer is fenced")

type transaction struct {
	ended, committed bool
	logs             []*log
	offsets          map[place]groupOffset
	timeout          *time.Timer
}

func (b *Broker) end(t *transaction, commit bool) {
	if t == nil || t.ended {
		return
	}
	t.timeout.Stop()
	if t.ended, t.committed = true, commit; commit {
		maps.Copy(b.offsets, t.offsets)
	}
	for _, l := range t.logs {
		l.add(stored{in: t, control: true})
	}
}

type producer struct {
	*Connection
	config kafka.ProducerConfig
	open   *transaction
}

// NewProducer implements kafka.Cluster.
func (c *Connection) NewProducer(ctx context.Context, config kafka.ProducerConfig) (kafka.Producer, error) {
	p := &producer{Connection: c, config: config}
	return p, c.do(ctx, func() error {
		if earlier := c.broker.producers[config.ID]; earlier != nil {
			c.broker.end(earlier.open, false)
		}
		c.broker.producers[config.ID] = p
		return nil
	})
}

func (p *producer) inTransaction(ctx context.Context, f func() error) error {
	return p.do(ctx, func() error {
		if p.broker.producers[p.config.ID] != p || p.open != nil && p.open.ended {
			return errFenced
		}
		return f()
	})
}

func (p *producer) begin() {
	t := &transaction{offsets: map[place]groupOffset{}}
	p.open, t.timeout = t, time.AfterFunc(p.config.Timeout, func() {
		p.broker.mu.Lock()
		defer p.broker.mu.Unlock()
		p.broker.end(t, false)
	})
}

// NewSweeper implements kafka.Cluster.
func (c *Connection) NewSweeper(string) kafka.Sweeper { return c }

// Sweep finds nothing, since this broker ends a transaction on all its partitions at once.
func (c *Connection) Sweep(context.Context, []kafka.Topic) error { return nil }

func (p *producer) Ready(ctx context.Context) error {
	return p.do(ctx, func() error { return nil })
}

func (p *producer) Send(ctx context.Context, batches []*kafka.Batch) error {
	// Two requests, so that a fault can come between them.
	for _, some := range [][]*kafka.Batch{batches[:len(batches)/2], batches[len(batches)/2:]} {
		err := p.inTransaction(ctx, func() error {
			if p.open == nil {
				p.begin()
			}
			for _, batch := range some {
				p.write(batch)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *producer) write(batch *kafka.Batch) {
	for i := range batch.Records {
		r := &batch.Records[i]
		l := p.broker.topics[r.Topic.Name].logs[r.Partition]
		if r.Offset = l.add(stored{Record: r.Content(), in: p.open}); !slices.Contains(p.open.logs, l) {
			p.open.logs = append(p.open.logs, l)
		}
	}
}

func (p *producer) SendOffsets(ctx context.Context, m kafka.Member, note string, offsets []kafka.Offset) error {
	return p.inTransaction(ctx, func() error {
		if err := p.broker.group.check(m); err != nil {
			return err
		}
		for _, o := range offsets {
			p.open.offsets[place{o.Topic, o.Partition}] = groupOffset{o.Next, note}
		}
		return nil
	})
}

func (p *producer) Commit(ctx context.Context) error {
	t := p.open
	err := p.inTransaction(ctx, func() error {
		p.broker.end(t, true)
		p.open = nil
		return nil
	})
	if err != nil {
		p.linger(time.Second, &p.broker.mu, func() { p.broker.end(t, true) })
	}
	return err
}
