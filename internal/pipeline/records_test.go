package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/topology"
)

const minuteWindow = "{window: {name: w, key: k, size: 1m, grace: 0s, bounds: {start: s, end: e, format: unix}, "

func TestRecordsAsTopicsCarryThem(t *testing.T) {
	for name, c := range map[string]struct {
		source, steps string
		in, want      []string
	}{
		"money and long ids": {
			steps: "{select: {c: amount * 100, w: id * 100}}",
			in:    []string{`{"t":1,"amount":19.99,"id":1780921717355446273}`, `{"t":1,"amount":1,"id":1e37}`},
			want:  []string{`{"c":1999,"w":178092171735544627300}`, "expression"},
		},
		"ids inside text": {
			steps: "{select: {id: fromJSON(p).id}}, {dedup: {name: d, key: id, within: 1h}}",
			in:    []string{`{"t":1,"p":"{\"id\":1780921717355446273}"}`, `{"t":1,"p":"{\"id\":1780921717355446274}"}`},
			want:  []string{`{"id":1780921717355446273}`, `{"id":1780921717355446274}`},
		},
		"aggregates keep every digit": {
			steps: minuteWindow + "aggregate: {sum: {sum: v}, min: {min: v}, max: {max: {expr: v * 2}}}}}",
			in:    []string{`{"t":1,"k":1,"v":123456789012345678.25}`, `{"t":1,"k":1,"v":"123456789012345678.24"}`, `{"t":1,"k":1,"v":1e-30}`, `{"t":1,"k":1,"v":1e38}`},
			want:  []string{"expression", "expression", `{"k":"1","s":0,"e":60,"sum":246913578024691356.49,"min":123456789012345678.24,"max":246913578024691356.5}`},
		},
		"a window's key equals its number": {
			steps: minuteWindow + "aggregate: {n: {count: true}}}}, {filter: k == 7}",
			in:    []string{`{"t":1,"k":7}`, `{"t":1,"k":8}`},
			want:  []string{`{"k":"7","s":0,"e":60,"n":1}`},
		},
		"a distinct count skips null alone": {
			steps: minuteWindow + "aggregate: {u: {distinct: u, missing: skip}, h: {distinct: u, method: hll, missing: skip}, a: {sum: a}}}}",
			in:    []string{`{"t":1,"k":1,"u":null,"a":100}`, `{"t":1,"k":1,"u":"b","a":5}`, `{"t":1,"k":1,"u":{},"a":7}`, `{"t":1,"k":2}`},
			want:  []string{"missing_key", `{"k":"1","s":0,"e":60,"u":1,"h":1,"a":105}`, `{"k":"2","s":0,"e":60,"u":0,"h":0,"a":null}`},
		},
		"so do windows that share a total": {
			steps: "{window: {name: w, key: k, size: 100s, every: 1s, grace: 0s, bounds: {format: unix, offset: 500ms}, aggregate: {u: {distinct: u, missing: skip}, a: {sum: a}}}}, " +
				"{filter: window_start == 0.5}, {select: {u: u, a: a}}",
			in:   []string{`{"t":1,"k":1,"a":100}`, `{"t":100,"k":1,"u":"b","a":0.10000000000000000001}`, `{"t":101,"k":1,"u":"c","a":1}`},
			want: []string{`{"u":1,"a":100.10000000000000000001}`},
		},
		"elements and dots": {
			steps: `{dedup: {name: d, key: ["data[1][0].id", id\.orig_h], within: 1h}}, {select: {t: t}}`,
			in: []string{
				`{"t":1,"data":[0,[{"id":1}]],"id.orig_h":"a"}`, `{"t":2,"data":[1,[{"id":1},2]],"id.orig_h":"a"}`,
				`{"t":3,"data[1][0]":{"id":2},"id.orig_h":"a"}`, `{"t":4,"data":[0],"id.orig_h":"a"}`,
			},
			want: []string{`{"t":1}`, `{"t":3}`, "missing_key"},
		},
		"nfc and number": {
			steps: "{dedup: {name: d, key: k, within: 1h, normalize: [nfc, number]}}, {select: {t: t}}",
			in:    []string{`{"t":1,"k":1000}`, `{"t":2,"k":1000.0}`, `{"t":3,"k":"1e3"}`, `{"t":4,"k":"\u00e9"}`, `{"t":5,"k":"e\u0301"}`, `{"t":6,"k":1000.0000000000000001}`},
			want:  []string{`{"t":1}`, `{"t":4}`, `{"t":6}`},
		},
		"marks before the object": {
			steps: "{set: {a: 1}}",
			in:    []string{"\uFEFF" + `{"t":1}`, "\x00\x00\x00\x00\x01" + `{"t":1}`, "\x00\x00\x00\x00\x01\x54"},
			want:  []string{`{"t":1,"a":1}`, `{"t":1,"a":1}`, "malformed"},
		},
		"set reads the record as it came": {
			steps: "{set: {n: n + 1, old: n, m.a: 1, m.b.c: 2, z.y: 3, z.x: 4}}, {filter: m.b.c == 2}",
			in:    []string{`{"z":{ }, "t":1, "n":1.50, "id":1e3}`},
			want:  []string{`{"z":{"y":3,"x":4 }, "t":1, "n":2.5, "id":1e3,"old":1.50,"m":{"a":1,"b":{"c":2}}}`},
		},
		"remove": {
			steps: `{remove: [card.number, gone, "list[0]", "list[1].x"]}`,
			in:    []string{`{"t":1,"card":{"number":1,"exp":1.0,"number":2},"list":[1, {"x":1}, 3],"card":{"number":3}}`},
			want:  []string{`{"t":1,"card":{"exp":1.0},"list":[{},3],"card":{}}`},
		},
		"explode": {
			steps: "{explode: {field: items, as: item}}, {dedup: {name: d, key: item.sku, within: 1h}}",
			in: []string{
				`{"t":1,"items":[{"sku":"a"}, {"sku":"b"},{"sku":"a"}]}`, `{"t":2,"items":[]}`, `{"t":3}`, `{"t":4,"items":"x"}`,
				`{"t":5,"items":[0` + strings.Repeat(",0", maxElements) + `]}`,
			},
			want: []string{`{"t":1,"item":{"sku":"a"}}`, `{"t":1,"item":{"sku":"b"}}`, "expression", "too_large"},
		},
		"the source's bytes follow each element through a repartition topic": {
			steps: `{explode: {expr: 'split(s, ",")', as: p}}, {dedup: {name: d, key: p, within: 1h}}, {select: {p: p, n: len(kafka_value())}}`,
			in:    []string{`{"t":1,"s":"a,b"}` + strings.Repeat(" ", 983)},
			want:  []string{`{"p":"a","n":1000}`, `{"p":"b","n":1000}`},
		},
		"early results count once": {
			steps: minuteWindow + "emit: update, aggregate: {n: {count: true}}}}, {set: {k: '\"all\"', id: 'n + (final ? 10 : 0)'}}, {dedup: {name: d, key: id, within: 1h}}, " +
				strings.Replace(minuteWindow, "w,", "v,", 1) + "aggregate: {cars: {sum: n}}}}",
			in:   []string{`{"t":1,"k":1}`, `{"t":2,"k":1}`, `{"t":3,"k":1}`},
			want: []string{`{"k":"all","s":0,"e":60,"cars":3}`},
		},
		"a computed key in a result": {
			steps: "{window: {name: w, key: [{expr: lower(k), as: k}, {field: a.b, as: b}], size: 1m, grace: 0s, aggregate: {n: {count: true}}}}, {remove: [window_start, window_end]}",
			in:    []string{`{"t":1,"k":"A","a":{"b":1}}`, `{"t":1,"k":"a","a":{"b":1}}`},
			want:  []string{`{"k":"a","b":"1","n":2}`},
		},
		"keyed_by with an object for a key": {
			source: "key: {format: json}, keyed_by: id", steps: "{dedup: {name: d, key: id, within: 1h}}",
			in:   []string{`{"id":1} => {"t":1,"id":1}`, `{"id":1} => {"t":2,"id":1}`, `"2" => {"t":3,"id":2}`, `{"id":3,"x":3} => {"t":4,"id":3}`, `x => {"t":5,"id":"x"}`},
			want: []string{`{"t":1,"id":1}`, `{"t":3,"id":2}`, "key_mismatch", "key_mismatch"},
		},
		"int32 keys": {
			source: "key: {format: int32}, keyed_by: id", steps: "{select: {k: kafka_key()}}",
			in:   []string{"\xff\xff\xff\xfe => " + `{"t":1,"id":-2}`, `12 => {"t":1}`, `{"t":1}`},
			want: []string{`{"k":-2}`, "expression", `{"k":null}`},
		},
		"int64 keys": {
			source: "key: {format: int64}", steps: "{dedup: {name: d, key: {expr: kafka_key()}, within: 1h}}, {select: {k: kafka_key()}}",
			in:   []string{"\x7f\xff\xff\xff\xff\xff\xff\xff => " + `{"t":1}`, "\x7f\xff\xff\xff\xff\xff\xff\xff => " + `{"t":1}`, `{"t":1}`},
			want: []string{`{"k":9223372036854775807}`, "missing_key"},
		},
		"uuid keys": {
			source: "key: {format: uuid}", steps: "{select: {k: kafka_key()}}",
			in:   []string{`0123456789abcdef => {"t":1}`, `30313233-3435-3637-3839-616263646566 => {"t":1}`},
			want: []string{`{"k":"30313233-3435-3637-3839-616263646566"}`, `{"k":"30313233-3435-3637-3839-616263646566"}`},
		},
		"a binary key is not passed off as text": {steps: "{select: {k: '[kafka_key()]'}}", in: []string{"\xff => " + `{"t":1}`}, want: []string{"expression"}},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "outputs", drive(t, mustParse(t, withSteps(c.source, c.steps)), c.in...), c.want)
		})
	}
}

