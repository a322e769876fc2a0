package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

const frame = "name: p\nsource: {topic: in}\nsink: {kafka: {topic: out}}\n"

func parse(text string, options Options) (*Pipeline, error) {
	options.Env = func(name string) (string, bool) {
		value, set := map[string]string{"HOSTS": "a:1, b", "TRICKY": "x\nname: ${HOSTS}", "EMPTY": ""}[name]
		return value, set
	}
	return Parse("p.yaml", []byte(text), options)
}

func mustParse(t testing.TB, text string) *Pipeline {
	t.Helper()
	p, err := parse(text, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func problemsOf(t *testing.T, text string) Problems {
	t.Helper()
	_, err := parse(text, Options{})
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("got %v, want problems, for:\n%s", err, text)
	}
	return problems
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestDefaults(t *testing.T) {
	p := mustParse(t, frame+`steps:
  - dedup: {name: seen, key: id, within: 1d12h}
  - window: {name: w, key: a.b, size: 10m, grace: 0s, aggregate: {n: {distinct: id}}}`)
	equal(t, "brokers", p.Kafka.Brokers, []string{"127.0.0.1:9092"})
	equal(t, "source", p.Source, Source{Topics: []string{"in"}, Key: KeyFormat{Format: "text"}, Tombstones: "dead_letter", Format: "json", MaxFuture: time.Hour, MaxRecordSize: 16 << 20})
	equal(t, "state", p.State, State{Dir: "./semel-data", Retention: 7 * day, Memory: 256 << 20})
	equal(t, "dead letters", p.DeadLetterTopic, "p.dead-letter")
	equal(t, "dedup", *p.Steps[0].Dedup, Dedup{
		Keyed: Keyed{Name: "seen", Key: []Field{{Path: "id"}}, Grace: day}, Within: 36 * time.Hour, HasWithin: true, Zone: time.UTC, Field: "is_deduplicated",
	})
	equal(t, "window", *p.Steps[1].Window, Window{
		Keyed: Keyed{Name: "w", Key: []Field{{Path: "a.b"}}}, Size: Period{Duration: 10 * time.Minute}, Every: Period{Duration: 10 * time.Minute},
		Aggregates: []Aggregate{{Field: "n", Kind: "distinct", Of: Field{Path: "id"}, Method: "exact"}},
		Bounds:     Bounds{Start: "window_start", End: "window_end", Format: "rfc3339", Zone: time.UTC},
	})
}

func TestVariablesExpandInsideValuesOnly(t *testing.T) {
	p := mustParse(t, frame+`version: "${TRICKY}|${EMPTY:-d}|${UNSET:-}|$${KEPT}" # ${IN_A_COMMENT}
kafka: {brokers: "${HOSTS}"}`)
	equal(t, "version", p.Version, "x\nname: ${HOSTS}|d||${KEPT}")
	equal(t, "brokers", p.Kafka.Brokers, []string{"a:1", "b:9092"})
}

func TestEachMistakeHasItsLineAndHint(t *testing.T) {
	const window = "steps: [{window: {name: w, key: k, size: 1m, grace: 0s, "
	for text, want := range map[string]string{
		"stat: {}":                             `did you mean "state"`,
		"name: q":                              "is set twice",
		"version: ${UNSET}":                    "UNSET, which is not set",
		"state: {memory: lots}":                "not a size",
		"state: {retention: 7}":                "not a duration",
		"state: [a]":                           "must be a mapping",
		"kafka: {brokers: ['kafka://u:p@h']}":  "is not an address",
		"kafka: {tls: {cert: c.pem}}":          "only one of cert and key",
		"dead_letters: {topic: in}":            "is also the source",
		"dead_letters: {topic: out}":           "is also the sink's topic",
		"dead_letters: {topic: p.changelog}":   "internal topics",
		"steps: [{filter: a ==}]":              "not a valid expression",
		"steps: [{filter: lowr(a) == b}]":      `did you mean "lower"`,
		"steps: [{filter: 1 + 1}]":             "not true or false",
		"steps: [{filter: !ok }]":              "starts with !",
		"steps: [{filter: a, select: {a: a}}]": "has both",
		"steps: [{select: {a: a, a.b: b}}]":    "clashes",

		"steps: [{select: {user: u}}, {filter: usr > 1}]":              `did you mean "user"`,
		"steps: [{dedup: {name: d, key: k}}]":                          "within is missing",
		"steps: [{dedup: {name: d, key: [], within: 1h}}]":             "is empty",
		"steps: [{dedup: {name: d, key: k, within: -1h}}]":             "negative",
		"steps: [{dedup: {name: d, key: k, within: 7d}}]":              "set state.retention to 10d",
		"steps: [{dedup: {name: d, key: k, within: 1h, anchor: lst}}]": `did you mean "last"`,
		"steps: [{dedup: {name: d, key: k, within: 1h, field: f}}]":    "add mode: mark",
		"steps: [{dedup: {name: d, key: k, per: 1d, zone: Local}}]":    "never used",

		"steps: [{dedup: {name: d, key: k, per: 1d}}, {dedup: {name: d, key: j, per: 1d}}]": "an earlier step's",
		"steps: [{window: {name: w, key: k, size: 1m, aggregate: {n: {count: true}}}}]":     "grace is missing",

		window + "every: 2m, aggregate: {n: {count: true}}}}]":                 "longer than size",
		window + "aggregate: {k: {count: true}}}}]":                            "clashes",
		window + "emit: update, aggregate: {final: {count: true}}}}]":          "clashes",
		window + "aggregate: {n: {sum: v, method: hll}}}}]":                    "distinct only",
		window + "aggregate: {n: {distinct: v, method: bloom, error: 0.1}}}}]": "capacity is missing",
	} {
		problems := problemsOf(t, frame+text)
		if !strings.Contains(problems.Error(), want) {
			t.Errorf("%s\n got %v\nwant %q", text, problems, want)
		}
		for _, problem := range problems {
			if problem.Line != 4 || problem.Hint == "" {
				t.Errorf("%s: %+v, want line 4 and a hint", text, problem)
			}
		}
	}
}

func TestAllMistakesComeAtOnce(t *testing.T) {
	var lines []int
	for _, problem := range problemsOf(t, `name: a b
source:
  topic: in
  time: {field: t, format: datetime}
steps:
  - dedup: {name: d, key: k, withn: 1h}
sink:
  kafka: {topic: in}
`) {
		lines = append(lines, problem.Line)
	}
	equal(t, "lines", lines, []int{1, 4, 6, 8})
}

func TestDatabaseSinksNeedWhatTellsRowsApart(t *testing.T) {
	const head = "name: p\nsource: {topic: in}\nsink: {mysql: {dsn: 'u@tcp(h:1)/db', table: t}}\nsteps:\n"
	const window = "- window: {name: w, key: k, size: 1m, grace: 0s, aggregate: {n: {count: true}}}\n"
	for steps, want := range map[string]string{
		"- dedup: {name: d, key: k, within: 1h}":        "takes window results only",
		window + "- select: {n: n, from: window_start}": "the key field k",
		window + "- select: {n: n, k: k}":               "both of the window's bounds",
	} {
		if got := problemsOf(t, head+steps).Error(); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %q", steps, got, want)
		}
	}
}

func TestOfflineNeedsNoServerSettings(t *testing.T) {
	if _, err := parse("name: p\nsink: {mysql: {dsn: '${UNSET}', table: t}}\nkafka: {tls: {ca: absent.pem}}", Options{Offline: true}); err != nil {
		t.Error(err)
	}
	if _, err := parse("name: p\nkafka: {broker: h}", Options{Offline: true}); err == nil {
		t.Error("a misspelled key passed")
	}
}

func TestHostileFilesAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	for text, want := range map[string]string{
		"":                                 "is empty",
		bomb:                               "aliases",
		"a: &a [*a]":                       "levels deep",
		"a: " + strings.Repeat("[", 20000): "invalid YAML",
		strings.Repeat("#", 1<<20+1):       "larger than 1 MiB",
		frame + "---\n" + frame:            "second YAML document",
		"source:\n\ttopic: in":             "not tabs",
	} {
		if got := problemsOf(t, text).Error(); !strings.Contains(got, want) {
			t.Errorf("%.40q\n got %s\nwant %q", text, got, want)
		}
	}
}

func TestSecretsNeverPrint(t *testing.T) {
	p := mustParse(t, frame+`kafka: {sasl: {mechanism: plain, username: u, password: hunter2}}
state: {redis: {address: h, password: hunter3}}
http: {token: hunter4}`)
	equal(t, "secrets", p.Secrets(), []string{"hunter4", "hunter2", "hunter3"})
	if dump := fmt.Sprintf("%+v %#v %#v", p, *p.Kafka.SASL, *p.State.Redis); strings.Contains(dump, "hunter") {
		t.Errorf("a secret shows in %s", dump)
	}
}

func TestDurationsReadBack(t *testing.T) {
	for _, text := range []string{"0s", "250ms", "10s", "1m30s", "10m", "1h", "1h30m", "24h", "10h10m", "7d"} {
		d, err := ParseDuration(text)
		if err != nil || FormatDuration(d) != text {
			t.Errorf("%s reads as %s (%v)", text, FormatDuration(d), err)
		}
	}
}
