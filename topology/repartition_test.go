package topology_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/integration/oracle"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/local"
	"github.com/semel/semel/topology"
)

// wired runs a topology's tasks with no help from Flush, and counts what they send each other.
type wired struct {
	*local.Cluster
	width   int32
	outputs []local.Output

	envelopes, bytes int
	// keyless drops the keys of envelopes, as the release from before the hub neither reads nor writes them.
	keyless bool
}

type countingOutput struct {
	engine.Output
	w *wired
}

func (c countingOutput) Forward(stage int, partition int32, key, value []byte) error {
	c.w.envelopes++
	if c.w.bytes += len(value); c.w.keyless {
		key = nil
	}
	return c.Output.Forward(stage, partition, key, value)
}

func wire(width int32, build func(*topology.Stream[pass])) *wired {
	b := topology.New("wired")
	build(topology.From(b, "passes", topology.JSON[pass]()).EventTime(func(p pass) time.Time { return time.UnixMilli(p.Time) }))
	built, w := must(b.Build()).Plan(), &wired{width: width}
	plan := *built
	plan.NewTask = func(config engine.TaskConfig) (engine.Task, error) {
		config.Output = countingOutput{config.Output, w}
		return built.NewTask(config)
	}
	w.Cluster = must(local.New(&plan, []int32{width, width}, noon.AddDate(1, 0, 0).UnixMilli(), func(o local.Output) {
		o.Record = new(o.Record.Clone())
		w.outputs = append(w.outputs, o)
	}))
	return w
}

func orPanic(err error) { must(0, err) }

func (w *wired) send(partition int32, p pass) {
	orPanic(w.Process(partition, 0, []engine.Record{{Value: recordOf(p).Value, Timestamp: -1, Offset: 7}}))
}

// run lets time pass, with a tick for each task four times a second.
func (w *wired) run(d time.Duration) {
	for range d / (250 * time.Millisecond) {
		w.Wait(250 * time.Millisecond)
		for partition := range w.width {
			must(w.Deliver(partition, 1, 1<<20))
			orPanic(w.Tick(partition, false))
		}
	}
}

func countByCar(s *topology.Stream[pass]) {
	s.KeyBy(car).Window(topology.Tumbling(10*time.Second).Grace(5*time.Second)).Count("cars").To("out", topology.JSON[topology.WindowCount]())
}

func TestTheCostOfStreamTimeFollowsTheTraffic(t *testing.T) {
	const records = 750
	for _, width := range []int32{8, 64, 256} {
		w := wire(width, countByCar)
		for i := range records {
			w.send(int32(i)%width, at(time.Duration(i)*20*time.Millisecond, fmt.Sprint("car", i)))
			if i%25 == 24 {
				w.run(500 * time.Millisecond)
			}
		}
		if w.envelopes > 4*records {
			t.Errorf("%d records on %d partitions took %d envelopes", records, width, w.envelopes)
		}
		if size := len(must(w.Task(1).Snapshot())); size > 300 {
			t.Errorf("with %d partitions, each commit of partition 1 stores %d bytes of stream time", width, size)
		}
		for partition := range width {
			w.send(partition, at(time.Hour, "last"))
		}
		if w.run(12 * time.Second); len(w.outputs) != records {
			t.Errorf("with %d partitions, %d windows of %d have closed", width, len(w.outputs), records)
		}
		before := w.envelopes
		if w.run(time.Minute); w.envelopes > before {
			t.Errorf("%d silent partitions sent %d envelopes", width, w.envelopes-before)
		}
	}
}

// Tasks take turns at random, and restart, so the hub's word meets records that are still on their way.
func TestWindowsBehindAHubAgreeWithTheOracle(t *testing.T) {
	const width = 9
	for seed := range uint64(60) {
		random, w := rand.New(rand.NewPCG(seed, 1)), wire(width, countByCar)
		run := oracle.Job{Time: "time", Window: &oracle.Window{Key: "car", Distinct: "area", Size: 10 * time.Second, Grace: 5 * time.Second}}.Start(width)
		late, clocks := 0, make([]time.Duration, width)
		for i := range 1500 {
			w.keyless = seed%3 == 0 && i < 700
			switch partition := random.Int32N(width); random.IntN(20) {
			case 0:
				orPanic(w.Restart(partition))
			case 1, 2, 3, 4, 5:
				must(w.Deliver(partition, 1, random.IntN(30)))
			case 6, 7, 8, 9, 10:
				w.Wait(100 * time.Millisecond)
				orPanic(w.Tick(partition, false))
			default:
				clocks[partition] += seconds(random, 3+int(partition))
				p := at(clocks[partition]-seconds(random, 12), fmt.Sprint("car", random.IntN(20)))
				if w.send(partition, p); run.Record(partition, nil, recordOf(p).Value).Refused != "" {
					late++
				}
			}
		}
		w.run(2 * time.Second)
		var got, want []string
		for _, o := range w.outputs {
			if o.Reason != "" {
				late--
				continue
			}
			result := decode[topology.WindowCount](topology.Output{Value: o.Record.Value})
			got = append(got, fmt.Sprint(result.Key[0], " ", result.Start.UnixMilli(), " ", result.Value))
		}
		closed, _ := run.Results()
		for _, r := range closed {
			want = append(want, fmt.Sprint(r.Key, " ", r.Start, " ", r.Count))
		}
		slices.Sort(got)
		if slices.Sort(want); late != 0 || len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d: %d too few late records\n got %v\nwant %v", seed, late, got, want)
		}
	}
}

