package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/local"
	"github.com/semel/semel/topology"
)

var noon = time.Date(2024, time.May, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// withSteps is a pipeline whose event time is the field t, in seconds.
func withSteps(source, steps string) string {
	return "name: p\nsource: {topic: in, time: {field: t, format: unix}, " + source + "}\nsink: {kafka: {topic: out}}\nsteps: [" + steps + "]"
}

func newDriver(t *testing.T, p *Pipeline) *topology.Driver {
	t.Helper()
	return must(must(p.Topology()).NewDriver(topology.DriverConfig{Now: noon}))
}

// drive sends lines of the form "key value" or "value", and returns each result, or a dead letter's reason.
func drive(t *testing.T, p *Pipeline, lines ...string) (got []string) {
	t.Helper()
	driver := newDriver(t, p)
	for _, line := range lines {
		record := topology.Record{Value: []byte(line)}
		if key, value, keyed := strings.Cut(line, " => "); keyed {
			record = topology.Record{Key: []byte(key), Value: []byte(value)}
		}
		if err := driver.Send(record); err != nil {
			t.Fatal(err)
		}
	}
	if err := driver.End(); err != nil {
		t.Fatal(err)
	}
	for _, output := range driver.Outputs() {
		if output.Reason != "" {
			output.Value = []byte(output.Reason)
		}
		got = append(got, string(output.Value))
	}
	return got
}

func TestSteps(t *testing.T) {
	const window = "{window: {name: w, key: k, grace: 0s, bounds: {start: s, end: e, format: unix}, "
	for name, c := range map[string]struct {
		source, steps string
		in, want      []string
	}{
		"no steps keep the bytes": {in: []string{`{ "t" : 1 }`}, want: []string{`{ "t" : 1 }`}},
		"reasons": {
			source: "keyed_by: k, max_record_size: 4KiB", steps: "{filter: 'n == nil || n > 0'}, {dedup: {name: d, key: k, within: 1h, grace: 1s}}",
			in: []string{
				`a => {"k":"a","t":100}`, `{"t":1`, `{"t":"x"}`, `a => {"k":"a","t":1714568401}`, `{"t":100}`, `a => {"k":"a","t":98}`, `b => {"k":"a","t":100}`,
				`a => {"k":"a","t":100,"n":"x"}`, strings.Repeat(" ", 5000) + "{}", `{"a":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + `}`,
			},
			want: []string{`{"k":"a","t":100}`, "malformed", "bad_time", "future", "missing_key", "late", "key_mismatch", "expression", "too_large", "too_large"},
		},
		"max_future off": {source: "max_future: off", in: []string{`{"t":1914564800}`}, want: []string{`{"t":1914564800}`}},
		"keys compare as text": {
			steps: "{dedup: {name: d, key: [a, b], within: 1h}}, {select: {t: t}}",
			in: []string{
				`{"t":1,"a":123,"b":"\u4eac"}`, `{"t":2,"a":"123","b":"京"}`, `{"t":3,"a":"a_b","b":"c"}`, `{"t":4,"a":"a","b":"b_c"}`, `{"t":5,"a":"A","b":"b_c"}`,
				`{"t":6,"a":9007199254740992,"b":1}`, `{"t":7,"a":9007199254740993,"b":1}`, `{"t":8,"a":"","b":1}`, `{"t":9,"a":[1],"b":1}`,
			},
			want: []string{`{"t":1}`, `{"t":3}`, `{"t":4}`, `{"t":5}`, `{"t":6}`, `{"t":7}`, "missing_key", "missing_key"},
		},
		"normalize": {
			steps: "{dedup: {name: d, key: u.id, within: 1h, normalize: [trim, lower]}}",
			in:    []string{`{"t":1,"u":{"id":" JFK"}}`, `{"t":2,"u":{"id":"jfk "}}`, `{"t":3,"u":{"id":" "}}`},
			want:  []string{`{"t":1,"u":{"id":" JFK"}}`, "missing_key"},
		},
		"per follows the zone": {
			steps: "{dedup: {name: d, key: k, per: 1d, zone: Asia/Shanghai}}",
			in:    []string{`{"k":1,"t":0}`, `{"k":1,"t":57599}`, `{"k":1,"t":57600}`, `{"k":1,"t":86400}`},
			want:  []string{`{"k":1,"t":0}`, `{"k":1,"t":57600}`},
		},
		"within inside per": {
			steps: "{dedup: {name: d, key: k, per: 1m, within: 10s}}",
			in:    []string{`{"k":1,"t":40}`, `{"k":1,"t":50}`, `{"k":1,"t":59}`, `{"k":1,"t":60}`},
			want:  []string{`{"k":1,"t":40}`, `{"k":1,"t":59}`, `{"k":1,"t":60}`},
		},
		"later steps see a mark": {
			steps: "{dedup: {name: a, key: k, within: 1h, mode: mark, field: m.k}}, {filter: m.k}, {dedup: {name: b, key: j, within: 1h, mode: mark, field: m.j}}",
			in:    []string{`{"k":1,"j":1,"t":1}`, `{"k":1,"j":1,"t":2}`, `{"k":1,"j":1,"t":3}`},
			want:  []string{`{"k":1,"j":1,"t":2,"m":{"k":true,"j":false}}`, `{"k":1,"j":1,"t":3,"m":{"k":true,"j":true}}`},
		},
		"select keeps the event time": {
			steps: "{select: {k: lower(a), x.n: n * 2, at: now()}}, {dedup: {name: d, key: k, within: 1s}}",
			in:    []string{`{"t":1,"a":"A","n":1}`, `{"t":2,"a":"a","n":2}`, `{"t":3,"a":"a","n":3}`, `{"t":4,"a":"b"}`},
			want:  []string{`{"k":"a","x":{"n":2},"at":"2024-05-01T12:00:00Z"}`, `{"k":"a","x":{"n":6},"at":"2024-05-01T12:00:00Z"}`, "expression"},
		},
		"aggregates": {
			steps: window + "size: 1m, normalize: lower, aggregate: {n: {count: true}, d: {distinct: c}, h: {distinct: c, method: hll}, sum: {sum: v}, min: {min: v}, max: {max: v}, none: {sum: x}}}}",
			in:    []string{`{"t":1,"k":"K","c":"a","v":0.1}`, `{"t":2,"k":"k","c":"A","v":"0.2"}`, `{"t":3,"k":"k","c":"b"}`, `{"t":4,"k":"k","c":"c","v":"x"}`},
			want:  []string{"expression", `{"k":"k","s":0,"e":60,"n":3,"d":2,"h":2,"sum":0.3,"min":0.1,"max":0.2,"none":null}`},
		},
		"hopping": {
			steps: window + "size: 2m, every: 1m, aggregate: {n: {count: true}}}}",
			in:    []string{`{"t":130,"k":1}`, `{"t":190,"k":1}`},
			want:  []string{`{"k":"1","s":60,"e":180,"n":1}`, `{"k":"1","s":120,"e":240,"n":2}`, `{"k":"1","s":180,"e":300,"n":1}`},
		},
		"a day of 23 hours": {
			steps: "{window: {name: w, key: a.b, size: 1d, grace: 0s, bounds: {zone: America/New_York}, aggregate: {a.n: {count: true}}}}",
			in:    []string{`{"t":1710090000,"a":{"b":"x"}}`},
			want:  []string{`{"a":{"b":"x","n":1},"window_start":"2024-03-10T00:00:00-05:00","window_end":"2024-03-11T00:00:00-04:00"}`},
		},
		"a window of windows": {
			steps: window + "size: 1m, aggregate: {n: {count: true}}}}, {select: {k: '\"all\"', n: n}}, " + strings.Replace(window, "w,", "v,", 1) + "size: 1h, aggregate: {peak: {max: n}}}}",
			in:    []string{`{"t":1,"k":1}`, `{"t":2,"k":1}`, `{"t":3599,"k":2}`},
			want:  []string{`{"k":"all","s":0,"e":3600,"peak":2}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "outputs", drive(t, mustParse(t, withSteps(c.source, c.steps)), c.in...), c.want)
		})
	}
}

