package processor

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/txn"
)

const (
	// commitGap lets the broker finish one transaction before the next begins.
	commitGap = 5 * time.Millisecond
	// backlogGap spreads the fixed cost of a transaction while there is more input than time.
	backlogGap = 200 * time.Millisecond
)

// commitForever is the instance's one writer to Kafka. Any error costs the producer its life: making
// the next one is what settles a transaction whose outcome is unknown.
func (p *Processor) commitForever(ctx context.Context) {
	// Of two processes with one id, only the one that the group has let in may fence the other.
	if p.changed.Until(ctx, p.isJoined) != nil {
		return
	}
	var warnedAt time.Time
	for pace := (wait.Backoff{}); ; {
		began := time.Now()
		err := p.group.Check(ctx)
		if err == nil {
			err = p.produce(ctx)
		}
		if ctx.Err() != nil || p.fail(err) {
			return
		}
		if p.commitFault.Swap(&err) == nil || time.Since(warnedAt) > explainEvery {
			warnedAt = time.Now()
			p.log.Warn("cannot commit; trying again", zap.Error(err))
		}
		if time.Since(began) > time.Second {
			pace.Reset()
		}
		if pace.Sleep(ctx) != nil {
			return
		}
	}
}

func (p *Processor) produce(ctx context.Context) error {
	producer, err := p.cluster.NewProducer(ctx, p.producerOf(p.cfg.Instance))
	if err != nil {
		return err
	}
	defer producer.Close()
	p.commitFault.Store(nil)
	for last := (time.Time{}); err == nil; {
		var contributions []*contribution
		if contributions, err = p.awaitContributions(ctx, last); err != nil {
			break
		}
		began, sent, full := time.Now(), 0, false
		for _, c := range contributions {
			sent, full = sent+c.bytes, full || c.bytes >= p.perTask(p.size.limit())
		}
		if err = p.commit(ctx, producer, contributions); err == nil {
			last = time.Now()
			err = producer.Ready(ctx)
		}
		p.size.learn(sent, full && err == nil, time.Since(began))
	}
	return err
}

// awaitContributions commits at once when traffic is light, and lets work gather under a backlog.
func (p *Processor) awaitContributions(ctx context.Context, lastCommit time.Time) ([]*contribution, error) {
	for {
		attempts := slices.DeleteFunc(p.attempts(), func(a *attempt) bool { return a.alive.Err() != nil })
		pause := gapFor(attempts) - time.Since(lastCommit)
		if pause <= 0 {
			if contributions := p.takeContributions(attempts); len(contributions) > 0 {
				return contributions, nil
			}
			pause = time.Hour
		}
		if err := p.sealed.Await(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func gapFor(attempts []*attempt) time.Duration {
	gap := commitGap
	for _, a := range attempts {
		switch urgent, backlog := a.outbox.peek(); {
		case urgent:
			return 0
		case backlog:
			gap = backlogGap
		}
	}
	return gap
}

// takeContributions leaves some tasks for the next transaction, if they sealed their work under a larger limit.
func (p *Processor) takeContributions(attempts []*attempt) []*contribution {
	rand.Shuffle(len(attempts), func(i, j int) { attempts[i], attempts[j] = attempts[j], attempts[i] })
	contributions := make([]*contribution, len(attempts))
	var cutting sync.WaitGroup
	var done []seat
	for i, room := 0, 2*p.size.limit(); i < len(attempts) && room > 0; i++ {
		a := attempts[i]
		if w, due := a.outbox.take(); due {
			done = append(done, w.seats...)
			if room -= w.bytes; room <= 0 {
				p.sealed.Ring()
			}
			cutting.Go(func() {
				var err error
				if contributions[i], err = a.cut(w); err != nil {
					a.abort(err)
				}
			})
		}
	}
	p.seats.free(done)
	cutting.Wait()
	// Woken any sooner, the tasks would take the cores from the cutting, and be full again before the broker had work.
	for _, a := range attempts {
		a.outbox.changed.Notify()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	contributions, p.firstMarkers = append(contributions, p.firstMarkers...), nil
	return slices.DeleteFunc(contributions, func(c *contribution) bool { return c == nil || c.part.Lease.Err() != nil })
}

func (p *Processor) commit(ctx context.Context, producer kafka.Producer, contributions []*contribution) error {
	limited, cancel := context.WithTimeout(ctx, p.cfg.TransactionTimeout)
	defer cancel()
	var counts Commit
	parts := make([]*txn.Part, len(contributions))
	for i, c := range contributions {
		parts[i] = &c.part
		counts.add(c.counts)
	}
	began := time.Now()
	err := txn.Commit(limited, producer, p.group, parts)
	if counts.Took = time.Since(began); err == nil {
		p.countSteps(contributions)
		notify(p.cfg.Hooks.Committed, counts)
	} else if ctx.Err() == nil {
		notify(p.cfg.Hooks.CommitFailed, err)
	}
	for _, c := range contributions {
		if c.ended(err); err == nil {
			for _, batch := range append(c.part.Outputs, c.part.Changes) {
				batch.Release()
			}
		}
	}
	return err
}

// countSteps adds what has been committed to the tasks' levels.
func (p *Processor) countSteps(contributions []*contribution) {
	for _, c := range contributions {
		p.mu.Lock()
		t := p.tasks[c.part.Log.Partition]
		p.mu.Unlock()
		if t == nil {
			continue
		}
		t.update(func() {
			for name, counts := range c.counts.Steps {
				step := t.levels.steps[name]
				step.StepCounts = step.plus(counts)
				t.levels.steps[name] = step
			}
		})
	}
}
