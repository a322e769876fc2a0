package pipeline

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/topology"
)

// withInput is withSteps and an input o, whose topic is o too.
func withInput(input, steps string) string {
	return withSteps("", steps) + "\ninputs: {o: {topic: o, time: {field: t, format: unix}, " + input + "}}"
}

// driveTopics is drive for lines that may start with "o: ". The value "-" is a tombstone. A dead letter has its detail.
func driveTopics(t *testing.T, p *Pipeline, partitions int, lines ...string) (got []string) {
	t.Helper()
	driver := must(must(p.Topology()).NewDriver(topology.DriverConfig{Now: noon, Partitions: partitions}))
	var records []topology.Record
	for i, line := range lines {
		record := topology.Record{Topic: "in", Partition: int32(i % partitions)}
		if rest, isOther := strings.CutPrefix(line, "o: "); isOther {
			record.Topic, line = "o", rest
		}
		if key, value, keyed := strings.Cut(line, " => "); keyed {
			record.Key, line = []byte(key), value
		}
		if line != "-" {
			record.Value = []byte(line)
		}
		records = append(records, record)
	}
	if err := driver.Send(records...); err != nil {
		t.Fatal(err)
	}
	if err := driver.End(); err != nil {
		t.Fatal(err)
	}
	for _, output := range driver.Outputs() {
		if output.Reason != "" {
			output.Value = fmt.Appendf(nil, "%s: %s", output.Reason, output.Detail)
		}
		got = append(got, string(output.Value))
	}
	return got
}