func TestEarlyResultsAndIdlenessFollowTheClock(t *testing.T) {
	driver := newDriver(t, mustParse(t, withSteps("idle_after: 1m", "{window: {name: w, key: k, size: 1m, grace: 0s, emit: 10s, aggregate: {n: {count: true}}}}, {select: {final: final}}")))
	if err := driver.Send(topology.Record{Value: []byte(`{"t":1,"k":1}`)}); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		wait time.Duration
		want string
	}{{time.Second, ""}, {10 * time.Second, `{"final":false}`}, {time.Minute, `{"final":true}`}} {
		got := ""
		if err := driver.Wait(step.wait); err != nil {
			t.Fatal(err)
		}
		for _, output := range driver.Outputs() {
			got += string(output.Value)
		}
		equal(t, "after "+step.wait.String(), got, step.want)
	}
}

func TestRepartitionsOnlyWhereTheKeyMayHaveMoved(t *testing.T) {
	const last = "{dedup: {name: last, key: [j, u.k], within: 1h}}"
	for steps, stages := range map[string]int{
		"{filter: j > 0}":                  1,
		"{select: {j: j, u.k: u.k}}":       1,
		"{select: {j: j, u: u}}":           1,
		"{select: {j: j, u.k: trim(u.k)}}": 2,
		"{select: {j: u.k, u.k: j}}":       2,

		"{dedup: {name: d, key: u.k, per: 1h, mode: mark}}":           1,
		"{dedup: {name: d, key: u.k, per: 1h, mode: mark, field: u}}": 2,
		"{dedup: {name: d, key: u.k, per: 1h, normalize: lower}}":     3,
		"{dedup: {name: d, key: j, per: 1h}}":                         2,

		"{window: {name: w, key: u.k, size: 1m, grace: 0s, aggregate: {j: {count: true}}}}": 1,
	} {
		equal(t, steps, len(must(mustParse(t, withSteps("keyed_by: u.k", steps+", "+last)).Plan()).Stages), stages)
	}
}

