package topology_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/topology"
)

// steps is a Processor made of functions.
type steps[Out any] struct {
	process func(*topology.Context[Out], pass) error
	onTimer func(*topology.Context[Out], topology.Timer) error
}

func (s steps[Out]) Process(c *topology.Context[Out], p pass) error { return s.process(c, p) }

func (s steps[Out]) OnTimer(c *topology.Context[Out], timer topology.Timer) error {
	return s.onTimer(c, timer)
}

func (s steps[Out]) after(in *topology.Stream[pass]) *topology.Stream[Out] {
	return topology.Process(in.KeyBy(area), "own", func() topology.Processor[pass, Out] { return s })
}

var plain = topology.Codec[string]{
	Encode: func(dst []byte, text string) ([]byte, error) { return append(dst, text...), nil },
	Decode: func(data []byte, into *string) error { *into = string(data); return nil },
}

func carOf(p pass) string { return p.Car }

// want checks the outputs since the last call, each as "topic value", "topic <nil>" or a reason.
func (r trial) want(want ...string) {
	r.t.Helper()
	var got []string
	for _, output := range r.Outputs() {
		switch {
		case output.Reason != "":
			got = append(got, string(output.Reason))
		case output.Value == nil:
			got = append(got, output.Topic+" <nil>")
		default:
			got = append(got, output.Topic+" "+string(output.Value))
		}
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

// batch sends cars at noon in one call, with offsets from 0.
func (r trial) batch(cars ...string) error {
	var records []topology.Record
	for i, car := range cars {
		records = append(records, recordOf(at(0, car)))
		records[i].Offset = int64(i)
	}
	return r.Send(records...)
}

func try(t *testing.T, build func(*topology.Stream[pass])) trial {
	return newTrial(t, topology.DriverConfig{}, build)
}

func TestANilSliceReadsBack(t *testing.T) {
	codec := topology.JSON[[]string]()
	list := topology.State[[]string]{Name: "list", Codec: codec, TTL: time.Hour}
	r := try(t, func(s *topology.Stream[pass]) {
		steps[string]{process: func(c *topology.Context[string], _ pass) error {
			before, found, err := list.Get(c)
			c.Emit(fmt.Sprint(before, found))
			return errors.Join(err, list.Set(c, nil))
		}}.after(s).To("state", plain)
		folded := topology.Fold(s.KeyBy(area).Window(tenMinutes()), "fold", codec, func([]string, pass) ([]string, error) { return nil, nil })
		topology.Map(folded, func(r topology.Result[[]string]) string { return fmt.Sprint(r.Value) }).To("fold", plain)
		none := topology.Map(s, func(pass) []string { return nil }).Through(codec)
		topology.KeyBy(none, func([]string) string { return "k" }).Dedup("crossed", topology.Within(time.Hour)).To("crossed", codec)
	})
	r.send(at(0, "a"), at(0, "b"))
	r.check(r.End())
	r.want("state [] false", "crossed null", "state [] true", "fold []")
}

func TestAnEncoderMayReturnNilOrItsOwnMemory(t *testing.T) {
	shared := []byte("shared")
	r := try(t, func(s *topology.Stream[pass]) {
		topology.Map(s, carOf).To("out", topology.Codec[string]{Encode: func(dst []byte, car string) ([]byte, error) {
			switch car {
			case "nil":
				return nil, nil
			case "shared":
				return shared, nil
			}
			return append(dst, car...), nil
		}})
	})
	r.check(r.batch("nil", "", "shared", "x", "shared"))
	r.want("out <nil>", "out ", "out shared", "out x", "out shared")
}

func TestAStateCodecMayIgnoreItsBuffer(t *testing.T) {
	codec := topology.Codec[int]{
		Encode: func(_ []byte, n int) ([]byte, error) { return json.Marshal(n) },
		Decode: func(data []byte, n *int) error { return json.Unmarshal(data, n) },
	}
	r := try(t, func(s *topology.Stream[pass]) {
		counts := topology.Fold(s.KeyBy(area).Window(tenMinutes()), "fold", codec, func(n int, _ pass) (int, error) { return n + 1, nil })
		topology.Map(counts, func(r topology.Result[int]) int { return r.Value }).To("out", codec)
	})
	r.check(r.batch("a", "b", "c"))
	r.check(r.End())
	r.want("out 3")
}

func TestADecoderStartsFromAZeroValue(t *testing.T) {
	b := topology.New("leak")
	codec := topology.Codec[pass]{Decode: func(data []byte, into *pass) error { return json.Unmarshal(data, into) }}
	topology.Map(topology.From(b, "in", codec), carOf).To("out", plain)
	r := trial{must(must(b.Build()).NewDriver(topology.DriverConfig{})), t}
	r.check(r.Send(topology.Record{Value: []byte(`{"car":"a"}`)}))
	r.check(r.Send(topology.Record{Value: []byte(`{}`)}))
	r.want("out a", "out ")
}

// everyFunction has a topology for each place where a user's function runs. Each calls hit with the
// car, and writes one output for each record.
var everyFunction = map[string]struct {
	step  string
	build func(s *topology.Stream[pass], hit func(car string) error)
}{
	"event time": {"source passes", func(s *topology.Stream[pass], hit func(string) error) {
		topology.Map(s.EventTimeMillis(func(p pass) (int64, error) { return p.Time, hit(p.Car) }), carOf).To("out", plain)
	}},
	"filter": {`filter "mine"`, func(s *topology.Stream[pass], hit func(string) error) {
		topology.Map(s.TryFilter(func(_ topology.Info, p pass) (bool, error) { return true, hit(p.Car) }).Label("mine"), carOf).To("out", plain)
	}},
	"map after state": {"the map after dedup seen", func(s *topology.Stream[pass], hit func(string) error) {
		seen := s.KeyBy(area, car).Dedup("seen", topology.Within(time.Hour))
		topology.TryMap(seen, func(_ topology.Info, p pass) (string, error) { return p.Car, hit(p.Car) }).To("out", plain)
	}},
	"key": {`step "seen"`, func(s *topology.Stream[pass], hit func(string) error) {
		key := topology.Field[pass]{Name: "car", Append: func(dst []byte, p pass) ([]byte, error) { return append(dst, p.Car...), hit(p.Car) }}
		topology.Map(s.KeyBy(key).Dedup("seen", topology.Within(time.Hour)), carOf).To("out", plain)
	}},
	"state codec": {`step "own"`, func(s *topology.Stream[pass], hit func(string) error) {
		last := topology.State[string]{Name: "last", TTL: time.Hour, Codec: plain}
		last.Codec.Encode = func(dst []byte, car string) ([]byte, error) { return append(dst, car...), hit(car) }
		steps[string]{process: func(c *topology.Context[string], p pass) error {
			c.Emit(p.Car)
			_ = last.Set(c, p.Car)
			return nil
		}}.after(s).To("out", plain)
	}},
	"sink": {"sink out", func(s *topology.Stream[pass], hit func(string) error) {
		s.To("out", topology.Codec[pass]{Encode: func(dst []byte, p pass) ([]byte, error) { return append(dst, p.Car...), hit(p.Car) }})
	}},
}

func TestAnAbsentServerMakesNoDeadLetter(t *testing.T) {
	for name, c := range everyFunction {
		r := try(t, func(s *topology.Stream[pass]) {
			c.build(s, func(string) error { return fmt.Errorf("the lookup is %w", topology.ErrUnavailable) })
		})
		if err := r.batch("a"); !errors.Is(err, topology.ErrUnavailable) || len(r.Outputs()) > 0 {
			t.Errorf("%s: the error is %v, or there is an output", name, err)
		}
	}
}

func panicOnBad(car string) error {
	if car == "bad" {
		panic("boom")
	}
	return nil
}

func TestAPanicNamesTheStepAndTheRecord(t *testing.T) {
	for name, c := range everyFunction {
		err := try(t, func(s *topology.Stream[pass]) { c.build(s, panicOnBad) }).batch("a", "bad")
		want := c.step + " panicked on the record passes/0/1: boom"
		if p, ok := errors.AsType[*topology.PanicError](err); !ok || !strings.HasPrefix(err.Error(), want) || !strings.Contains(string(p.Stack), "panicOnBad") {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}

func refusingPanics(t *testing.T, build func(*topology.Stream[pass])) trial {
	b := topology.New("trial").RefusePanics()
	build(topology.From(b, "passes", topology.JSON[pass]()).KeyedBy(area))
	return trial{must(must(b.Build()).NewDriver(topology.DriverConfig{Now: noon})), t}
}

func TestAPanicCanBeADeadLetter(t *testing.T) {
	for name, c := range everyFunction {
		t.Run(name, func(t *testing.T) {
			r := refusingPanics(t, func(s *topology.Stream[pass]) { c.build(s, panicOnBad) })
			r.send(at(0, "a"), at(0, "bad"), at(0, "b"))
			r.want("out a", "panic", "out b")
		})
	}
}

func TestARefusedPanicUndoesTheRecordsWork(t *testing.T) {
	mended := false
	fanOut := func(s *topology.Stream[pass]) {
		topology.Map(s, carOf).To("first", plain)
		topology.Map(s.KeyBy(area, car).Dedup("later", topology.Within(time.Hour)), carOf).To("second", plain)
		topology.Map(s, func(p pass) string {
			if !mended {
				panic("boom")
			}
			return p.Car
		}).To("third", plain)
	}
	for _, build := range []func(*topology.Stream[pass]){
		fanOut,
		func(s *topology.Stream[pass]) { fanOut(s.KeyBy(area, car).Dedup("seen", topology.Within(time.Hour))) },
	} {
		mended = false
		r := refusingPanics(t, build)
		r.send(at(0, "a"))
		r.want("panic")
		mended = true
		r.send(at(0, "a"))
		if outputs := r.Outputs(); len(outputs) != 3 {
			t.Errorf("the replay gave %d outputs, so a dedup kept the record", len(outputs))
		}
	}
}

func TestATimerSetInThePastCanBeCancelled(t *testing.T) {
	r := try(t, func(s *topology.Stream[pass]) {
		steps[string]{
			process: func(c *topology.Context[string], p pass) error {
				for _, order := range strings.Fields(p.Car) {
					timer := topology.Timer{At: noon.Add(must(time.ParseDuration(order[1:])))}
					switch order[0] {
					case '+':
						c.SetTimer(timer)
					case 'x':
						c.CancelTimer(timer)
					}
				}
				return nil
			},
			onTimer: func(c *topology.Context[string], timer topology.Timer) error {
				c.Emit(timer.At.Sub(noon).String())
				return nil
			},
		}.after(s).To("fired", plain)
	})
	r.send(at(time.Minute, ""), at(0, "+1s"))
	r.check(r.Restart())
	r.send(at(0, "x1s"), at(2*time.Minute, ""))
	r.want()
	// Cancelling one leaves another that was moved to the same time, or was set for it.
	r.send(at(0, "+1s +2s x1s"), at(3*time.Minute, ""))
	r.want("fired 2m0.001s")
	r.send(at(0, "+3m1ms x1s"), at(4*time.Minute, ""))
	r.want("fired 3m0.001s")
	r.send(at(0, "+1s +2s +4m1ms"), at(5*time.Minute, ""))
	r.want("fired 4m0.001s")
}

func TestAProcessorMayReuseWhatItEmits(t *testing.T) {
	type plate struct{ text []byte }
	var reused plate
	r := try(t, func(s *topology.Stream[pass]) {
		plates := steps[*plate]{process: func(c *topology.Context[*plate], p pass) error {
			for _, suffix := range "12" {
				reused.text = append(append(reused.text[:0], p.Car...), byte(suffix))
				c.Emit(&reused)
			}
			return nil
		}}.after(s).Keeps("area")
		text := func(p *plate) string { return string(p.text) }
		key := plates.KeyBy(topology.Text("area", func(*plate) string { return "north" }), topology.Text("text", text))
		topology.Map(key.Dedup("seen", topology.Within(time.Hour)), text).To("out", plain)
	})
	r.check(r.batch("a", "b", "a"))
	r.want("out a1", "out a2", "out b1", "out b2")
}

func TestASinkWritesWhatItGot(t *testing.T) {
	r := try(t, func(s *topology.Stream[pass]) {
		codec := topology.JSON[map[string]*string]()
		cars := topology.Map(s, func(p pass) map[string]*string { return map[string]*string{"car": &p.Car} })
		cars.To("raw", codec)
		topology.Map(cars, func(m map[string]*string) map[string]*string { *m["car"] = "hidden"; return m }).To("masked", codec)
	})
	r.check(r.batch("a"))
	r.want(`raw {"car":"a"}`, `masked {"car":"hidden"}`)
}

type listing struct {
	steps[string]
	state topology.State[string]
}

func (l listing) States() []topology.AnyState { return []topology.AnyState{l.state} }

func TestAStateWithNoTTLIsAnErrorAndNoDeadLetter(t *testing.T) {
	forever := topology.State[string]{Name: "last", Codec: plain}
	own := steps[string]{process: func(c *topology.Context[string], p pass) error { return forever.Set(c, p.Car) }}
	r := try(t, func(s *topology.Stream[pass]) { own.after(s).To("out", plain) })
	if err := r.batch("a"); err == nil || !strings.Contains(err.Error(), `"last" needs a TTL`) {
		t.Errorf("at its first use: %v", err)
	}
	r.want()

	b := topology.New("listed")
	keyed := topology.From(b, "passes", topology.JSON[pass]()).KeyBy(area)
	topology.Process(keyed, "own", func() topology.Processor[pass, string] { return listing{own, forever} }).To("out", plain)
	if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), `"last" needs a TTL`) {
		t.Errorf("at Build: %v", err)
	}
}

func TestWithKeyPutsAKeysResultsTogether(t *testing.T) {
	r := try(t, func(s *topology.Stream[pass]) {
		out := steps[string]{
			process: func(c *topology.Context[string], p pass) error {
				c.Emit(p.Car)
				c.SetTimer(topology.Timer{At: noon.Add(time.Hour)})
				return nil
			},
			onTimer: func(c *topology.Context[string], _ topology.Timer) error { c.Emit("timer"); return nil },
		}.after(s).WithKey(topology.Text("fleet", func(string) string { return "fleet" }))
		out.TryFilter(func(_ topology.Info, car string) (bool, error) {
			return true, map[string]error{"bad": errors.New("bad")}[car]
		}).To("out", plain)
	})
	r.check(r.batch("a", "bad"))
	r.check(r.End())
	var keys []string
	for _, output := range r.Outputs() {
		keys = append(keys, string(output.Key))
	}
	// A dead letter keeps its source record's key, so that it can be replayed.
	if want := []string{"fleet", "north", "fleet"}; !slices.Equal(keys, want) {
		t.Errorf("the keys are %q, want %q", keys, want)
	}
}

func TestAStatefulStepKeepsWhatItGot(t *testing.T) {
	r := try(t, func(s *topology.Stream[pass]) {
		passes := topology.Map(s, func(p pass) *pass { return &p }).Keeps("area")
		seen := passes.KeyBy(topology.Text("area", func(p *pass) string { return p.Area })).Dedup("seen", topology.Within(time.Hour))
		topology.Map(seen, func(p *pass) string { return p.Car }).To("raw", plain)
		topology.Map(passes, func(p *pass) string { p.Car = "hidden"; return p.Car }).To("masked", plain)
	})
	r.check(r.batch("a"))
	r.want("raw a", "masked hidden")
}
