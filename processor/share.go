package processor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/txn"
)

// share is one partition's part of a transaction, and what to do once its outcome is known.
type share struct {
	part   txn.Part
	counts Commit
	// bytes is the memory of the work that it was cut from.
	bytes int
	// ended is given nil if the transaction is known to be committed.
	ended func(error)
}

// ledger is what the committer knows of a session's changelog.
type ledger struct {
	marker txn.Marker
	// known is the offset below which the session knows every committed record.
	known int64
}

// cut turns the session's sealed work into its share of a transaction.
func (s *session) cut(w work) (*share, error) {
	marker := s.ledger.marker
	marker.Version = marker.NextVersion(time.Now())
	marker.Engine, marker.Horizon, marker.Behind = w.snapshot, w.horizon, w.behind
	marker.Instance = s.cfg.Instance
	marker.Serving, _ = s.stores.Serving()
	marker.Inputs = slices.Clone(marker.Inputs)
	for stage, offset := range w.offsets {
		marker.Inputs[stage].Offset = offset
	}
	offsets := groupOffsets(marker.Inputs[:len(w.offsets)], s.partition)
	if len(w.refused) > 0 {
		refused := map[string][]int64{}
		maps.Copy(refused, marker.Refused)
		maps.Copy(refused, w.refused)
		marker.Refused = refused
	}
	changes := s.changelog.NewWriter(marker.Version)
	s.state.Cut(w.mark, marker.Horizon, changes)
	marker.Epochs = slices.DeleteFunc(slices.Clone(marker.Epochs), func(e txn.Epoch) bool { return e.Since <= w.renewedThrough })
	marker.Account(s.ledger.known, changes.Expiry, s.cfg.Retention)
	encoded, err := marker.Encode()
	if err != nil {
		return nil, err
	}
	sh := &share{counts: w.counts, bytes: w.bytes, part: txn.Part{
		Log: s.changelog, Changes: changes.Close(encoded), Known: s.ledger.known, Outputs: w.batches, Offsets: offsets, Lease: s.lease,
	}}
	sh.ended = func(err error) {
		if err != nil {
			s.abort(err)
			return
		}
		// The offset after the marker is the transaction's control record, or somebody's aborted one.
		s.ledger = ledger{marker: marker, known: sh.part.End() + 1}
		s.state.Committed(&marker, encoded, sh.part.End())
		s.announceResults(w.batches)
		s.outbox.confirm()
	}
	return sh, nil
}

// groupOffsets gives the group a task's position in those of the topics that have its partition.
func groupOffsets(inputs []txn.Input, partition int32) (offsets []kafka.Offset) {
	for _, in := range inputs {
		if partition < in.Partitions {
			offsets = append(offsets, kafka.Offset{Topic: in.Topic, Partition: partition, Next: in.Offset})
		}
	}
	return offsets
}

// commitFirst commits a marker that has just been given its sources, and waits for the outcome.
func (t *task) commitFirst(ctx context.Context, log txn.Changelog, known int64, marker txn.Marker) error {
	marker.Version = marker.NextVersion(time.Now())
	encoded, err := marker.Encode()
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	var outcome error
	t.mu.Lock()
	t.firstMarkers = append(t.firstMarkers, &share{
		part: txn.Part{
			Log: log, Changes: log.NewWriter(marker.Version).Close(encoded), Known: known, Lease: t.lease,
			Offsets: groupOffsets(marker.Inputs[:len(t.plan.StagesOf(engine.Source))], t.partition),
		},
		ended: func(err error) { outcome = err; close(ended) },
	})
	t.mu.Unlock()
	t.sealed.Ring()
	if err := wait.For(ctx, ended); err != nil {
		return err
	}
	return outcome
}
