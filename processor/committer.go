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
	producer, err := p.cluster.NewProducer(ctx, kafka.ProducerConfig{
		ID: p.plan.Name + "-" + p.cfg.Instance, Timeout: p.cfg.TransactionTimeout, Topics: p.topics.Load().Written(),
	})
	if err != nil {
		return err
	}
	defer producer.Close()
	p.commitFault.Store(nil)
	for last := (time.Time{}); err == nil; {
		var shares []*share
		if shares, err = p.awaitShares(ctx, last); err != nil {
			break
		}
		began, sent, full := time.Now(), 0, false
		for _, sh := range shares {
			sent, full = sent+sh.bytes, full || sh.bytes >= p.perTask(p.size.limit())
		}
		if err = p.commit(ctx, producer, shares); err == nil {
			last = time.Now()
			err = producer.Ready(ctx)
		}
		p.size.learn(sent, full && err == nil, time.Since(began))
	}
	return err
}

// awaitShares commits at once when traffic is light, and lets work gather under a backlog.
func (p *Processor) awaitShares(ctx context.Context, lastCommit time.Time) ([]*share, error) {
	for {
		sessions := slices.DeleteFunc(p.sessions(), func(s *session) bool { return s.alive.Err() != nil })
		pause := gapFor(sessions) - time.Since(lastCommit)
		if pause <= 0 {
			if shares := p.takeShares(sessions); len(shares) > 0 {
				return shares, nil
			}
			pause = time.Hour
		}
		if err := p.sealed.Await(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func gapFor(sessions []*session) time.Duration {
	gap := commitGap
	for _, s := range sessions {
		switch urgent, backlog := s.outbox.peek(); {
		case urgent:
			return 0
		case backlog:
			gap = backlogGap
		}
	}
	return gap
}

// takeShares leaves some tasks for the next transaction, if they sealed their work under a larger limit.
func (p *Processor) takeShares(sessions []*session) []*share {
	rand.Shuffle(len(sessions), func(i, j int) { sessions[i], sessions[j] = sessions[j], sessions[i] })
	shares := make([]*share, len(sessions))
	var cutting sync.WaitGroup
	for i, room := 0, 2*p.size.limit(); i < len(sessions) && room > 0; i++ {
		s := sessions[i]
		if w, due := s.outbox.take(); due {
			if room -= w.bytes; room <= 0 {
				p.sealed.Ring()
			}
			cutting.Go(func() {
				var err error
				if shares[i], err = s.cut(w); err != nil {
					s.abort(err)
				}
			})
		}
	}
	cutting.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	shares, p.firstMarkers = append(shares, p.firstMarkers...), nil
	return slices.DeleteFunc(shares, func(sh *share) bool { return sh == nil || sh.part.Lease.Err() != nil })
}

func (p *Processor) commit(ctx context.Context, producer kafka.Producer, shares []*share) error {
	limited, cancel := context.WithTimeout(ctx, p.cfg.TransactionTimeout)
	defer cancel()
	var counts Commit
	parts := make([]*txn.Part, len(shares))
	for i, sh := range shares {
		parts[i] = &sh.part
		counts.add(sh.counts)
	}
	began := time.Now()
	err := txn.Commit(limited, producer, p.group, parts)
	if counts.Took = time.Since(began); err == nil {
		notify(p.cfg.Hooks.Committed, counts)
	} else if ctx.Err() == nil {
		notify(p.cfg.Hooks.CommitFailed, err)
	}
	for _, sh := range shares {
		if sh.ended(err); err == nil {
			for _, batch := range append(sh.part.Outputs, sh.part.Changes) {
				batch.Release()
			}
		}
	}
	return err
}
