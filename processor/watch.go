package processor

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/txn"
)

const (
	topicsEvery = 10 * time.Second
	// controlWait is how long one fetch waits for a new choice of store.
	controlWait = 5 * time.Second
)

var errTopicsChanged = errors.New("a topic was recreated or given more partitions")

func (p *Processor) refreshTopics(ctx context.Context) (*txn.Topics, error) {
	topics, err := txn.Prepare(ctx, p.cluster, txn.TopicSpec{Plan: p.plan, DeadLetters: p.cfg.DeadLetterTopic, Retention: p.cfg.Retention})
	if err == nil {
		p.topics.Store(topics)
	}
	return topics, err
}

// watchTopics restores the tasks whose topics have changed under them, which judges the change. It
// also deletes what has been consumed of the repartition topics.
func (p *Processor) watchTopics(ctx context.Context) {
	for wait.Sleep(ctx, topicsEvery) == nil {
		topics, err := p.refreshTopics(ctx)
		if err != nil {
			p.fail(err)
			continue
		}
		for _, s := range p.sessions() {
			if !sameLayout(s.topics, topics) {
				s.abort(errTopicsChanged)
			} else if err := s.trimRepartitionTopics(ctx); err != nil && ctx.Err() == nil {
				s.log.Warn("cannot delete consumed repartition records; trying again later", zap.Error(err))
			}
		}
	}
}

func sameLayout(a, b *txn.Topics) bool {
	same := func(x, y kafka.Topic) bool {
		return x.ID == y.ID && x.Partitions == y.Partitions && x.MaxBatch == y.MaxBatch
	}
	outputs := func(t *txn.Topics) []kafka.Topic {
		return append([]kafka.Topic{t.Changelog, t.DeadLetters, t.Results}, t.Sinks...)
	}
	return slices.EqualFunc(a.Stages, b.Stages, same) && slices.EqualFunc(outputs(a), outputs(b), same)
}

func (s *session) trimRepartitionTopics(ctx context.Context) error {
	marker, _ := s.state.Marker()
	for stage := 1; stage < s.stages(); stage++ {
		topic := s.topics.Stages[stage]
		in, _ := marker.Input(topic.Name)
		if s.partition >= topic.Partitions || in.Offset <= s.trimmed[stage].Load() {
			continue
		}
		if err := s.cluster.Trim(ctx, topic.Name, s.partition, in.Offset); err != nil {
			return err
		}
		s.trimmed[stage].Store(in.Offset)
	}
	return nil
}

func (p *Processor) readFailover(ctx context.Context) (next int64, err error) {
	store, next, err := txn.Failover(ctx, p.cluster, p.topics.Load().Control)
	if err == nil {
		p.stores.Prefer(store)
	}
	return next, err
}

// watchFailover follows the manual choice of a store.
func (p *Processor) watchFailover(ctx context.Context) {
	if len(p.cfg.Stores) < 2 {
		return
	}
	fetcher, err := p.cluster.NewFetcher()
	if err != nil {
		p.stop(err)
		return
	}
	defer fetcher.Close()
	for pace := (wait.Backoff{}); pace.Sleep(ctx) == nil; {
		next, err := p.readFailover(ctx)
		for unchanged := true; err == nil && unchanged; {
			var fetched *kafka.Fetched
			req := kafka.FetchRequest{Topic: p.topics.Load().Control, Offset: next, MaxBytes: 1, Wait: controlWait}
			if fetched, err = fetcher.Fetch(ctx, req); err == nil {
				unchanged = fetched.Next == next
				fetched.Release()
				pace.Reset()
			}
		}
		p.fail(err)
	}
}
