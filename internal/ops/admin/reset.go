package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/processor"
	"github.com/semel/semel/state"
	"github.com/semel/semel/txn"
)

// Reset moves a stopped pipeline to another place in its source.
type Reset struct {
	KeepState bool   `json:"keep_state"`
	Moves     []Move `json:"partitions"`
}

// Move is a partition's next offset before and after. From is -1 if it has none.
type Move struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"`
}

// PlanReset says what a reset would do, and changes nothing.
func (c *Client) PlanReset(ctx context.Context, to processor.Start, keepState bool) (*Reset, error) {
	if err := c.RequireStopped(ctx); err != nil {
		return nil, err
	}
	source, err := c.Source(ctx)
	if err != nil {
		return nil, err
	}
	partitions, err := c.Partitions(ctx, c.Plan.Name)
	if err != nil && !errors.Is(err, ErrNoTopic) {
		return nil, err
	}
	reset := &Reset{KeepState: keepState}
	for n := range source.Partitions {
		move := Move{Partition: n, From: txn.NotStarted}
		if int(n) < len(partitions) {
			move.From = partitions[n].Offset()
		}
		if move.To, err = c.Cluster.Offset(ctx, source.Name, n, kafka.Position(to.Latest, to.Time)); err != nil {
			return nil, err
		}
		reset.Moves = append(reset.Moves, move)
	}
	return reset, nil
}

// ApplyReset writes every partition's marker in one transaction, so it happens whole or not at all.
func (c *Client) ApplyReset(ctx context.Context, reset *Reset) error {
	topics, err := c.Prepare(ctx, !reset.KeepState)
	if err != nil {
		return err
	}
	producer, err := c.Producer(ctx, "maintenance", topics.Changelog)
	if err != nil {
		return err
	}
	defer producer.Close()
	partitions, err := c.Partitions(ctx, c.Plan.Name)
	if err != nil {
		return err
	}
	if len(partitions) != len(reset.Moves) {
		return fmt.Errorf("%s has %d partitions and the source has %d; delete the changelog and empty the stores, or give the pipeline a new name",
			topics.Changelog.Name, len(partitions), len(reset.Moves))
	}
	var parts []*txn.Part
	for _, move := range reset.Moves {
		p := &partitions[move.Partition]
		marker, err := c.markerAfter(ctx, topics, p, move.To, reset.KeepState)
		if err != nil {
			return err
		}
		encoded, err := marker.Encode()
		if err != nil {
			return err
		}
		parts = append(parts, &txn.Part{Log: p.Log, Changes: p.Log.NewWriter(marker.Version).Close(encoded), Known: p.End})
	}
	// An instance that starts after this check writes a marker, and then only one of the two commits.
	if err := c.RequireStopped(ctx); err != nil {
		return err
	}
	return txn.Commit(ctx, producer, nil, parts)
}

func (c *Client) markerAfter(ctx context.Context, topics *txn.Topics, p *Partition, offset int64, keepState bool) (txn.Marker, error) {
	source := topics.Stages[0]
	before := txn.Marker{Horizon: state.BeforeTime}
	if p.Marker != nil {
		before = *p.Marker
	} else if keepState && p.Start > 0 {
		return before, fmt.Errorf("%s/%d has lost its records, so there is no state to keep; leave out --keep-state", p.Log.Topic.Name, p.Log.Partition)
	}
	version := before.NextVersion(time.Now())
	after := txn.Marker{Floor: version, Horizon: state.BeforeTime, Refused: before.Refused}
	if keepState {
		if err := before.CheckStop(time.Now(), c.Pipeline.State.Retention); err != nil {
			return before, fmt.Errorf("%w; leave out --keep-state", err)
		}
		after = before
	}
	after.Version, after.FirstPartitions, after.Inputs = version, source.Partitions, []txn.Input{txn.InputAt(source, offset)}
	for _, topic := range topics.Stages[1:] {
		// Records on their way between two steps have left their trace in the first, so they go with the state.
		in, known := before.Input(topic.Name)
		if !keepState || !known || in.ID != topic.ID.String() {
			in = txn.InputAt(topic, 0)
			if p.Log.Partition < topic.Partitions {
				var err error
				if in.Offset, err = c.Cluster.Offset(ctx, topic.Name, p.Log.Partition, kafka.Latest); err != nil {
					return after, err
				}
			}
		}
		after.Inputs = append(slices.Clip(after.Inputs), in)
	}
	return after, nil
}