func TestEachSinkGetsEachResult(t *testing.T) {
	p := mustParse(t, `name: p
source: {topic: in}
steps: [{window: {name: w, key: k, size: 1m, grace: 0s, aggregate: {n: {count: true}}}}]
sink: {kafka: {topic: out}, mysql: {dsn: "u@tcp(h:1)/db", table: t}, redis: {address: h, key: "{k}:{window_start}"}}`)
	const result = `{"k":"a","window_start":"2024-05-01T12:00:00Z","window_end":"2024-05-01T12:01:00Z","n":1}`
	equal(t, "the topic's and the databases'", drive(t, p, `{"k":"a"}`), []string{result, result})
	equal(t, "offline", drive(t, p.Offline(), `{"k":"a"}`), []string{result})
	equal(t, "databases", len(must(p.Sinks(nil))), 2)
	p.NoOutput = true
	equal(t, "with no output", drive(t, p, `{"k":"a"}`), nil)
}

// hotPaths are the pipelines that must cost no allocation a record.
var hotPaths = map[string]string{
	"mark":     "{dedup: {name: d, key: [user_id, event_type], within: 1h, anchor: last, mode: mark}}",
	"drop":     "{dedup: {name: d, key: [user_id, event_type], within: 1h}}",
	"distinct": "{window: {name: w, key: user_id, size: 10m, grace: 5s, aggregate: {n: {distinct: event_type}}}}",
}

const hotBatch = 1000

