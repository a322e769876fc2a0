//go:build integration

// Package stores tests the state stores and the database sinks on real servers.
package stores

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/state"
)

type opener interface {
	Open(context.Context) error
	Close() error
}

func open[S opener](t testing.TB, s S) S {
	t.Helper()
	t.Cleanup(func() { harness.Check(t, s.Close()) })
	harness.Check(t, s.Open(t.Context()))
	return s
}

// wantError checks an error's kind, unless that is nil, and its text.
func wantError(t *testing.T, err, kind error, texts ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("got %v, want an error of the kind %v", err, kind)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error does not say %q: %v", text, err)
		}
	}
}

func wantUnusable(t *testing.T, s opener, texts ...string) error {
	t.Helper()
	defer s.Close()
	err := s.Open(t.Context())
	wantError(t, err, state.ErrUnusable, texts...)
	return err
}

// wantCancelled cancels a call to a frozen server. No deadline of the call's own could give that error.
func wantCancelled(t *testing.T, call func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer time.AfterFunc(200*time.Millisecond, cancel).Stop()
	wantError(t, call(ctx), context.Canceled)
}

// writer writes the same keys again and again, each time with a higher count.
type writer struct {
	store      state.Store
	partition  int32
	keys       [][]byte
	checkpoint state.Checkpoint
}

func newWriter(store state.Store, keys int) *writer {
	w := &writer{store: store}
	for i := range keys {
		w.keys = append(w.keys, fmt.Appendf(nil, "seen|user-%d|click", i))
	}
	return w
}

const streamTime = 1_714_567_800_000

func (w *writer) next() (state.Checkpoint, []state.Entry) {
	next := state.Checkpoint{Changelog: "log", Offset: w.checkpoint.Offset + 1, Version: max(w.checkpoint.Version+1, time.Now().UnixMilli()), Horizon: streamTime}
	value := state.Episode{FirstSeen: streamTime, LastSeen: streamTime + 1, Count: next.Offset}.Append(nil)
	entries := make([]state.Entry, len(w.keys))
	for i, key := range w.keys {
		entries[i] = state.Entry{Key: key, Value: value, Flags: state.IsEpisode, Version: next.Version, Expiry: streamTime + int64(i%24+1)*3_600_000}
	}
	return next, entries
}

func (w *writer) write(ctx context.Context) error {
	next, entries := w.next()
	err := w.store.Apply(ctx, w.partition, w.checkpoint, next, entries)
	if err == nil {
		w.checkpoint = next
	}
	return err
}

func (w *writer) verify(ctx context.Context) error {
	current := 0
	checkpoint, err := w.store.Get(ctx, w.partition, w.keys, func(_ int, e state.Entry) {
		if episode, _ := state.ParseEpisode(e.Value); episode.Count == w.checkpoint.Offset {
			current++
		}
	})
	if err == nil && (current != len(w.keys) || checkpoint != w.checkpoint) {
		err = fmt.Errorf("%d of %d keys are current at %+v, want all at %+v", current, len(w.keys), checkpoint, w.checkpoint)
	}
	return err
}

// resume goes on as a follower does after an outage, in which a write may have taken effect.
func (w *writer) resume(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		if err = w.store.Open(t.Context()); err == nil {
			w.checkpoint, err = w.store.Checkpoint(t.Context(), w.partition)
		}
		if err != nil {
			return err
		}
		return w.write(t.Context())
	})
	harness.Check(t, w.verify(t.Context()))
}

// wantCallsCancelled tries each kind of call on a frozen server.
func (w *writer) wantCallsCancelled(t *testing.T) {
	t.Helper()
	wantCancelled(t, w.write)
	wantCancelled(t, w.verify)
	wantCancelled(t, func(ctx context.Context) error {
		_, _, err := w.store.Scan(ctx, w.partition, []byte("!a"), []byte("!b"), 1)
		return err
	})
}