// transcript sends the records as one batch, and shows each output with its topic, key and any timestamp.
func transcript(t *testing.T, file string, records ...topology.Record) (got []string) {
	t.Helper()
	driver := must(must(mustParse(t, file).Topology()).NewDriver(topology.DriverConfig{}))
	if err := driver.Send(records...); err != nil {
		t.Fatal(err)
	}
	if err := driver.End(); err != nil {
		t.Fatal(err)
	}
	for _, o := range driver.Outputs() {
		line := fmt.Sprintf("%s %s %s", o.Topic, o.Key, o.Value)
		switch {
		case o.Reason != "":
			line = string(o.Reason) + ": " + o.Detail
		case o.Deletes:
			line = "delete " + line
		case o.Value == nil:
			line += "null"
		case !o.Timestamp.IsZero():
			line += fmt.Sprint(" at ", o.Timestamp.UnixMilli())
		}
		for _, h := range o.Headers {
			if o.Reason == "" {
				line += " " + h.Key
			}
		}
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	return got
}

func values(texts ...string) (records []topology.Record) {
	for _, text := range texts {
		records = append(records, topology.Record{Value: []byte(text)})
	}
	return records
}

func TestMessagesNameTheCure(t *testing.T) {
	for _, c := range []struct{ source, steps, key, value, want string }{
		{"", "{dedup: {name: d, key: a.id.orig_h, per: 1h}}", "", `{"t":1,"a":{"id.orig_h":1}}`, `write a.id\.orig_h`},
		{"", "", "", `{"t":1,"a":NaN}`, "NaN or Infinity"},
		{"", "", "", `{"t":1,"a":-Infinity}`, "NaN or Infinity"},
		{"keyed_by: id", "", `{"id":1}`, `{"t":1,"id":1}`, "source.key.format"},
	} {
		if got := transcript(t, withSteps(c.source, c.steps), topology.Record{Key: []byte(c.key), Value: []byte(c.value)}); !strings.Contains(got[0], c.want) {
			t.Errorf("%s: got %q, want %q", c.value, got, c.want)
		}
	}
	const mysql = `mysql: {dsn: "u@tcp(h:1)/db", table: t}`
	for file, want := range map[string]string{
		withSteps("", "{dedup: {name: d, key: lower(email), per: 1h}}"):                                                                "{expr: 'lower(email)'}",
		withSteps("", "{dedup: {name: d, key: a + b, per: 1h}}"):                                                                       "is an expression",
		withSteps("", "{dedup: {name: d, key: {expr: now()}, per: 1h}}"):                                                               "calls now()",
		withSteps("tombstones: pass", "{dedup: {name: d, key: id, per: 1h}}"):                                                          `step "d" repartitions`,
		withSteps("", "{window: {name: w, key: {expr: lower(a)}, size: 1m, grace: 0s, aggregate: {n: {count: true}}}}"):                ".as is missing",
		withSteps("", "{window: {name: w, key: a, size: 1mo, every: 1d, grace: 0s, aggregate: {n: {count: true}}}}"):                   "both in months",
		withSteps("", `{set: {"a[0]": 1}}`):                                                                                            "inside an array",
		withSteps("", "{select: {a: a, b: b}}, {remove: a}, {filter: a > 1}"):                                                          "do not give",
		strings.Replace(withSteps("tombstones: pass", ""), "topic: out", "topic: out, key: id", 1):                                     "a tombstone has no fields",
		strings.Replace(withSteps("", minuteWindow+"aggregate: {n: {count: true}}}}, {set: {k: 1}}"), "kafka: {topic: out}", mysql, 1): "changes k",
	} {
		if got := problemsOf(t, file).Error(); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %q", file, got, want)
		}
	}
	mustParse(t, withSteps("", `{dedup: {name: d, key: [user-id, Amount (USD), {expr: '$env["count(a)"]'}], per: 1h}}`))
}

