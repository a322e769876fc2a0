package overlay

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/state"
)

// Access is a task's view of a partition. It implements engine.State.
type Access struct {
	ctx       context.Context
	partition *Partition
	waiting   func() (done func())
	err       error

	// wanted holds the keys for the next read, which point into keys. Asked finds them by their hashes.
	wanted [][]byte
	keys   []byte
	asked  map[uint64]int
	// answers are held back until the store's checkpoint has been checked.
	answers []state.Entry
	values  []byte
}

var _ engine.State = (*Access)(nil)

// Access returns the partition's one view. Its reads end with the context. It calls waiting when
// no store can serve, and done when that is over.
func (p *Partition) Access(ctx context.Context, waiting func() (done func())) *Access {
	return &Access{ctx: ctx, partition: p, waiting: waiting, asked: map[uint64]int{}}
}

// Err is the error that has ended the view, if any. What was written since the last seal is then void.
func (a *Access) Err() error { return a.err }

// Want implements engine.State.
func (a *Access) Want(key []byte) {
	// If the tag is another key's, which is rare, Get will read this one by itself.
	if hash := hashOf(key); !a.partition.journal.index.has(tagOf(hash)) {
		a.want(key, hash)
	}
}

// find returns the key's record, which is nil if the key is certainly new.
func (a *Access) find(key []byte, hash uint64) record {
	r, _, _ := a.partition.journal.find(key, hash)
	if r == nil {
		a.want(key, hash)
	}
	return r
}

// want adds a key that the journal lacks to the next read, unless it is certainly new. The filter
// knows nothing of tables.
func (a *Access) want(key []byte, hash uint64) {
	if !state.InTable(key) && a.partition.filter.certainlyNew(hash) || !a.fits(key, nil) {
		return
	}
	if i, asked := a.asked[hash]; !asked || !bytes.Equal(a.wanted[i], key) {
		a.asked[hash], a.keys = len(a.wanted), append(a.keys, key...)
		a.wanted = append(a.wanted, slices.Clip(a.keys[len(a.keys)-len(key):]))
	}
}

func (a *Access) fits(key, value []byte) bool {
	if a.err == nil && (len(key) == 0 || len(key) > state.MaxKeySize || len(value) > state.MaxValueSize) {
		a.err = fmt.Errorf("%w: a state entry has a key of %d bytes and a value of %d, and the limits are %d and %d; keep less under one key",
			state.ErrUnusable, len(key), len(value), state.MaxKeySize, state.MaxValueSize)
	}
	return a.err == nil
}

// Load implements engine.State.
func (a *Access) Load() error {
	if a.err != nil || len(a.wanted) == 0 {
		return a.err
	}
	p := a.partition
	checkpoint, err := a.read("read", len(a.wanted), func(ctx context.Context, s state.Store) (state.Checkpoint, error) {
		a.answers, a.values = a.answers[:0], a.values[:0]
		for _, key := range a.wanted {
			a.answers = append(a.answers, absent(key))
		}
		return s.Get(ctx, p.log.Partition, a.wanted, func(i int, e state.Entry) {
			a.values = append(a.values, e.Value...)
			e.Key, e.Value = a.wanted[i], a.values[len(a.values)-len(e.Value):]
			a.answers[i] = e
		})
	})
	if a.err = err; err != nil {
		return err
	}
	for i := range a.answers {
		e := &a.answers[i]
		if p.restored.Hides(checkpoint, e) {
			*e = absent(e.Key)
		}
		hash := hashOf(e.Key)
		// The key may have been written since it was wanted.
		if r, _, _ := p.journal.find(e.Key, hash); r == nil {
			p.journal.put(e, hash, true)
		}
	}
	clear(a.wanted)
	clear(a.answers)
	clear(a.asked)
	a.wanted, a.keys = a.wanted[:0], a.keys[:0]
	return nil
}

func absent(key []byte) state.Entry { return state.Entry{Key: key, Flags: state.Removed} }

// Get implements engine.State.
func (a *Access) Get(key []byte) (engine.Stored, bool, error) {
	if r := a.present(key); r != nil {
		return engine.Stored{Value: r.value(), Expiry: r.expiry()}, true, nil
	}
	return engine.Stored{}, false, a.err
}

// Entry is Get for a caller that needs the flags too.
func (a *Access) Entry(key []byte) (state.Entry, bool, error) {
	if r := a.present(key); r != nil {
		return r.entry(), true, nil
	}
	return state.Entry{}, false, a.err
}

// present returns nil if the key is absent or removed, or the view has ended.
func (a *Access) present(key []byte) record {
	hash := hashOf(key)
	r := a.find(key, hash)
	if len(a.wanted) > 0 && a.Load() == nil {
		r = a.find(key, hash)
	}
	if a.err != nil || r == nil || state.Flags(r[flagsAt])&state.Removed != 0 {
		return nil
	}
	return r
}

// Put implements engine.State.
func (a *Access) Put(e *state.Entry) {
	if a.fits(e.Key, e.Value) {
		a.partition.put(e)
	}
}

// Scan implements engine.State.
func (a *Access) Scan(from, to []byte, limit int) ([]state.Entry, error) {
	var found []state.Entry
	for a.err == nil && len(found) < limit && bytes.Compare(from, to) < 0 {
		var page []state.Entry
		page, from = a.scanPage(from, to, limit)
		found = append(found, page...)
	}
	return found[:min(limit, len(found))], a.err
}

// scanPage reads one page of timers from a store, and corrects it with the journal, which is newer.
// Only the first limit entries are sure to have no gap. The next page starts at next.
func (a *Access) scanPage(from, to []byte, limit int) (page []state.Entry, next []byte) {
	p := a.partition
	checkpoint, err := a.read("scan", limit, func(ctx context.Context, s state.Store) (checkpoint state.Checkpoint, err error) {
		page, checkpoint, err = s.Scan(ctx, p.log.Partition, from, to, limit)
		return checkpoint, err
	})
	if a.err = err; err != nil {
		return nil, to
	}
	if len(page) == limit {
		to = append(bytes.Clone(page[limit-1].Key), 0)
	}
	timers := p.timers.update(p.journal)
	page = slices.DeleteFunc(page, func(e state.Entry) bool {
		return p.restored.Hides(checkpoint, &e) || e.Flags&state.Removed != 0 || timers.Contains(string(e.Key))
	})
	fromStore := len(page)
	timers.Ascend(string(from), func(name string) bool {
		if name >= string(to) {
			return false
		}
		key := []byte(name)
		r, _, _ := p.journal.find(key, hashOf(key))
		if e := r.entry(); e.Flags&state.Removed == 0 {
			e.Key, e.Value = key, bytes.Clone(e.Value)
			page = append(page, e)
		}
		return len(page)-fromStore < limit
	})
	slices.SortFunc(page, func(a, b state.Entry) int { return bytes.Compare(a.Key, b.Key) })
	return page, to
}
