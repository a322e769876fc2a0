package topology_test

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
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

// quiet asks for no early result, but as a custom trigger it makes each window a pane.
type quiet struct{ topology.Trigger[pass] }

type everything = topology.Result[topology.Values]

func hopping(s *topology.Stream[pass], key, distinct topology.Field[pass], number topology.NumberField[pass], windows topology.Windows, sliced bool) *topology.Stream[everything] {
	trigger := topology.OnClose[pass]()
	if !sliced {
		trigger = quiet{trigger}
	}
	return s.KeyBy(key).Window(windows).Trigger(trigger).Aggregate("all",
		topology.Distinct("distinct", distinct), topology.Count[pass]("count"), topology.Sum("sum", number), topology.Min("min", number), topology.Max("max", number))
}

// awkward has fractions, missing values and the ends of int64.
var awkward = topology.NumberField[pass]{Name: "speed", Get: func(p pass) (topology.Number, bool, error) {
	if p.Speed%3 == 0 {
		return topology.Number{Float: float64(p.Speed) / 10}, true, nil
	}
	extremes := map[int64]int64{1: math.MinInt64, 5: math.MaxInt64}
	return topology.Number{Int: cmp.Or(extremes[p.Speed], p.Speed), Whole: true}, p.Speed%2 != 0, nil
}}

func randomPasses(random *rand.Rand, count int) (passes []pass) {
	var clock time.Duration
	for range count {
		clock += seconds(random, []int{3, 3, 3, 20, 200}[random.IntN(5)])
		p := at(clock-time.Duration(random.IntN([]int{1, 10_000, 120_000}[random.IntN(3)]))*time.Millisecond, fmt.Sprint("car", random.IntN(3)))
		p.Area, p.Speed = fmt.Sprint("area", random.IntN(2)), random.Int64N(30)
		passes = append(passes, p)
	}
	return passes
}

func randomWindows(random *rand.Rand) topology.Windows {
	return topology.Hopping(65*time.Second+seconds(random, 20)/2, time.Second).Grace(seconds(random, 2) * 10)
}

func TestSlicesGiveWhatPanesDo(t *testing.T) {
	for seed := range uint64(12) {
		var outputs [2][]string
		for i := range outputs {
			random, key, distinct := rand.New(rand.NewPCG(seed, 0)), area, car
			if repartitioned := seed%2 == 0; repartitioned {
				key, distinct = car, area
			}
			r := newTrial(t, topology.DriverConfig{Partitions: 2}, func(s *topology.Stream[pass]) {
				hopping(s, key, distinct, awkward, randomWindows(random), i == 0).To("out", topology.JSON[everything]())
			})
			for _, p := range randomPasses(random, 40) {
				record := recordOf(p)
				record.Partition = int32(p.Area[4] - '0')
				if r.check(r.Send(record)); random.IntN(10) == 0 {
					r.check(r.Restart())
				}
			}
			r.check(r.End())
			for _, output := range r.Outputs() {
				outputs[i] = append(outputs[i], string(output.Value)+output.Detail)
			}
		}
		wantSame(t, seed, outputs[0], outputs[1])
	}
}

func wantSame(t *testing.T, seed uint64, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("seed %d, output %d:\n got %s\nwant %s", seed, i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("seed %d: %d outputs, want %d", seed, len(got), len(want))
	}
}

// partition runs one task after another on the same state, each with a topology of its own.
type partition struct {
	*local.State
	engine.Output
	plan     *engine.Plan
	task     engine.Task
	snapshot json.RawMessage
	results  []string
	puts     int
}

func (p *partition) Put(e *state.Entry) {
	p.puts++
	p.State.Put(e)
}

func (p *partition) Emit(_ int, r *engine.Record, _ engine.Origin) error {
	p.results = append(p.results, string(r.Value))
	return nil
}

func (p *partition) DeadLetter(_ *engine.Record, _ engine.Origin, reason, _ string) {
	p.results = append(p.results, reason)
}

var nextYear = noon.AddDate(1, 0, 0).UnixMilli()

func (p *partition) start(windows topology.Windows, sliced bool) *partition {
	if p.State == nil {
		p.State = local.NewState()
	}
	b := topology.New("trial")
	passes := topology.From(b, "passes", topology.JSON[pass]()).EventTime(func(p pass) time.Time { return time.UnixMilli(p.Time) }).KeyedBy(area)
	hopping(passes, area, car, speed, windows, sliced).To("out", topology.JSON[everything]())
	p.plan = must(b.Build()).Plan()
	limits := flow.DefaultLimits
	limits.TimerPage, limits.TimersPerCall = 8, 50
	p.task = must(p.plan.NewTask(engine.TaskConfig{Partitions: []int32{1}, State: p, Output: p, Snapshot: p.snapshot, Now: nextYear, Limits: &limits}))
	return p
}

func (p *partition) settle(end bool) {
	for again := true; again; again = p.task.Behind() {
		must(0, p.task.Tick(engine.Tick{Now: nextYear, End: end}))
	}
	p.snapshot = must(p.task.Snapshot())
}

func (p *partition) send(passes ...pass) {
	for len(passes) > 0 {
		r := recordOf(passes[0])
		passes = passes[must(p.task.Process(0, []engine.Record{{Key: r.Key, Value: r.Value, Timestamp: -1}}, nextYear)):]
		p.settle(false)
	}
}