func TestTheKafkaKeyNeedsNoRepartitionTopic(t *testing.T) {
	const byKey = "{dedup: {name: d, key: [{expr: kafka_key()}, source.lsn], within: 1h}}"
	for steps, warnings := range map[string]int{
		byKey: 0, "{select: {source: s}}, {explode: source}, " + byKey: 0,
		"{dedup: {name: d, key: [id, lsn], within: 1h}}":                         1,
		"{dedup: {name: d, key: {expr: kafka_key()}, per: 1h, normalize: trim}}": 1,
		"{dedup: {name: e, key: id, within: 1h}}, " + byKey:                      2,
	} {
		p := mustParse(t, withSteps("key: {format: json}", steps))
		plan := must(p.Plan())
		equal(t, steps, []int{len(p.Warnings()), len(plan.TopicsOf(engine.Repartition))}, []int{warnings, warnings})
		equal(t, "a new partition matters to "+steps, plan.FollowsSourceKey(0), warnings == 0)
	}
}

func TestTombstonesKeepTheirPlace(t *testing.T) {
	const steps = "{filter: t > 0}, {dedup: {name: a, key: [{expr: kafka_key()}, t], within: 1h}}, {set: {u: t}}, {dedup: {name: b, key: [id, u], within: 1h}}, {select: {id: id, u: u}}"
	key := []byte(`{"id":1}`)
	records := []topology.Record{{Key: key, Value: []byte(`{"id":1,"t":1}`)}, {Key: key}, {Key: key, Value: []byte(`{"id":1,"t":2}`)}}
	run := func(tombstones, sink string) []string {
		return transcript(t, strings.Replace(withSteps("key: {format: json}, keyed_by: id, tombstones: "+tombstones, steps), "topic: out", "topic: out, "+sink, 1), records...)
	}
	equal(t, "pass", run("pass", "key: id, when: u > 0"), []string{`out 1 {"id":1,"u":1}`, "out 1 null", `out 1 {"id":1,"u":2}`})
	equal(t, "skip", run("skip", "delete_when: u == 2"), []string{`out {"id":1} {"id":1,"u":1}`, `out {"id":1} null`})
	equal(t, "by default", run("dead_letter", "when: 'false'"), []string{"malformed: the value is null, which is a tombstone; set source.tombstones to skip or pass"})
}

