package processor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/semel/semel/internal/base/wait"
)

// startLimit is how long a start waits for a cluster that answers, but lacks a leader or replicas.
const startLimit = 5 * time.Minute

// connect tries all servers at once, so that one that is out of reach is named soon.
func (p *Processor) connect(ctx context.Context) error {
	group, connecting := errgroup.WithContext(ctx)
	group.Go(func() error { return p.stores.AwaitStart(connecting) })
	group.Go(func() error { return p.awaitSinks(connecting) })
	group.Go(func() error {
		cluster, err := p.dial(connecting)
		if err != nil {
			return err
		}
		p.cluster = cluster
		return p.awaitCluster(connecting, p.survey)
	})
	if err := group.Wait(); err != nil {
		return err
	}
	warnings := p.topics.Load().Warnings
	for _, topic := range slices.Sorted(maps.Keys(warnings)) {
		for _, warning := range warnings[topic] {
			p.log.Warn("a topic is not as safe as it should be: "+warning, zap.String("topic", topic))
		}
	}
	return p.awaitCluster(ctx, p.signClaim)
}

// survey learns from Kafka what the tasks need.
func (p *Processor) survey(ctx context.Context) error {
	topics, err := p.refreshTopics(ctx)
	if err != nil {
		return err
	}
	if _, err := p.readFailover(ctx); err != nil || !p.cfg.endIsKnown() {
		return err
	}
	return p.fixEnds(ctx, topics)
}

// awaitCluster repeats a step of the start, while the cluster may recover by itself.
func (p *Processor) awaitCluster(ctx context.Context, step func(context.Context) error) error {
	began := time.Now()
	for pace := (wait.Backoff{}); ; {
		err := step(ctx)
		if err == nil || incurable(err) || pace.Sleep(ctx) != nil {
			return err
		}
		if time.Since(began) > startLimit {
			return fmt.Errorf("gave up starting after %s: %w", startLimit, err)
		}
		p.log.Warn("cannot start yet; trying again", zap.Error(err))
	}
}
