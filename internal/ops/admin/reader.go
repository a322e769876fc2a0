package admin

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tidwall/btree"
	"go.uber.org/zap"

	"github.com/semel/semel/state"
	"github.com/semel/semel/state/pebble"
	"github.com/semel/semel/txn"
)

const (
	storePage = 4096
	// tailRows bounds what a scan keeps of the changelog. Past that it reads the tail again.
	tailRows = 500_000
)

var errStoreWentBack = errors.New("the store lost data while it was being read; try again")

// reader gives a partition's committed state: a store at its checkpoint, and the changelog after it.
type reader struct {
	*Partition
	// store is nil if the changelog alone is read.
	store      state.Store
	checkpoint state.Checkpoint
}

// openStores returns those of the stores that can be read. The changelog stands in for the others.
func (c *Client) openStores(ctx context.Context, stores []state.Store) (open []state.Store) {
	for _, store := range stores {
		if embedded, ok := store.(*pebble.Store); ok && !embedded.Exists() {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, storeTimeout/2)
		err := store.Open(limited)
		cancel()
		if err == nil {
			open = append(open, store)
		} else if !errors.Is(err, pebble.ErrLocked) {
			c.Logger.Warn("reading without a store", zap.Error(err))
		}
	}
	return open
}

// newReader takes the first store that the changelog can complete. One that does not answer is taken
// off the list, so that it is waited for once.
func (c *Client) newReader(ctx context.Context, p *Partition, stores *[]state.Store) (reader, error) {
	r := reader{Partition: p}
	for _, store := range slices.Clone(*stores) {
		limited, cancel := context.WithTimeout(ctx, storeTimeout/2)
		checkpoint, err := store.Checkpoint(limited, p.Log.Partition)
		cancel()
		if err != nil {
			c.Logger.Warn("reading without a store", zap.Error(err))
			*stores = slices.DeleteFunc(*stores, func(s state.Store) bool { return s == store })
		} else if checkpoint.Changelog == p.Log.Topic.ID.String() && checkpoint.Offset >= p.Start {
			r.store, r.checkpoint = store, checkpoint
			break
		}
	}
	return r, ctx.Err()
}

func (r *reader) name() string {
	if r.store == nil {
		return "changelog"
	}
	return r.store.Name()
}

// fromStore makes one call, and checks that the store still holds all that it held.
func (r *reader) fromStore(ctx context.Context, call func(context.Context) (state.Checkpoint, error)) error {
	if r.store == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	now, err := call(ctx)
	if err == nil && (now.Incarnation != r.checkpoint.Incarnation || now.Offset < r.checkpoint.Offset) {
		err = errStoreWentBack
	}
	return err
}

func (r *reader) tail(ctx context.Context, visit func(*state.Entry)) error {
	return r.Log.Read(ctx, max(r.Start, r.checkpoint.Offset), r.MarkerEnd, func(_ int64, c *txn.Change) error {
		for i := range c.Entries {
			visit(&c.Entries[i])
		}
		return nil
	})
}

func (r *reader) present(e *state.Entry) bool {
	return e.Version >= max(r.Marker.Floor, r.checkpoint.Floor, 1) && e.Flags&state.Removed == 0
}

func kept(e *state.Entry) state.Entry {
	return state.Entry{Key: bytes.Clone(e.Key), Value: bytes.Clone(e.Value), Expiry: e.Expiry, Version: e.Version, Flags: e.Flags}
}

// get returns the entries, expired ones included, by their key's index.
func (r *reader) get(ctx context.Context, keys [][]byte) (map[int]state.Entry, error) {
	found, indexes := map[int]state.Entry{}, map[string]int{}
	for i, key := range keys {
		indexes[string(key)] = i
	}
	err := r.fromStore(ctx, func(ctx context.Context) (state.Checkpoint, error) {
		return r.store.Get(ctx, r.Log.Partition, keys, func(i int, e state.Entry) { found[i] = kept(&e) })
	})
	if err != nil {
		return nil, err
	}
	err = r.tail(ctx, func(e *state.Entry) {
		if i, wanted := indexes[string(e.Key)]; wanted && e.Version >= found[i].Version {
			found[i] = kept(e)
		}
	})
	for i, e := range found {
		if !r.present(&e) {
			delete(found, i)
		}
	}
	return found, err
}

// scan visits the entries with from <= key < to, in order.
func (r *reader) scan(ctx context.Context, from, to []byte, visit func(*state.Entry) error) error {
	for bytes.Compare(from, to) < 0 {
		var changed btree.Map[string, state.Entry]
		upTo := to
		err := r.tail(ctx, func(e *state.Entry) {
			if bytes.Compare(e.Key, from) < 0 || bytes.Compare(e.Key, upTo) >= 0 {
				return
			}
			if changed.Set(string(e.Key), kept(e)); changed.Len() > tailRows {
				_, last, _ := changed.PopMax()
				upTo = last.Key
			}
		})
		if err == nil {
			err = r.merge(ctx, from, upTo, &changed, visit)
		}
		if err != nil {
			return err
		}
		from = upTo
	}
	return nil
}

// merge adds the store's pages to the changed entries, and visits each once nothing can precede it.
func (r *reader) merge(ctx context.Context, from, to []byte, entries *btree.Map[string, state.Entry], visit func(*state.Entry) error) error {
	for bytes.Compare(from, to) < 0 {
		var page []state.Entry
		err := r.fromStore(ctx, func(ctx context.Context) (checkpoint state.Checkpoint, err error) {
			page, checkpoint, err = r.store.Scan(ctx, r.Log.Partition, from, to, storePage)
			return checkpoint, err
		})
		if err != nil {
			return err
		}
		for _, e := range page {
			if newer, _ := entries.Get(string(e.Key)); e.Version > newer.Version {
				entries.Set(string(e.Key), e)
			}
		}
		if from = to; len(page) == storePage {
			from = append(bytes.Clone(page[storePage-1].Key), 0)
		}
		for key, e, ok := entries.Min(); ok && key < string(from); key, e, ok = entries.Min() {
			if entries.PopMin(); r.present(&e) {
				if err := visit(&e); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