func (p *partition) format() int { return must(engine.ParseSnapshot(p.snapshot)).Format }

func TestATriggerMayComeAndGoWhileWindowsAreOpen(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 1))
		windows := randomWindows(random)
		steady, changing := new(partition).start(windows, false), new(partition)
		for passes := range slices.Chunk(randomPasses(random, 40), 4) {
			steady.send(passes...)
			changing.start(windows, random.IntN(3) > 0).send(passes...)
		}
		changing.start(windows, false).send(at(24*time.Hour, "last"))
		steady.send(at(24*time.Hour, "last"))
		wantSame(t, seed, changing.results, steady.results)
		if changing.format() != 1 || steady.format() != 1 {
			t.Errorf("seed %d: with no slice left, the formats are %d and %d", seed, changing.format(), steady.format())
		}
	}
}

// The fixture is the snapshot and the entries that commit 3fcb304 left after the first three passes.
func TestWindowsOpenInFormat1Finish(t *testing.T) {
	passes := []pass{at(0, "a"), at(10*time.Second, "b"), at(20*time.Second, "a"), at(18*time.Second, "b"), at(time.Minute, "a"), at(2*time.Minute, "c")}
	for i := range passes {
		passes[i].Speed = int64(10*i + 10)
	}
	lines := strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/hopping-format-1.txt")))), "\n")
	upgraded := &partition{State: local.NewState(), snapshot: json.RawMessage(lines[0])}
	for _, line := range lines[1:] {
		f := strings.Fields(line)
		upgraded.Put(&state.Entry{Key: []byte(f[0]), Expiry: must(strconv.ParseInt(f[1], 10, 64)), Flags: state.Flags(must(strconv.Atoi(f[2]))), Value: must(hex.DecodeString(f[3][1:]))})
	}
	windows := topology.Hopping(70*time.Second, time.Second).Grace(5 * time.Second)
	steady := new(partition).start(windows, false)
	steady.send(passes[:3]...)
	steady.results = nil
	for _, p := range []*partition{steady, upgraded.start(windows, true)} {
		p.send(passes[3:]...)
		p.settle(true)
	}
	wantSame(t, 0, upgraded.results, steady.results)
	if upgraded.format() != engine.SlicesFormat {
		t.Errorf("the snapshot has format %d, which a release without slices would not refuse", upgraded.format())
	}
}

func TestARecordsWritesDoNotGrowWithTheOverlap(t *testing.T) {
	for _, size := range []time.Duration{100 * time.Second, 10_000 * time.Second} {
		p := new(partition).start(topology.Hopping(size, time.Second).Grace(time.Hour), true)
		p.send(at(0, "a"))
		first := p.puts
		// Two slices and the car are entries, and the first record of a slice also sets three timers.
		if p.send(at(0, "b")); first != 6 || p.puts-first != 3 {
			t.Errorf("size %s: %d writes, and then %d", size, first, p.puts-first)
		}
	}
	p := new(partition).start(topology.Hopping(64*time.Second, time.Second).Grace(0), true)
	if p.send(at(0, "a")); p.format() != 1 {
		t.Errorf("a small overlap has format %d", p.format())
	}
}

func TestAPreviewOfSlicesIsWhatTheWindowsGiveAtTheirClose(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 2))
		p := new(partition).start(randomWindows(random), true)
		passes := randomPasses(random, 20)
		p.send(passes...)
		key, now := passes[len(passes)-1].Area, p.task.Horizon()
		preview := must(p.plan.Steps[0].Sliced(engine.SlicedQuery{Name: []byte("all|" + key), StreamTime: now, Until: now, Get: func(keys [][]byte) (map[int]state.Entry, error) {
			entries := map[int]state.Entry{}
			for i, key := range keys {
				if e, found, _ := p.Get(key); found {
					entries[i] = state.Entry{Key: key, Value: e.Value, Expiry: e.Expiry}
				}
			}
			return entries, nil
		}}))
		p.results = nil
		p.settle(true)
		closed := map[int64]topology.Values{}
		for _, text := range p.results {
			if result := decode[everything](topology.Output{Value: []byte(text)}); result.Key[0] == key {
				closed[result.Start.UnixMilli()] = result.Value
			}
		}
		if !maps.EqualFunc(preview, closed, func(a, b topology.Values) bool { return bytes.Equal(must(json.Marshal(a)), must(json.Marshal(b))) }) {
			t.Fatalf("seed %d: the preview has %d windows, and %d closed, or their values differ", seed, len(preview), len(closed))
		}
	}
}

func TestAPanicOnOneResultLosesNoLaterWindow(t *testing.T) {
	r := refusingPanics(t, func(s *topology.Stream[pass]) {
		results := 0
		topology.Map(hopping(s, area, car, speed, topology.Hopping(100*time.Second, time.Second).Grace(0), true), func(everything) string {
			if results++; results == 2 {
				panic("boom")
			}
			return ""
		}).To("out", plain)
	})
	r.send(at(0, "a"))
	r.check(r.End())
	r.want(slices.Insert(slices.Repeat([]string{"out "}, 99), 1, "panic")...)
}
