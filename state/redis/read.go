package redis

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/state"
)

const (
	// keysPerRead keeps a script to a few milliseconds.
	keysPerRead = 8192
	readTries   = 8
)

var errRestless = errors.New("the checkpoint moved during each try of a large read")

// Checkpoint implements state.Store.
func (s *Store) Checkpoint(ctx context.Context, partition int32) (state.Checkpoint, error) {
	return s.Get(ctx, partition, nil, nil)
}

// Get implements state.Store.
func (s *Store) Get(ctx context.Context, partition int32, keys [][]byte, found func(int, state.Entry)) (state.Checkpoint, error) {
	var reply []string
	err := errRestless
	for try := 0; try < readTries && errors.Is(err, errRestless); try++ {
		reply, err = s.lookUp(ctx, partition, keys)
	}
	if err != nil {
		return state.Checkpoint{}, err
	}
	var buffer []byte
	for i, stored := range reply[1:] {
		if stored == "" {
			continue
		}
		buffer = append(buffer[:0], stored...)
		e, err := storedentry.Parse(buffer)
		if err != nil {
			return state.Checkpoint{}, s.client.Named(err)
		}
		found(i, e)
	}
	return s.parseCheckpoint(reply[0])
}

// lookUp returns the checkpoint and each key's entry. All its scripts must see one checkpoint,
// or one of them might have run on a server that had lost data and has since caught up.
func (s *Store) lookUp(ctx context.Context, partition int32, keys [][]byte) ([]string, error) {
	var all []string
	args := newArguments()
	defer args.release()
	for all == nil || len(keys) > 0 {
		chunk := keys[:min(len(keys), keysPerRead)]
		keys = keys[len(chunk):]
		args.reset()
		for _, key := range chunk {
			args.add(key)
		}
		reply, err := s.runWith(ctx, getScript, partition, args)
		switch {
		case err != nil:
			return nil, err
		case all == nil:
			all = reply
		case reply[0] != all[0]:
			return nil, s.client.Named(errRestless)
		default:
			all = append(all, reply[1:]...)
		}
	}
	return all, nil
}

// Scan implements state.Store. It finds no history: this store keeps none.
func (s *Store) Scan(ctx context.Context, partition int32, from, to []byte, limit int) ([]state.Entry, state.Checkpoint, error) {
	reply, err := s.run(ctx, scanScript, partition, []any{string(from), string(to), limit})
	if err != nil {
		return nil, state.Checkpoint{}, err
	}
	entries := make([]state.Entry, 0, len(reply)/2)
	for pair := range slices.Chunk(reply[1:], 2) {
		e, err := storedentry.Parse([]byte(pair[1]))
		if err != nil {
			return nil, state.Checkpoint{}, s.client.Named(err)
		}
		e.Key = []byte(pair[0])
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b state.Entry) int { return bytes.Compare(a.Key, b.Key) })
	checkpoint, err := s.parseCheckpoint(reply[0])
	return entries[:min(limit, len(entries))], checkpoint, err
}

func (s *Store) parseCheckpoint(encoded string) (state.Checkpoint, error) {
	checkpoint, err := state.ParseCheckpoint([]byte(encoded))
	return checkpoint, s.client.Named(err)
}
