package flow_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/local"
	"github.com/semel/semel/state"
	"github.com/semel/semel/topology"
)

// A transcript is lines of "input -> what the task does". The input "a@5 b@7" is one call to Process,
// with records of the keys a and b at the event times 5 and 7. "restart" goes on from a snapshot.
//
// The topology has one step. It stores a value, emits the key, and sets a timer for 10 ms later.

func TestABatchCostsOneRead(t *testing.T) {
	play(t, flow.DefaultLimits, `
		a@1 b@2 c@3 -> scan read(3) a b c consumed(3)
		a@4         -> read(1) a consumed(1)`)
}

func TestTimersFireBetweenTheRecordsOfABatch(t *testing.T) {
	play(t, flow.DefaultLimits, `
		a@1 b@11 c@12 -> scan read(3) a b timer(a@11) c consumed(3)
		d@30          -> read(1) d timer(b@21) timer(c@22) consumed(1)`)
}

func TestTooManyTimersEndABatchAndSurviveARestart(t *testing.T) {
	limits := flow.DefaultLimits
	limits.TimersPerCall = 2
	play(t, limits, `
		a@1 b@1 c@1 -> scan read(3) a b c consumed(3)
		d@50 e@51   -> read(2) d timer(a@11) timer(b@11) consumed(1) behind
		restart     ->
		e@51        -> scan timer(c@11) read(1) e consumed(1)`)
}

func TestTimersBeyondThePageAreReadBack(t *testing.T) {
	limits := flow.DefaultLimits
	limits.TimerPage = 1
	play(t, limits, `
		a@1 b@2 c@3 d@4 -> scan read(4) a b c d consumed(4)
		e@14            -> read(1) e timer(a@11) timer(b@12) scan timer(c@13) scan timer(d@14) scan consumed(1)`)
}

func TestABatchEndsWhenItHasWrittenEnough(t *testing.T) {
	limits := flow.DefaultLimits
	limits.PassBytes = 25_000
	// A key that starts with "big" stores 10,000 bytes. Later batches are cut before they are read.
	play(t, limits, `
		big1@1 big2@1 big3@1 big4@1 big5@1 -> scan read(5) big1 big2 big3 consumed(3)
		big4@1 big5@1                      -> read(1) big4 consumed(1)
		big5@1 a@1 b@1                     -> read(2) big5 a consumed(2)
		b@1 c@1 d@1 e@1 f@1                -> read(4) b c d e consumed(4)`)
}

type remember struct{}

var value = topology.State[[]byte]{Name: "v", Codec: topology.Bytes(), TTL: time.Hour}

func (remember) Prepare(c *topology.Context[[]byte], _ []byte) error {
	value.Item("x").Prefetch(c)
	return nil
}

func (remember) Process(c *topology.Context[[]byte], _ []byte) error {
	key := c.Key()[0]
	c.Emit([]byte(key))
	c.SetTimer(topology.Timer{At: c.Time().Add(10 * time.Millisecond)})
	return value.Item("x").Set(c, make([]byte, 10_000*strings.Count(key, "big")))
}

func (remember) OnTimer(c *topology.Context[[]byte], timer topology.Timer) error {
	c.Emit(fmt.Appendf(nil, "timer(%s@%d)", c.Key()[0], timer.At.UnixMilli()))
	return nil
}

// witness is the task's state and output, and notes what is asked of them.
type witness struct {
	*local.State
	engine.Output
	wanted int
	events []string
}

func (w *witness) note(format string, args ...any) {
	w.events = append(w.events, fmt.Sprintf(format, args...))
}

func (w *witness) Want([]byte) { w.wanted++ }

func (w *witness) Load() error {
	if w.wanted > 0 {
		w.note("read(%d)", w.wanted)
	}
	w.wanted = 0
	return nil
}

func (w *witness) Scan(from, to []byte, limit int) ([]state.Entry, error) {
	w.note("scan")
	return w.State.Scan(from, to, limit)
}

func (w *witness) Emit(_ int, r *engine.Record, _ engine.Origin) error {
	w.note("%s", r.Value)
	return nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func play(t *testing.T, limits flow.Limits, transcript string) {
	t.Helper()
	b, key := topology.New("t"), topology.Text("key", func(value []byte) string { return string(value) })
	keyed := topology.From(b, "in", topology.Bytes()).KeyedBy(key).KeyBy(key)
	topology.Process(keyed, "step", func() topology.Processor[[]byte, []byte] { return remember{} }).To("out", topology.Bytes())
	const now = 1000
	plan, w := must(b.Build()).Plan(), &witness{State: local.NewState()}
	config := engine.TaskConfig{Partitions: []int32{1}, State: w, Output: w, Now: now, Limits: &limits}
	task := must(plan.NewTask(config))
	for line := range strings.Lines(strings.TrimSpace(transcript)) {
		input, want, _ := strings.Cut(line, "->")
		w.events = nil
		if input = strings.TrimSpace(input); input == "restart" {
			config.Snapshot = must(task.Snapshot())
			task = must(plan.NewTask(config))
		} else {
			w.note("consumed(%d)", must(task.Process(0, parseRecords(input), now)))
		}
		if task.Behind() {
			w.note("behind")
		}
		if got := strings.Join(w.events, " "); got != strings.TrimSpace(want) {
			t.Errorf("%s\n got: %s\nwant: %s", input, got, strings.TrimSpace(want))
		}
	}
}

func parseRecords(input string) (records []engine.Record) {
	for word := range strings.FieldsSeq(input) {
		key, at, _ := strings.Cut(word, "@")
		records = append(records, engine.Record{Key: []byte(key), Value: []byte(key), Timestamp: must(strconv.ParseInt(at, 10, 64))})
	}
	return records
}
