package filerun

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/tidwall/btree"
	"go.uber.org/zap"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/state"
)

const (
	// entryOverhead is roughly what a map spends on an entry beside its bytes, while it grows.
	entryOverhead = 160
	spillBatch    = 1 << 20
)

// spillingState implements engine.State in memory. When live entries outgrow the budget, they move
// to a temporary database.
type spillingState struct {
	budget, used int64
	recent       map[string]held
	timers       btree.Map[string, held]
	liveTimers   int
	dir          string
	disk         *pebble.DB
}

// held is an entry without its key: flags, expiry and value.
type held []byte

const heldHeader = 9

func hold(e *state.Entry) held {
	h := append(make([]byte, 0, heldHeader+len(e.Value)), byte(e.Flags))
	return append(binary.BigEndian.AppendUint64(h, uint64(e.Expiry)), e.Value...)
}

func (h held) entry(key []byte) state.Entry {
	return state.Entry{Key: key, Flags: state.Flags(h[0]), Expiry: int64(binary.BigEndian.Uint64(h[1:])), Value: h[heldHeader:]}
}

func (*spillingState) Want([]byte) {}
func (*spillingState) Load() error { return nil }

func (s *spillingState) Get(key []byte) (engine.Stored, bool, error) {
	h, found := s.recent[string(key)]
	switch {
	case key[0] == state.TimerPrefix:
		h, found = s.timers.Get(string(key))
	case !found && s.disk != nil:
		value, closer, err := s.disk.Get(key)
		if errors.Is(err, pebble.ErrNotFound) {
			break
		}
		if err != nil {
			return engine.Stored{}, false, s.failed(err)
		}
		defer closer.Close()
		h, found = bytes.Clone(value), true
	}
	if !found {
		return engine.Stored{}, false, nil
	}
	e := h.entry(key)
	return engine.Stored{Value: e.Value, Expiry: e.Expiry}, e.Flags&state.Removed == 0, nil
}

func (s *spillingState) Put(e *state.Entry) {
	switch {
	case e.Key[0] == state.HistoryPrefix:
	case e.Key[0] == state.TimerPrefix && e.Flags&state.Removed != 0:
		s.timers.Delete(string(e.Key))
	case e.Key[0] == state.TimerPrefix:
		s.timers.Set(string(e.Key), hold(e))
	default:
		if s.recent == nil {
			s.recent = map[string]held{}
		}
		h := hold(e)
		if old, found := s.recent[string(e.Key)]; found {
			s.used -= cost(len(e.Key), old)
		}
		s.recent[string(e.Key)] = h
		s.used += cost(len(e.Key), h)
	}
}

func cost(keySize int, h held) int64 { return int64(keySize + len(h) + entryOverhead) }

func (s *spillingState) Scan(from, to []byte, limit int) (timers []state.Entry, _ error) {
	s.timers.Ascend(string(from), func(key string, h held) bool {
		if key >= string(to) || len(timers) == limit {
			return false
		}
		timers = append(timers, slices.Clone(h).entry([]byte(key)))
		return true
	})
	return timers, nil
}

// trim brings memory within the budget, given the stream time below which nothing is read again.
func (s *spillingState) trim(horizon int64) error {
	s.dropFiredTimers(horizon)
	if s.used <= s.budget {
		return nil
	}
	if s.disk == nil {
		maps.DeleteFunc(s.recent, func(key string, h held) bool {
			e := h.entry(nil)
			if !e.Live(horizon) {
				s.used -= cost(len(key), h)
			}
			return !e.Live(horizon)
		})
		if s.used <= s.budget/2 {
			return nil
		}
	}
	return s.failed(s.spill())
}

// dropFiredTimers sweeps each time that their number has doubled.
func (s *spillingState) dropFiredTimers(horizon int64) {
	if s.timers.Len() <= 2*s.liveTimers {
		return
	}
	keys, timers := s.timers.KeyValues()
	for i, h := range timers {
		if e := h.entry(nil); !e.Live(horizon) {
			s.timers.Delete(keys[i])
		}
	}
	s.liveTimers = s.timers.Len()
}

func (s *spillingState) spill() (err error) {
	if s.disk == nil {
		if s.dir, err = os.MkdirTemp("", "semel-input-"); err != nil {
			return err
		}
		options := &pebble.Options{DisableWAL: true, CacheSize: 64 << 20, MemTableSize: 16 << 20, Logger: zap.NewNop().Sugar()}
		options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
		if s.disk, err = pebble.Open(s.dir, options); err != nil {
			return err
		}
	}
	batch := s.disk.NewBatch()
	defer batch.Close()
	for _, key := range slices.Sorted(maps.Keys(s.recent)) {
		if err := batch.Set([]byte(key), s.recent[key], nil); err != nil {
			return err
		}
		if batch.Len() > spillBatch {
			if err := batch.Commit(pebble.NoSync); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	clear(s.recent)
	s.used = 0
	if err := batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	return s.disk.Flush()
}

func (s *spillingState) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the state has outgrown state.memory, and cannot be kept in %s; set TMPDIR to a directory with room: %w", os.TempDir(), err)
}

func (s *spillingState) close() (err error) {
	if s.disk != nil {
		err = s.disk.Close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}