// wantEach compares results whole, and dead letters by their start, in any order.
func wantEach(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.EqualFunc(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)), strings.HasPrefix) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestLookupsAndJoins(t *testing.T) {
	const (
		lookup = "{lookup: {name: l, with: o, "
		join   = "{join: {name: j, with: o, after: 10s, grace: 1m, "
	)
	orders := []string{`{"t":10, "k":1}`, `{"t":10, "k":2}`, `o: {"t":9,"id":"1"}`, `o: {"t":10,"id":1}`, `o: {"t":20,"id":1}`, `o: {"t":21,"id":2}`}
	pairs := []string{`{"t":10, "k":1,"o":{"t":10,"id":1}}`, `{"t":10, "k":1,"o":{"t":20,"id":1}}`}
	for name, c := range map[string]struct {
		input, steps string
		in, want     []string
	}{
		"a lookup keeps the rest of the record": {
			steps: lookup + "key: k, with_key: id, as: a.b, normalize: lower}}, {filter: 'a.b?.v != 2'}",
			in:    []string{`o:  {"t":9,"id":"x","v":1} `, `o: {"t":9,"id":"y","v":2}`, `o: {"t":9}`, `{"t":1, "k":"X","a":{"c":1.0}}`, `{"t":1,"k":"y"}`, `{"t":1,"k":"z"}`, `{"t":1}`},
			want:  []string{`{"t":1, "k":"X","a":{"c":1.0,"b":{"t":9,"id":"x","v":1}}}`, `{"t":1,"k":"z","a":{"b":null}}`, "missing_key: id", "missing_key: k"},
		},
		"no match": {
			steps: lookup + "key: [k, j], with_key: [id, j], missing: dead_letter, global: true}}",
			in:    []string{`o: {"t":1,"id":1,"j":"a"}`, `{"t":1,"k":1,"j":"a"}`, `{"t":1,"k":1,"j":"b"}`},
			want:  []string{`{"t":1,"k":1,"j":"a","o":{"t":1,"id":1,"j":"a"}}`, `no_match: o has no row whose id is 1 and j is "b"`},
		},
		"as of event time": {
			steps: lookup + "key: k, as_of: event_time, grace: 10s, missing: drop}}, {select: {t: t, v: o.v}}",
			in:    []string{`{"t":4,"k":1}`, `{"t":5,"k":1}`, `{"t":8,"k":1}`, `o: {"t":9,"k":1,"v":3}`, `o: {"t":5,"k":1,"v":1}`, `o: {"t":5,"k":1,"v":2}`},
			want:  []string{`{"t":5,"v":2}`, `{"t":8,"v":2}`},
		},
		"a delete has the row's key, or else its Kafka key": {
			input: "key: {format: json}", steps: lookup + `key: k, with_key: after.id, delete_when: op == "d", missing: drop}}, {select: {k: k}}`,
			in: []string{
				`o: {"t":1,"after":{"id":1}}`, `o: {"t":1,"after":{"id":2}}`, `o: {"t":1,"after":{"id":3}}`,
				`o: {"t":1,"op":"d","after":{"id":1}}`, `o: {"id":2} => {"t":1,"op":"d","after":null}`, `o: {"id":3} => {"t":1,"op":"u","after":null}`,
				`{"t":1,"k":1}`, `{"t":1,"k":2}`, `{"t":1,"k":3}`,
			},
			want: []string{`{"k":3}`, "missing_key: after.id"},
		},
		"inner": {steps: join + "key: k, with_key: id}}", in: orders, want: pairs},
		"left":  {steps: join + "key: k, with_key: id, type: left}}", in: orders, want: append(pairs, `{"t":10, "k":2,"o":null}`)},
		"outer": {
			steps: join + "key: k, with_key: id, type: outer}}", in: orders,
			want: append(pairs, `{"t":10, "k":2,"o":null}`, `{"k":"1","o":{"t":9,"id":"1"}}`, `{"k":2,"o":{"t":21,"id":2}}`),
		},
		"pairs of one record wait together for a later step": {
			steps: join + "key: k, with_key: id}}, {dedup: {name: d, key: [k, o.t], within: 1h}}",
			in:    []string{orders[3], orders[4], orders[0]}, want: pairs,
		},
		"unmatched": {steps: join + "key: k, with_key: id, type: unmatched}}, {filter: k > 1}", in: orders, want: []string{`{"t":10, "k":2}`}},
		"each side has its own Kafka key format": {
			input: "key: {format: json}", steps: join + "key: {expr: kafka_key(), as: k}, type: outer}}, {select: {k: k, key: kafka_key(), t: 'o?.t'}}",
			in:   []string{`a => {"t":1}`, `o: "a" => {"t":2}`, `o: "b" => {"t":3}`},
			want: []string{`{"k":null,"key":"a","t":2}`, `{"k":"b","key":"b","t":3}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantEach(t, driveTopics(t, mustParse(t, withInput(c.input, c.steps)), 1, c.in...), c.want)
		})
	}
}

func TestATombstoneFindsItsRow(t *testing.T) {
	const refused = "missing_key"
	for _, c := range []struct{ format, withKey, kafkaKey, want string }{
		{"text", "id", "7", ""},
		{"text", "id", "8", `{"t":1`},
		{"text", "id", `{"id":7}`, refused},
		{"text", "id", "\x00\x00\x00\x07", refused},
		{"int32", "id", "\x00\x00\x00\x07", ""},
		{"json", "id", `"7"`, ""},
		{"json", "id", `{"ID": 7}`, ""},
		{"json", "id", `{"shard": 1, "id": 7}`, ""},
		{"json", "id", `{"payload": {"id": 7}}`, refused},
		{"json", "{expr: kafka_key().payload.id}", `{"payload": {"id": 7}}`, ""},
		{"json", "[id, a.site]", `{"site": " EU", "id": 7}`, ""},
		{"json", "[id, a.site]", `{"id": 7}`, refused},
		{"text", "[id, a.site]", `[7, "eu"]`, ""},
		{"text", "[id, a.site]", `[7]`, refused},
		{"text", "[id, a.site]", `7`, refused},
	} {
		key := "id"
		if c.withKey[0] == '[' {
			key = "[id, site]"
		}
		p := mustParse(t, withInput("key: {format: "+c.format+"}, steps: [{filter: id > 0}, {set: {x: 1}}]",
			"{lookup: {name: l, with: o, missing: drop, normalize: [trim, lower], key: "+key+", with_key: "+c.withKey+"}}"))
		got := driveTopics(t, p, 1, "o: "+c.kafkaKey+` => {"t":1,"id":7,"a":{"site":"eu"}}`, "o: "+c.kafkaKey+" => -", `{"t":1,"id":7,"site":"eu"}`)
		if (len(got) == 0) != (c.want == "") || len(got) > 0 && !strings.HasPrefix(got[0], c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestLinesThatShareATopicKeepTheirOwnRecords(t *testing.T) {
	p := mustParse(t, withSteps("", `{filter: kind != "paid"}, {set: {side: '"left"'}}, {remove: [kind]}, {join: {name: j, with: o, key: k, after: 10s, grace: 0s}}`)+`
inputs: {o: {topic: in, steps: [{filter: kind != "order"}, {set: {side: '"right"'}}, {remove: [t, kind]}]}}`)
	equal(t, "sources", must(p.Plan()).TopicsOf(engine.Source), []string{"in"})
	wantEach(t, driveTopics(t, p, 1, `{"t":1,"k":1,"kind":"order"}`, `{"t":2,"k":2,"kind":"both"}`, `{"t":3,"k":1,"kind":"paid"}`, `[]`), []string{
		`{"t":1,"k":1,"side":"left","o":{"k":1,"side":"right"}}`, `{"t":2,"k":2,"side":"left","o":{"k":2,"side":"right"}}`, "malformed",
	})
}

func TestStepsOfOneStream(t *testing.T) {
	const bounds = "grace: 10s, bounds: {start: s, end: e, format: unix}, "
	for name, c := range map[string]struct {
		steps    string
		in, want []string
	}{
		"latest": {
			steps: "{latest: {name: l, key: k, version: v, changed: [a, b]}}, {select: {v: v}}",
			in: []string{
				`{"t":9,"k":1,"v":2,"a":{"x":1,"y":2}}`, `{"t":9,"k":1,"v":1,"a":1}`, `{"t":1,"k":1,"v":"4","a":{"y":2.0,"x":1},"b":null}`,
				`{"t":1,"k":1,"v":3,"a":1}`, `{"t":1,"k":1,"v":10,"a":{"x":1,"y":2},"b":""}`,
			},
			want: []string{`{"v":2}`, `{"v":10}`},
		},
		"running": {
			steps: "{running: {name: r, key: k, normalize: lower, aggregate: {total: {sum: v}, big: {count: true, where: v > 1}}}}",
			in:    []string{`{"t":1,"k":"A","v":0.1}`, `{"t":1,"k":"a","v":2}`},
			want:  []string{`{"k":"a","total":0.1,"big":0}`, `{"k":"a","total":2.1,"big":1}`},
		},
		"a window with no key": {
			steps: "{window: {name: w, size: 1m, " + bounds + "aggregate: {a: {avg: v}, f: {first: x}, l: {last: {expr: '[x]'}}, top: {top: x, by: v, n: 2}, d: {distinct: x, where: v == 1}}}}",
			in:    []string{`{"t":3,"x":"c","v":1}`, `{"t":2,"x":{"y":1.0},"v":"3.5"}`, `{"t":1}`, `{"t":3,"x":7,"v":3}`},
			want:  []string{`{"s":0,"e":60,"a":2.5,"f":{"y":1.0},"l":[7],"top":[{"value":{"y":1.0},"by":3.5},{"value":7,"by":3}],"d":1}`},
		},
		"sessions": {
			steps: "{window: {name: w, key: k, gap: 5s, max_size: 12s, " + bounds + "aggregate: {n: {count: true}}}}",
			in:    []string{`{"t":0,"k":1}`, `{"t":10,"k":1}`, `{"t":5,"k":1}`, `{"t":12,"k":1}`, `{"t":1,"k":1}`},
			want:  []string{`{"k":"1","s":0,"e":15,"n":3}`, `{"k":"1","s":12,"e":17,"n":1}`, "late"},
		},
		"rolling": {
			steps: "{rolling: {name: r, key: k, size: 5s, grace: 10s, aggregate: {last.n: {count: true}, v: {sum: v}}}}",
			in:    []string{`{"t":6,"k":1,"v":4}`, `{"t":0,"k":1,"v":1}`, `{"t":5,"k":1,"v":2}`},
			want:  []string{`{"t":0,"k":1,"v":1,"last":{"n":1}}`, `{"t":5,"k":1,"v":3,"last":{"n":2}}`, `{"t":6,"k":1,"v":6,"last":{"n":2}}`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantEach(t, driveTopics(t, mustParse(t, withSteps("", c.steps)), 1, c.in...), c.want)
		})
	}
}

// A step that wrongly claimed to keep its key would leave that key's later records on several partitions.
func TestPartitionsChangeNoResult(t *testing.T) {
	const count = ", {window: {name: w, key: k, size: 1h, grace: 1h, aggregate: {n: {count: true}}}}"
	random := rand.New(rand.NewPCG(1, 6))
	var lines []string
	for i := range 300 {
		side := ""
		if i < 100 {
			side = "o: "
		}
		lines = append(lines, fmt.Sprintf(`%s{"t":%d,"k":%d,"j":%d}`, side, i*10%1000, random.IntN(30), random.IntN(30)))
	}
	for steps, repartitions := range map[string]int{
		"{join: {name: j, with: o, key: k, with_key: j, after: 1m, grace: 1h, type: outer}}":                                                                1,
		"{join: {name: j, with: o, key: k, after: 1m, grace: 1h, type: unmatched}}":                                                                         1,
		"{join: {name: j, with: o, key: {field: k, as: x}, after: 1m, grace: 1h, type: outer}}, {filter: k != nil}":                                         2,
		"{lookup: {name: l, with: o, key: k, as_of: event_time, grace: 1h}}":                                                                                1,
		"{lookup: {name: l, with: o, key: k, as: k, as_of: event_time, grace: 1h, missing: drop}}, {set: {k: k.j}}":                                         2,
		"{rolling: {name: r, key: k, size: 5m, grace: 1h, aggregate: {n: {count: true}}}}, {lookup: {name: l, with: o, key: j, with_key: k, global: true}}": 2,
		"{lookup: {name: l, with: o, key: k}}, {rolling: {name: r, key: k, size: 5m, grace: 1h, aggregate: {k: {count: true}}}}":                            2,
	} {
		p := mustParse(t, withInput("", steps+count))
		equal(t, "repartition topics of "+steps, len(must(p.Plan()).TopicsOf(engine.Repartition)), repartitions)
		one := driveTopics(t, p, 1, lines...)
		if wantEach(t, driveTopics(t, p, 3, lines...), one); len(one) < 5 {
			t.Errorf("%s gives only %q", steps, one)
		}
	}
}
