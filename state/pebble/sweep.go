package pebble

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/semel/semel/internal/base/wait"
)

const (
	// The disk holds at most an eighth more than retention asks for.
	sweepsPerRetention = 8
	// A step holds up its partition's writes, so it is short.
	sweepStep = 4096
	// After a step the sweeper rests this many times as long as the step took.
	sweepRest = 4
)

// sweepForever removes old entries, until the database closes.
func (s *Store) sweepForever() {
	interval := max(s.retention/sweepsPerRetention, time.Second)
	for s.retention > 0 && wait.Sleep(s.working, min(interval, time.Minute)) == nil {
		if err := s.sweepIfDue(s.working, time.Now(), interval); err != nil && s.working.Err() == nil {
			s.noteBackgroundError(fmt.Errorf("removing old state: %w", err))
		}
	}
}

// sweepIfDue keeps the time of the last sweep on disk, so that restarts neither put sweeps off
// nor repeat them.
func (s *Store) sweepIfDue(ctx context.Context, now time.Time, interval time.Duration) error {
	stored, err := readValue(s.db, sweptKey)
	if err != nil {
		return err
	}
	if last, n := binary.Varint(stored); n > 0 && now.Sub(time.UnixMilli(last)).Abs() < interval {
		return nil
	}
	for _, p := range s.all() {
		if err := s.sweepRuns(ctx, p, now); err != nil {
			return err
		}
	}
	for from := checkpointKey(0); from != nil; {
		started := time.Now()
		if from, err = s.sweepFrom(from, now); err != nil {
			return err
		}
		if err := wait.Sleep(ctx, sweepRest*time.Since(started)); err != nil {
			return err
		}
	}
	return markSwept(s.db, now, pebble.NoSync)
}

func markSwept(db *pebble.DB, now time.Time, sync *pebble.WriteOptions) error {
	return db.Set(sweptKey, binary.AppendVarint(nil, now.UnixMilli()), sync)
}

// sweepRuns merges all of a partition's runs, once no other merge has any.
func (s *Store) sweepRuns(ctx context.Context, p *partition, now time.Time) error {
	for {
		p.writing.Lock()
		if len(p.runs) == 0 {
			p.writing.Unlock()
			return nil
		}
		if !slices.ContainsFunc(p.runs, func(r *run) bool { return r.merging }) {
			merge := s.beginMerge(p, 0, now)
			p.writing.Unlock()
			return merge(ctx)
		}
		p.writing.Unlock()
		if err := wait.Sleep(ctx, mergePoll); err != nil {
			return err
		}
	}
}

// sweepFrom takes one step through Pebble's entries of a partition. It returns the key to go on from, or nil at the end.
func (s *Store) sweepFrom(from []byte, now time.Time) (next []byte, err error) {
	partition := partitionOf(from)
	p := s.partition(partition)
	p.writing.Lock()
	defer p.writing.Unlock()
	drops := s.dropper(p.contents, 0, now)
	iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: settingsStart})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	batch := s.db.NewBatch()
	defer batch.Close()
	for seen, ok := 0, iter.First(); ok; seen, ok = seen+1, iter.Next() {
		key := iter.Key()
		if seen == sweepStep || partitionOf(key) != partition {
			next = bytes.Clone(key)
			break
		}
		if key[prefixSize-1] != entryTag {
			continue
		}
		e, err := currentEntry(iter)
		if err == nil && drops.isDead(key[prefixSize:], &e) {
			err = batch.Delete(key, nil)
		}
		if err != nil {
			return nil, err
		}
	}
	return next, batch.Commit(pebble.NoSync)
}