// hotBatchRunner returns a function that runs a batch whose keys are known.
func hotBatchRunner(t testing.TB, steps string) func() {
	p := mustParse(t, "name: p\nsource: {topic: in, time: {field: event_time}, keyed_by: user_id}\nsink: {kafka: {topic: out}}\nsteps: ["+steps+"]")
	cluster := must(local.New(must(p.Plan()), []int32{1}, noon.UnixMilli(), func(o local.Output) {
		if o.Reason != "" {
			t.Fatal(o.Detail)
		}
	}))
	records := make([]engine.Record, hotBatch)
	for i := range records {
		key := fmt.Sprint("u", 1234500+i%100)
		value := fmt.Sprintf(`{"user_id":%q,"event_time":%d,"event_type":"type%d","payload":"%048d"}`, key, noon.UnixMilli()-1000+int64(i), i/100, i)
		records[i] = engine.Record{Key: []byte(key), Value: []byte(value), Timestamp: -1}
	}
	run := func() {
		if err := cluster.Process(0, 0, records); err != nil {
			t.Fatal(err)
		}
	}
	run()
	return run
}

func TestHotPathsAllocateNothingForARecord(t *testing.T) {
	for name, steps := range hotPaths {
		if n := testing.AllocsPerRun(5, hotBatchRunner(t, steps)); n > hotBatch/100 {
			t.Errorf("%s: %v allocations for %d records", name, n, hotBatch)
		}
	}
}

func BenchmarkHotPaths(b *testing.B) {
	for name, steps := range hotPaths {
		b.Run(name, func(b *testing.B) {
			run := hotBatchRunner(b, steps)
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*hotBatch), "ns/record")
		})
	}
}

// FuzzParse checks that a file is either refused with hints, or builds.
func FuzzParse(f *testing.F) {
	f.Add(withSteps("keyed_by: k", "{filter: a > 1}, {select: {k: a.b}}, {dedup: {name: d, key: k, within: 1h, per: 1d, mode: mark}}"))
	f.Add(withSteps("idle_after: 1m", "{window: {name: w, key: [k], size: 1h, every: 1m, grace: 0s, emit: 1s, aggregate: {n: {distinct: v, method: bloom, capacity: 10, error: 0.1}}}}"))
	f.Add(frame + "state: &s {retention: '${EMPTY:-1d}'}\nhttp: {<<: *s}")
	f.Add("cases: [{name: a, input: [{a: [1, null, 0x1]}, b], output: [], dead_letters: late}]")
	f.Fuzz(func(t *testing.T, text string) {
		_, casesErr := parseCases("c.yaml", []byte(text))
		p, err := parse(text, Options{Offline: true})
		for _, err := range []error{err, casesErr} {
			if err != nil && !strings.Contains(err.Error(), "hint: ") {
				t.Fatal(err)
			}
		}
		if err == nil {
			must(p.Offline().Topology())
		}
	})
}

func TestAListOfSourceTopics(t *testing.T) {
	const rest = "\nsink: {kafka: {topic: out}}\nsteps: [{dedup: {name: d, key: k, within: 1h}}]"
	p := mustParse(t, "name: p\nsource: {topic: [a, b], keyed_by: k}"+rest)
	plan := must(p.Plan())
	equal(t, "sources", plan.TopicsOf(engine.Source), []string{"a", "b"})
	equal(t, "repartition topics", plan.TopicsOf(engine.Repartition), []string{"p.d.repartition"})
	equal(t, "from a file", drive(t, p.Offline(), `{"k":1}`, `{"k":1}`, `{"k":2}`), []string{`{"k":1}`, `{"k":2}`})
	equal(t, "the format of a list of one", must(mustParse(t, "name: p\nsource: {topic: [a]}"+rest).Plan()).Format(), engine.ChainFormat)
	for topics, want := range map[string]string{
		"[]": "is empty", `[a, ""]`: "is empty", "[a, a]": "listed twice", "[a, out]": "is also the source", "[a, 'b c']": "topic[1]",
		"[a, p.d.repartition]": "internal topics", "[a, p.dead-letter]": "own dead letters",
	} {
		if got := problemsOf(t, "name: p\nsource: {topic: "+topics+"}"+rest).Error(); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %q", topics, got, want)
		}
	}
}