func TestSeveralSinks(t *testing.T) {
	const file = `name: p
source: {topic: in, time: {expr: 'kafka_header("at")', format: unix}}
steps:
  - dedup: {name: paid, key: {expr: 'kafka_header("idem")'}, within: 1h, mode: mark, field: again}
  - select: {again: again, user: user, from: '[kafka_topic(), kafka_partition(), kafka_offset(), kafka_timestamp()]'}
sink:
  kafka: [{topic: paid, when: not again, key: user, timestamp: event}, {topic: retries, when: again, timestamp: source}]`
	record := topology.Record{Key: []byte("k"), Value: []byte(`{"user":"ann"}`), Offset: 7, Timestamp: time.UnixMilli(9000), Headers: []topology.Header{
		{Key: "idem", Value: []byte("x")}, {Key: "at", Value: []byte("5")}, {Key: engine.KeySchemaHeader}, {Key: engine.ValueSchemaHeader},
	}}
	equal(t, "outputs", transcript(t, file, record, record), []string{
		`paid ann {"again":false,"user":"ann","from":["in",0,7,9000]} at 5000 idem at`,
		`retries k {"again":true,"user":"ann","from":["in",0,7,9000]} at 9000 idem at __key_schema_id`,
	})
	equal(t, "bytes that pass keep their schema", transcript(t, frame, record), []string{`out k {"user":"ann"} idem at __key_schema_id __value_schema_id`})
}

