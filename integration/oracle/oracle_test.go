package oracle_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/semel/semel/integration/oracle"
)

func flights(t *testing.T) []byte {
	file, err := os.Open("../../examples/data/flights-2013-01.jsonl.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	return lines
}

// The figures come from a separate program.
func TestFlights(t *testing.T) {
	dedup := func(anchorLast bool) oracle.Job {
		return oracle.Job{Dedup: &oracle.Dedup{Key: []string{"tailnum"}, Within: 12 * time.Hour, Grace: 24 * time.Hour, AnchorLast: anchorLast}}
	}
	window := func(grace time.Duration) oracle.Job {
		return oracle.Job{Window: &oracle.Window{Key: "origin", Size: 6 * time.Hour, Grace: grace, Distinct: "tailnum"}}
	}
	lines := flights(t)
	for name, c := range map[string]struct {
		job  oracle.Job
		want map[string]int64
	}{
		"anchor first": {dedup(false), map[string]int64{"passed": 20780, "missing_key": 155}},
		"anchor last":  {dedup(true), map[string]int64{"passed": 20006, "missing_key": 155}},
		"long grace":   {window(24 * time.Hour), map[string]int64{"results": 372, "sum": 26033, "missing_key": 155}},
		"short grace":  {window(time.Hour), map[string]int64{"results": 193, "sum": 11482, "missing_key": 155, "late": 15107}},
	} {
		c.job.Time, c.job.RFC3339 = "scheduled", true
		run, got := c.job.Start(1), map[string]int64{}
		for line := range bytes.Lines(lines) {
			switch verdict := run.Record(0, nil, line); {
			case verdict.Refused != "":
				got[verdict.Refused]++
			case c.job.Dedup != nil && !verdict.Duplicate:
				got["passed"]++
			}
		}
		for _, result := range slices.Concat(run.Results()) {
			got["results"]++
			got["sum"] += result.Distinct
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

const noon = 1714564800000

func TestDedupBoundaries(t *testing.T) {
	run := oracle.Job{Time: "t", KeyedBy: "id", Dedup: &oracle.Dedup{Key: []string{"id"}, Within: time.Second, Grace: time.Second}}.Start(1)
	event := func(id string, after int64) string { return fmt.Sprintf(`{"id":%s,"t":%d}`, id, noon+after) }
	for _, c := range []struct {
		value string
		want  oracle.Verdict
	}{
		{event(`7`, 0), oracle.Verdict{}},
		{event(`"7"`, 1000), oracle.Verdict{Duplicate: true}},
		{event(`"\u0037"`, 1001), oracle.Verdict{}},
		{event(`7`, 1), oracle.Verdict{Duplicate: true}},
		{event(`7`, 0), oracle.Verdict{Refused: "late"}},
		{event(`8`, 9000), oracle.Verdict{Refused: "key_mismatch"}},
		{event(`null`, 9000), oracle.Verdict{Refused: "missing_key"}},
		{event(`[7]`, 9000), oracle.Verdict{Refused: "missing_key"}},
		{event(`7`, 9000) + "}", oracle.Verdict{Refused: "malformed"}},
		{`null`, oracle.Verdict{Refused: "malformed"}},
		{`{"id":7,"t":1714564800}`, oracle.Verdict{Refused: "bad_time"}},
		{event(`7`, 1), oracle.Verdict{Duplicate: true}},
	} {
		if got := run.Record(0, []byte("7"), []byte(c.value)); got != c.want {
			t.Errorf("%s: got %+v, want %+v", c.value, got, c.want)
		}
	}
	want := oracle.Episode{FirstSeen: noon + 1001, LastSeen: noon + 1001, Count: 3}
	if keys := slices.Collect(run.Keys()); len(keys) != 1 || keys[0].Episode != want || !keys[0].Live {
		t.Errorf("got %+v, want one live key with %+v", keys, want)
	}
}

func TestHoppingWindowsWaitForTheSlowestPartition(t *testing.T) {
	run := oracle.Job{Window: &oracle.Window{Key: "k", Size: 2 * time.Second, Every: time.Second, Distinct: "v", Measure: "v"}}.Start(2)
	add := func(partition int32, after int64, value string) string {
		return run.Event(partition, noon+after, oracle.Fields{"k": "a", "v": value}).Refused
	}
	refusals := []string{add(0, 0, "5"), add(0, 9000, "1"), add(0, 1, "2"), add(1, 999, "7"), add(1, 1000, "3"), add(1, 0, "9")}
	if want := []string{"", "", "late", "", "", ""}; !slices.Equal(refusals, want) {
		t.Errorf("got refusals %q, want %q", refusals, want)
	}
	closed, open := run.Results()
	want := []oracle.Result{{Key: "a", Start: noon - 1000, End: noon + 1000, Distinct: 2, Count: 2, Sum: 12, Min: 5, Max: 7}}
	if !slices.Equal(closed, want) || len(open) != 4 || open[0].Sum != 24 {
		t.Errorf("got closed %+v and open %+v", closed, open)
	}
}
