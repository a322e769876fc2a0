package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
)

// sweeper finds the transactions that were stranded by a process that has not come back.
type sweeper struct {
	*Client
	idPrefix string
	// earlierEnds are where the partitions ended at the last sweep.
	earlierEnds map[place]int64
	// suspects were open at the last sweep, although their coordinator had ended them.
	suspects []openTransaction
}

// NewSweeper implements Cluster.
func (c *Client) NewSweeper(idPrefix string) Sweeper { return &sweeper{Client: c, idPrefix: idPrefix} }

func (s *sweeper) Sweep(ctx context.Context, topics []Topic) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A partition that is away has its turn when it is back.
	earlier, ends, places := s.earlierEnds, map[place]int64{}, placesOf(topics)
	for at, end := range s.listOffsets(ctx, places, Latest, readUncommitted) {
		if end.err == nil {
			ends[at] = end.value
		}
	}
	s.earlierEnds = ends
	var held []place
	for at, readable := range s.listOffsets(ctx, slices.Collect(maps.Keys(ends)), Latest, readCommitted) {
		if readable.err == nil && readable.value < earlier[at] {
			held = append(held, at)
		}
	}
	open, _, err := s.openOn(ctx, held)
	old := map[int64][]openTransaction{}
	for _, t := range open {
		if t.firstOffset < earlier[t.place] {
			old[t.producerID] = append(old[t.producerID], t)
		}
	}
	suspects := s.suspects
	if s.suspects = nil; err != nil || len(old) == 0 {
		return err
	}
	owners, err := s.admin.ListTransactions(ctx, slices.Collect(maps.Keys(old)), nil)
	for id, owner := range owners {
		seen := old[owner.ProducerID]
		if !strings.HasPrefix(id, s.idPrefix) || len(seen) == 0 {
			continue
		}
		last, fault := s.lastTransaction(ctx, id)
		if fault == nil && last.ended() {
			// By the next sweep a writer that still runs has given up its epoch: see endTimeout.
			s.suspects = append(s.suspects, seen...)
			fault = s.repair(ctx, slices.DeleteFunc(seen, func(t openTransaction) bool { return !slices.Contains(suspects, t) }), last)
		}
		err = errors.Join(fault, err)
	}
	return err
}