func TestAFilterDeletesTheRowThatItHadPassed(t *testing.T) {
	file := withSteps("keyed_by: k", minuteWindow+"emit: update, aggregate: {n: {count: true}}}}, {filter: n < 2}, {select: {k: k, s: s, final: final, x: 1 / (2 - n)}}")
	file = strings.Replace(file, "{topic: out}", `{topic: out}, mysql: {dsn: "u@tcp(h:1)/db", table: t}`, 1)
	record := topology.Record{Key: []byte("a"), Value: []byte(`{"t":1,"k":"a"}`)}
	equal(t, "outputs", transcript(t, file, record, record), []string{
		`out a {"k":"a","s":0,"final":false,"x":1}`, `a {"k":"a","s":0,"final":false,"x":1}`,
		`delete a {"k":"a","s":0,"final":false,"x":null}`, `delete a {"k":"a","s":0,"final":true,"x":null}`,
	})
}

func TestAvroKeysWithTheirSchemaInAHeader(t *testing.T) {
	registry := srfake.New()
	defer registry.Close()
	registry.SeedSchema("in-key", 1, 1, sr.Schema{Schema: `"long"`})
	file := withSteps(fmt.Sprintf("keyed_by: id, key: {format: avro, schema: {registry: {url: %q}}}", registry.URL()), "{select: {k: kafka_key()}}")
	got := transcript(t, strings.Replace(file, "topic: out", "topic: out, key: k", 1),
		topology.Record{Key: []byte{0, 0, 0, 0, 1, 14}, Value: []byte(`{"t":1,"id":7}`)},
		topology.Record{Key: []byte{14}, Value: []byte(`{"t":1,"id":7}`), Headers: []topology.Header{{Key: engine.KeySchemaHeader, Value: []byte{0, 0, 0, 0, 1}}}})
	equal(t, "outputs", got, []string{`out 7 {"k":7}`, `out 7 {"k":7}`})
}