func TestIdlePartitionsHoldNothingBehindAHub(t *testing.T) {
	w := wire(40, func(s *topology.Stream[pass]) { countByCar(s.IdleAfter(time.Second)) })
	for i := range 10 {
		w.send(3, at(0, fmt.Sprint("car", i)))
	}
	if w.run(14 * time.Second); len(w.outputs) != 0 {
		t.Errorf("%d windows closed before their time", len(w.outputs))
	}
	if w.run(5 * time.Second); len(w.outputs) != 10 {
		t.Errorf("%d windows of 10 have closed", len(w.outputs))
	}
}

func TestADedupNamesThePartitionThatKeepsItsStateFromExpiring(t *testing.T) {
	for _, width := range []int32{3, 40} {
		w := wire(width, func(s *topology.Stream[pass]) {
			s.KeyBy(car).Dedup("seen", topology.Within(time.Minute)).To("out", topology.JSON[pass]())
		})
		waits := func() (all []engine.Wait) {
			w.run(2 * time.Second)
			for partition := range width {
				all = append(all, w.Task(partition).Report().Waiting...)
			}
			return all
		}
		for partition := range width {
			if partition != 2 {
				w.send(partition, at(0, "a"))
			}
		}
		if got := waits(); len(got) != 1 || got[0].Step != "seen" || got[0].Partition != 2 || got[0].HasTimer {
			t.Errorf("with partition 2 of %d empty, the tasks wait for %+v", width, got)
		}
		if w.send(2, at(0, "a")); len(waits()) > 0 {
			t.Errorf("with no partition of %d behind, the tasks wait for %+v", width, waits())
		}
	}
}

func TestFlatMapBeforeARepartitionIsLinear(t *testing.T) {
	var text strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&text, "word%04d ", i)
	}
	words := func(s *topology.Stream[pass]) *topology.Stream[string] {
		return topology.FlatMap(s, func(p pass) []string { return strings.Fields(p.Car) }).Through(topology.JSON[string]()).
			KeyBy(topology.Text("word", func(word string) string { return word })).Dedup("seen", topology.Within(time.Hour))
	}
	w := wire(4, func(s *topology.Stream[pass]) {
		words(s).TryFilter(func(_ topology.Info, word string) (bool, error) {
			if word == "word0000" || word == "word0005" {
				return false, errors.New("unwanted")
			}
			return true, nil
		}).To("out", topology.JSON[string]())
	})
	source := at(0, text.String())
	w.send(1, source)
	if w.run(time.Second); len(w.outputs) != 2000 || w.bytes > 8*text.Len() {
		t.Errorf("%d bytes of words gave %d outputs, and %d bytes of envelopes", text.Len(), len(w.outputs), w.bytes)
	}
	letters := map[string]bool{}
	for _, o := range w.outputs {
		if o.Origin != (engine.Origin{Topic: "passes", Partition: 1, Offset: 7}) {
			t.Fatalf("%s comes from %+v", o.Record.Value, o.Origin)
		}
		if o.Reason != "" {
			letters[string(o.Record.Value)] = strings.Contains(o.Detail, engine.TruncatedNote)
		}
	}
	if truncated, whole := letters[string(recordOf(source).Value)]; !whole || truncated || !letters[`"word0005"`] {
		t.Errorf("want the first item's dead letter whole, and a later one cut to the item: %.100v", letters)
	}

	w = wire(4, func(s *topology.Stream[pass]) { words(s).To("out", topology.Original[string]()) })
	source = at(0, text.String()[:900])
	w.send(1, source)
	w.run(time.Second)
	if len(w.outputs) != 100 || slices.ContainsFunc(w.outputs, func(o local.Output) bool { return !slices.Equal(o.Record.Value, recordOf(source).Value) }) {
		t.Errorf("a sink of Original lacks the source record in some of its %d outputs", len(w.outputs))
	}
}
