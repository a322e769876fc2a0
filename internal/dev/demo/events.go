package demo

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/dev/generate"
)

const eventsPerRun = 30_000

// events is the demo's producer and consumer. A retry has its original's bytes, so bytes identify.
type events struct {
	client         *kgo.Client
	all            []*kgo.Record
	sent, received int
	written        map[string]int
	nextOffset     [partitions]int64
}

func newEvents(ctx context.Context, client *kgo.Client, runs int) (*events, error) {
	e := &events{client: client, written: map[string]int{}}
	_, err := generate.Run(ctx, generate.Config{
		Kind: generate.Events, Count: int64(runs * eventsPerRun), Duplicates: 0.2, Rate: 1000, Seed: 1, Start: time.Now().Add(-10 * time.Minute),
	}, e)
	return e, err
}

func (e *events) Send(key string, value []byte) error {
	e.all = append(e.all, &kgo.Record{Topic: input, Key: []byte(key), Value: slices.Clone(value)})
	return nil
}

func (e *events) Flush() error { return nil }

// keepBusy sends half of a run's events, waits for results, and sends the rest.
func (e *events) keepBusy(ctx context.Context) error {
	before := e.received
	err := e.produce(ctx, eventsPerRun/2)
	for err == nil && e.received < before+eventsPerRun/4 {
		err = e.poll(ctx)
	}
	return errors.Join(err, e.produce(ctx, eventsPerRun/2))
}

func (e *events) produce(ctx context.Context, count int) error {
	e.sent += count
	return e.client.ProduceSync(ctx, e.all[e.sent-count:e.sent]...).FirstErr()
}

func (e *events) poll(ctx context.Context) error {
	fetches := e.client.PollFetches(ctx)
	fetches.EachRecord(func(r *kgo.Record) {
		e.nextOffset[r.Partition] = r.Offset + 1
		if !r.Attrs.IsControl() {
			e.received++
			e.written[string(r.Value)]++
		}
	})
	return fetches.Err()
}

func (e *events) readToEnd(ctx context.Context) error {
	ends, err := kadm.NewClient(e.client).ListEndOffsets(ctx, output)
	err = errors.Join(err, ends.Error())
	for partition, end := range ends[output] {
		for err == nil && e.nextOffset[partition] < end.Offset {
			err = e.poll(ctx)
		}
	}
	return err
}

type tally struct{ in, different, out, lost, doubled int }

func (e *events) tally() tally {
	different := map[string]bool{}
	for _, r := range e.all {
		different[string(r.Value)] = true
	}
	t := tally{in: len(e.all), different: len(different), out: e.received}
	for event := range different {
		t.lost += max(1-e.written[event], 0)
		t.doubled += max(e.written[event]-1, 0)
	}
	return t
}
