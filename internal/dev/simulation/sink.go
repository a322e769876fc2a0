package simulation

import (
	"context"
	"slices"
	"sync"

	"github.com/semel/semel/state"
)

// Sink is a database that keeps every result that it is given, so that a repeat shows.
type Sink struct {
	Health
	dice *Dice
	name string

	mu        sync.Mutex
	positions map[int32]SinkPosition
	results   []string
}

// SinkPosition has the fields of processor.SinkCheckpoint, whose package's tests import this one.
type SinkPosition struct {
	Topic  string
	Offset int64
}

// NewSink returns an empty sink.
func NewSink(dice *Dice, name string) *Sink {
	return &Sink{dice: dice, name: name, positions: map[int32]SinkPosition{}}
}

// Results returns all that was written.
func (s *Sink) Results() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.results)
}

// SinkClient is one process's way to a sink.
type SinkClient struct {
	link
	sink *Sink
}

// Connect links a process to the sink.
func (s *Sink) Connect(process *Health) SinkClient {
	return SinkClient{link{s.dice, process, &s.Health}, s}
}

// Name implements processor.Sink.
func (c SinkClient) Name() string { return c.sink.name }

// Open implements processor.Sink.
func (c SinkClient) Open(ctx context.Context) error { return c.travel(ctx) }

// Close implements processor.Sink.
func (c SinkClient) Close() error { return nil }

// Position is processor.Sink's Checkpoint.
func (c SinkClient) Position(ctx context.Context, partition int32) (position SinkPosition, err error) {
	err = c.call(ctx, &c.sink.mu, func() error {
		position = c.sink.positions[partition]
		return nil
	})
	return position, err
}

// Write is processor.Sink's Apply.
func (c SinkClient) Write(ctx context.Context, partition int32, previous, next SinkPosition, results []string) error {
	return c.call(ctx, &c.sink.mu, func() error {
		if c.sink.positions[partition] != previous {
			return state.ErrConflict
		}
		c.sink.positions[partition], c.sink.results = next, append(c.sink.results, results...)
		return nil
	})
}
