// Package pebble is the embedded state store: a Pebble database on the local disk. A lost disk is
// rebuilt from the changelog.
package pebble

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/state"
)

const format = "1"

// ErrLocked says that another process has the directory open. Open's error then wraps
// state.ErrUnusable too.
var ErrLocked = errors.New("another process holds the directory")

var errNotOpen = errors.New("the store is not open")

// Config says where the store keeps its files.
type Config struct {
	// Dir holds a directory for each pipeline.
	Dir      string
	Pipeline string
	// Retention is how long after its last write an expired entry stays on disk. Zero keeps all.
	Retention time.Duration
	// Logger defaults to silence.
	Logger *zap.Logger
}

// Store implements state.Store. A batch and its checkpoint are one atomic write.
type Store struct {
	dir       string
	retention time.Duration
	logger    *zap.Logger

	// writers holds a *sync.Mutex for each partition, to take between a check and a write.
	writers sync.Map
	// scratch lends buffers to writes, and so bounds how many run at once.
	scratch chan *scratch

	// lifecycle orders Open and Close.
	lifecycle   sync.Mutex
	stopSweeper func()
	// inUse is held shared by each call, so that Close waits for them.
	inUse   sync.RWMutex
	db      *pebble.DB
	options *pebble.Options
}

var _ state.Store = (*Store)(nil)

// New returns a store. It does no I/O.
func New(config Config) *Store {
	s := &Store{
		dir:       filepath.Join(config.Dir, url.PathEscape(config.Pipeline)+".pebble"),
		retention: config.Retention,
		logger:    cmp.Or(config.Logger, zap.NewNop()),
		scratch:   make(chan *scratch, concurrentWrites),
	}
	for range concurrentWrites {
		s.scratch <- new(scratch)
	}
	return s
}

// Name returns "pebble".
func (s *Store) Name() string { return "pebble" }

// Open creates or opens the pipeline's directory.
func (s *Store) Open(ctx context.Context) error {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if s.db != nil || ctx.Err() != nil {
		return s.named(ctx.Err())
	}
	lock, err := lockDirectory(s.dir)
	if err != nil {
		return s.named(err)
	}
	options := newOptions(lock, s.logger)
	db, err := openDatabase(s.dir, options)
	if err != nil {
		return s.named(errors.Join(err, lock.Close()))
	}
	s.inUse.Lock()
	s.db, s.options = db, options
	s.inUse.Unlock()
	s.stopSweeper = s.startSweeper()
	return nil
}

func lockDirectory(dir string) (*pebble.Lock, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w: %w; choose a state directory that can be written", state.ErrUnusable, err)
	}
	lock, err := pebble.LockDirectory(dir, vfs.Default)
	if err == nil {
		return lock, nil
	}
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate || errors.Is(err, syscall.ENOLCK) {
		return nil, fmt.Errorf("%w: %w; choose a state directory that can be written and locked", state.ErrUnusable, err)
	}
	return nil, fmt.Errorf("%w: %w; stop it, or give each instance its own state directory", state.ErrUnusable, ErrLocked)
}

func openDatabase(dir string, options *pebble.Options) (*pebble.DB, error) {
	if err := os.RemoveAll(filepath.Join(dir, stagingDir)); err != nil {
		return nil, err
	}
	if err := os.Mkdir(filepath.Join(dir, stagingDir), 0o700); err != nil {
		return nil, err
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, fmt.Errorf("%w: %w; delete the directory, and it is rebuilt from the changelog", state.ErrUnusable, err)
	}
	found, err := readValue(db, formatKey)
	if err == nil && found == nil {
		err = db.Set(formatKey, []byte(format), pebble.Sync)
	} else if err == nil {
		err = storedentry.CheckFormat(string(found), format)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Close waits for the calls in progress, and releases the directory.
func (s *Store) Close() error {
	s.lifecycle.Lock()
	defer s.lifecycle.Unlock()
	if s.db == nil {
		return nil
	}
	s.stopSweeper()
	s.inUse.Lock()
	defer s.inUse.Unlock()
	err := errors.Join(s.db.Close(), s.options.Lock.Close())
	s.db = nil
	return s.named(err)
}

// use runs call while the database is open.
func (s *Store) use(ctx context.Context, call func() error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	switch {
	case ctx.Err() != nil:
		return s.named(ctx.Err())
	case s.db == nil:
		return s.named(errNotOpen)
	}
	return s.named(call())
}

func (s *Store) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("embedded store in %s: %w", s.dir, err)
}

func (s *Store) writer(partition int32) *sync.Mutex {
	writer, _ := s.writers.LoadOrStore(partition, new(sync.Mutex))
	return writer.(*sync.Mutex)
}
