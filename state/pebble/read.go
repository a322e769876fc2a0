package pebble

import (
	"bytes"
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/internal/base/keysort"
	"github.com/semel/semel/state"
)

// Checkpoint implements state.Store.
func (s *Store) Checkpoint(ctx context.Context, partition int32) (checkpoint state.Checkpoint, err error) {
	err = s.use(ctx, func() error {
		checkpoint, err = s.readCheckpoint(partition)
		return err
	})
	return checkpoint, err
}

// Get implements state.Store.
func (s *Store) Get(ctx context.Context, partition int32, keys [][]byte, found func(int, state.Entry)) (state.Checkpoint, error) {
	return s.read(ctx, partition, func(iter *pebble.Iterator) error {
		var sorter keysort.Sorter
		var key []byte
		// In key order, each seek goes on from the blocks that the last one loaded.
		for _, item := range sorter.Sort(len(keys), func(i int) []byte { return keys[i] }) {
			key = appendEntryKey(key[:0], partition, keys[item.Index])
			if !iter.SeekPrefixGE(key) {
				if err := errors.Join(iter.Error(), ctx.Err()); err != nil {
					return err
				}
				continue
			}
			e, err := currentEntry(iter)
			if err != nil {
				return err
			}
			found(item.Index, e)
		}
		return nil
	})
}

// Scan implements state.Store.
func (s *Store) Scan(ctx context.Context, partition int32, from, to []byte, limit int) ([]state.Entry, state.Checkpoint, error) {
	var entries []state.Entry
	checkpoint, err := s.read(ctx, partition, func(iter *pebble.Iterator) error {
		if entries = nil; bytes.Compare(from, to) >= 0 {
			return nil
		}
		iter.SetBounds(appendEntryKey(nil, partition, from), appendEntryKey(nil, partition, to))
		for ok := iter.First(); ok && len(entries) < limit; ok = iter.Next() {
			e, err := currentEntry(iter)
			if err != nil {
				return err
			}
			e.Key, e.Value = bytes.Clone(iter.Key()[prefixSize:]), bytes.Clone(e.Value)
			entries = append(entries, e)
		}
		return nil
	})
	return entries, checkpoint, err
}

// read runs visit on a fixed view of the partition, and returns that view's checkpoint.
func (s *Store) read(ctx context.Context, partition int32, visit func(*pebble.Iterator) error) (checkpoint state.Checkpoint, err error) {
	err = s.use(ctx, func() error {
		first := checkpointKey(partition)
		iter, err := s.db.NewIter(&pebble.IterOptions{LowerBound: first, UpperBound: appendPrefix(nil, partition, entryTag+1)})
		if err != nil {
			return err
		}
		if checkpoint = (state.Checkpoint{}); iter.SeekPrefixGE(first) {
			checkpoint, err = state.ParseCheckpoint(iter.Value())
		}
		if err = errors.Join(err, iter.Error()); err == nil {
			err = visit(iter)
		}
		return errors.Join(err, iter.Close())
	})
	return checkpoint, err
}

func currentEntry(iter *pebble.Iterator) (state.Entry, error) {
	value, err := iter.ValueAndErr()
	if err != nil {
		return state.Entry{}, err
	}
	return storedentry.Parse(value)
}

func (s *Store) readCheckpoint(partition int32) (state.Checkpoint, error) {
	encoded, err := readValue(s.db, checkpointKey(partition))
	if err != nil {
		return state.Checkpoint{}, err
	}
	return state.ParseCheckpoint(encoded)
}

// readValue returns nil for a key that is absent.
func readValue(db *pebble.DB, key []byte) ([]byte, error) {
	value, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return bytes.Clone(value), closer.Close()
}
