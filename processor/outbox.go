package processor

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/internal/runtime/overlay"
)

// progress is how far an attempt has come at a seal.
type progress struct {
	mark     overlay.Mark
	offsets  []int64
	snapshot json.RawMessage
	horizon  int64
	behind   bool
	// renewedThrough is the Since of the newest epoch whose live entries have been written again.
	renewedThrough int64
	// lengthened says that dedup entries last as long as their steps need them.
	lengthened bool
	// backlog says that more input is waiting.
	backlog bool
}

// work is all that an attempt has sealed since the committer last came.
type work struct {
	progress
	batches []*kafka.Batch
	counts  Commit
	// refused replaces the marker's lists of those sinks.
	refused map[string][]int64
	bytes   int
	// seats are those of the fetches that it completes.
	seats []seat
	// due says that it needs a commit, and urgent that somebody waits for it.
	due, urgent bool
}

// outbox is where an attempt leaves its work for the committer, and goes on with the next batch.
type outbox struct {
	mu      sync.Mutex
	pending work
	// taken counts the times that the committer took work, and committed those that it committed.
	taken, committed int64
	changed          wait.Signal
}

func (o *outbox) open(restored progress) {
	o.pending.progress = restored
	o.pending.offsets = slices.Clone(restored.offsets)
}

// add reports whether the committer should look.
func (o *outbox) add(now progress, out emitted, force bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	w := &o.pending
	moved := now.mark != w.mark || now.behind != w.behind || now.renewedThrough != w.renewedThrough || !slices.Equal(now.offsets, w.offsets)
	// Time alone runs on while a partition is idle, and is not worth a commit of its own.
	w.due = w.due || force || moved || len(out.batches) > 0
	w.bytes += int(now.mark - w.mark)
	now.offsets = slices.Clone(now.offsets)
	w.progress = now
	w.include(out)
	return w.due
}

func (w *work) include(out emitted) {
	w.counts.add(out.counts)
	for _, batch := range out.batches {
		w.batches, w.bytes = append(w.batches, batch), w.bytes+batch.Memory()
	}
}

// addRefused adds a sink's dead letters, with the offsets that they stand for.
func (o *outbox) addRefused(sink string, offsets []int64, out emitted) {
	o.mu.Lock()
	defer o.mu.Unlock()
	w := &o.pending
	if w.refused == nil {
		w.refused = map[string][]int64{}
	}
	w.refused[sink], w.due = offsets, true
	w.include(out)
}

// addSeat asks for a commit at once, since others wait for the seat.
func (o *outbox) addSeat(done seat) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending.seats = append(o.pending.seats, done)
	o.pending.due, o.pending.urgent = true, true
}

func (o *outbox) hurry() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending.urgent = o.pending.due
}

func (o *outbox) memory() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pending.bytes
}

// peek tells the committer whether it may wait for more work.
func (o *outbox) peek() (urgent, backlog bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.pending.urgent, o.pending.due && o.pending.backlog
}

// take leaves it to the caller to wake a task that waits for room.
func (o *outbox) take() (w work, due bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if w = o.pending; w.due {
		o.pending = work{progress: w.progress}
		o.taken++
	}
	return w, w.due
}

func (o *outbox) confirm() {
	defer o.changed.Notify()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.committed++
}

// awaitCommitted waits for all that is in the outbox now, and all that was.
func (o *outbox) awaitCommitted(ctx context.Context) error {
	o.mu.Lock()
	target := o.taken
	if o.pending.due {
		target++
	}
	o.mu.Unlock()
	return o.changed.Until(ctx, func() bool { return o.commits() >= target })
}

func (o *outbox) commits() int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.committed
}
