package pebble

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/internal/base/keysort"
	"github.com/semel/semel/state"
)

const (
	// From this many entries on, a batch is written as a finished table. That skips the log, the
	// memtable and the flush, which cost more than the table's few syncs.
	ingestThreshold = 2048
	stagingDir      = "staging"

	concurrentWrites = 4
	readAhead        = 32
)

type scratch struct {
	sorter     keysort.Sorter
	key, value []byte
	// warmth keeps the compiler from dropping the reads of warm.
	warmth byte
}

// change is what one Apply writes.
type change struct {
	*scratch
	partition  int32
	receipt    uint64
	checkpoint []byte
	entries    []state.Entry
}

// Apply implements state.Store.
func (s *Store) Apply(ctx context.Context, partition int32, previous, next state.Checkpoint, entries []state.Entry) error {
	expected, replacement, err := storedentry.EncodeCheckpoints(previous, next)
	if err != nil {
		return s.named(err)
	}
	c := change{partition: partition, checkpoint: replacement, entries: entries}
	select {
	case c.scratch = <-s.scratch:
		defer func() { s.scratch <- c.scratch }()
	case <-ctx.Done():
		return s.named(ctx.Err())
	}
	return s.use(ctx, func() error {
		writer := s.writer(partition)
		writer.Lock()
		defer writer.Unlock()
		c.receipt = writer.receipt
		current, err := readValue(s.db, checkpointKey(partition))
		switch {
		case err != nil:
			return err
		case !bytes.Equal(current, expected):
			return state.ErrConflict
		case len(entries) >= ingestThreshold:
			err = s.ingest(ctx, c)
		default:
			err = s.commit(c)
		}
		if err == nil {
			writer.receipt++
			s.publishProgress(partition, next.Offset)
		}
		return err
	})
}

// commit does not sync: a crash loses a suffix of the log, and the changelog has that.
func (s *Store) commit(c change) error {
	batch := s.db.NewBatch()
	defer batch.Close()
	err := c.writeInOrder(
		func(key, value []byte) error { return batch.Set(key, value, nil) },
		func(key []byte) error { return batch.Delete(key, nil) })
	if err != nil {
		return err
	}
	return batch.Commit(pebble.NoSync)
}

// ingest cannot outlast an earlier commit in a crash: both hold the checkpoint key, so Pebble
// makes the commit durable first.
func (s *Store) ingest(ctx context.Context, c change) error {
	path := filepath.Join(s.dir, stagingDir, strconv.Itoa(int(c.partition))+".sst")
	file, err := s.options.FS.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer os.Remove(path) // only a failure leaves it there
	table := sstable.NewWriter(objstorageprovider.NewFileWritable(file), s.options.MakeWriterOptions(0, s.db.TableFormat()))
	if err := errors.Join(c.writeInOrder(table.Set, table.Delete), table.Close()); err != nil {
		return err
	}
	return s.db.Ingest(ctx, []string{path})
}

func (c change) writeInOrder(set func(key, value []byte) error, remove func(key []byte) error) error {
	err := errors.Join(writeReceipts(c.partition, c.receipt, set, remove), set(checkpointKey(c.partition), c.checkpoint))
	sorted := c.sorter.Sort(len(c.entries), func(i int) []byte { return c.entries[i].Key })
	for n := 0; n < len(sorted) && err == nil; n++ {
		if n%readAhead == 0 {
			c.warm(sorted[n:min(n+readAhead, len(sorted))])
		}
		e := &c.entries[sorted[n].Index]
		c.key = appendEntryKey(c.key[:0], c.partition, e.Key)
		if e.Flags&state.Removed != 0 {
			err = remove(c.key)
			continue
		}
		c.value = storedentry.Append(c.value[:0], e)
		err = set(c.key, c.value)
	}
	return err
}

// warm reads entries that lie all over memory in a tight loop, where the CPU overlaps the waits.
func (c change) warm(items []keysort.Item) {
	for _, item := range items {
		if key := c.entries[item.Index].Key; len(key) > 0 {
			c.warmth += key[0] + key[len(key)-1]
		}
	}
}
