package pebble

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/semel/semel/internal/backend/hashrun"
	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/state"
)

const (
	// A run is merged with the newer ones once they are so many times its size. Few merges matter
	// more than few runs, since a search passes over most runs by their filters.
	growth = 7
	// The oldest run waits only for oldestGrowth, once it is large. That bounds the disk that replaced values take.
	oldestGrowth = 2
	largeRun     = 32 << 20
	// leastMerged keeps a small run from being copied again with each write after it.
	leastMerged = 4
	// At mostRuns, writes wait for merges.
	mostRuns = 96

	mergeRetry = 10 * time.Second
	mergePoll  = 10 * time.Millisecond
)

// dueForMerge returns the index from which runs should become one, or their number if none should.
func dueForMerge(runs []*run) int {
	from, newer := len(runs), int64(0)
	for i := len(runs) - 1; i >= 0 && !runs[i].merging; i-- {
		size, count := runs[i].Size, len(runs)-i
		if count >= leastMerged && (newer >= growth*size || len(runs) >= mostRuns) || i == 0 && newer >= oldestGrowth*max(size, largeRun) {
			from = i
		}
		newer += size
	}
	return from
}

// mergeIfDue needs the partition's lock for writing.
func (s *Store) mergeIfDue(p *partition) {
	if from := dueForMerge(p.runs); from < len(p.runs) && time.Now().After(p.mergeAfter) {
		merge := s.beginMerge(p, from, time.Now())
		s.background.Go(func() {
			if err := merge(s.working); err != nil && s.working.Err() == nil {
				s.noteBackgroundError(fmt.Errorf("merging runs: %w", err))
			}
		})
	}
}

// awaitMerges keeps writes from outrunning merges without bound.
func (s *Store) awaitMerges(ctx context.Context, p *partition) error {
	for len(p.current().runs) >= mostRuns && s.damage.Load() == nil {
		p.writing.Lock()
		s.mergeIfDue(p)
		p.writing.Unlock()
		if err := wait.Sleep(ctx, mergePoll); err != nil {
			return fmt.Errorf("merges have fallen behind, so the disk may be full or too slow: %w", err)
		}
	}
	return nil
}

// beginMerge needs the partition's lock for writing, and what it returns must be called without that.
func (s *Store) beginMerge(p *partition, from int, now time.Time) func(context.Context) error {
	inputs, drops := p.runs[from:], s.dropper(p.contents, from, now)
	for _, r := range inputs {
		r.merging = true
	}
	return func(ctx context.Context) error {
		merged, err := s.merge(ctx, inputs, drops)
		p.writing.Lock()
		defer p.writing.Unlock()
		at := slices.Index(p.runs, inputs[0])
		if at < 0 {
			return removeRuns(merged) // The partition was dropped.
		}
		if err == nil {
			c := change{scratch: new(scratch), contents: p.contents}
			c.runs = replaced(p.runs, at, at+len(inputs), merged)
			// The new list must be on disk before the old files go.
			err = s.write(p, c, pebble.Sync)
		}
		if err != nil {
			for _, r := range inputs {
				r.merging = false
			}
			p.mergeAfter = time.Now().Add(mergeRetry)
			return errors.Join(err, removeRuns(merged))
		}
		s.mergeIfDue(p)
		return removeRuns(inputs...)
	}
}

var mergeWriters = sync.Pool{New: func() any { return new(hashrun.Writer) }}

func (s *Store) merge(ctx context.Context, inputs []*run, drops dropper) (*run, error) {
	var entries, size int64
	for _, r := range inputs {
		entries, size = entries+r.Entries, size+r.Size-r.DirectorySize()
	}
	// A long merge must not hold up the short ones, which keep the number of runs down.
	turns := s.shortMerges
	if size > largeRun {
		turns = s.longMerges
	}
	if err := turns.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer turns.Release(1)
	w := mergeWriters.Get().(*hashrun.Writer)
	defer mergeWriters.Put(w)
	return s.writeRun(w, entries, size, func() error {
		return hashrun.Merge(readersOf(inputs), drops.copyTo(ctx, w))
	})
}

// dropper says which entries a new run leaves out. The zero value keeps all.
type dropper struct {
	// isOldest says that no older value of a key can come to light.
	isOldest bool
	// Entries that were written before oldest stay only if they are live.
	oldest     int64
	checkpoint state.Checkpoint
}

// dropper is for the run that will replace those from an index on.
func (s *Store) dropper(c contents, from int, now time.Time) dropper {
	d := dropper{isOldest: from == 0, oldest: state.BeforeTime, checkpoint: c.checkpoint}
	if s.retention > 0 {
		d.oldest = now.Add(-s.retention).UnixMilli()
	}
	return d
}

func (d *dropper) isDead(key []byte, e *state.Entry) bool {
	c := &d.checkpoint
	leftover := e.Version < c.Floor || state.InTable(key) && e.Version < c.TableFloor
	return e.Flags&state.Removed != 0 || e.Version < d.oldest && (leftover || !e.Live(c.Horizon))
}

func (d dropper) copyTo(ctx context.Context, w *hashrun.Writer) hashrun.Visit {
	const checkEvery = 1024
	seen := 0
	return func(hash uint64, key, value []byte) error {
		if seen++; seen%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if d.isOldest {
			if e, err := storedentry.Parse(value); err != nil || d.isDead(key, &e) {
				return err
			}
		}
		w.Add(hash, key, value)
		return nil
	}
}
