package backfill

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

var keyFields = []string{"user", "type"}

func TestRowKeys(t *testing.T) {
	for _, c := range []struct{ template, rowKey, want string }{
		{"{user}_{yyyymmdd}_{type}", "u_1_20260301_add_to_cart", `["u_1" "add_to_cart"]`},
		{"{user}_{yyyymmdd}_{type}", "u_12345678_20260301_view", `["u_12345678" "view"]`},
		{"{user}_{yyyymmdd}_{type}", "u_20260228_20260301_view", "more than one way"},
		{"{user}_{yyyymmdd}_{type}", "_20260301_view", "does not fit"},
		{"{salt}|{type}|{user}", "0f|view|京A", `["京A" "view"]`},
		{"{user}_{type}", "a_b_c", `["a" "b_c"] and ["a_b" "c"]`},
		{"{user}_{a}_{b}_{c}_{d}_{e}_{type}.", strings.Repeat("_", 200), "does not fit"},
		{"{user}_{yyyymmdd}", "", "lacks {type}"},
		{"{user}_{type}_{user}", "", "twice"},
		{"{user}_{type", "", "brace"},
	} {
		var fields []string
		parsed, err := parseTemplate(c.template, keyFields)
		if err == nil {
			fields, err = parsed.split(c.rowKey)
		}
		if got := fmt.Sprintf("%q %v", fields, err); !strings.Contains(got, c.want) {
			t.Errorf("%s on %q gave %s, want %s", c.template, c.rowKey, got, c.want)
		}
	}
}

// A row key splits in one way exactly when the greediest and the laziest match agree.
func FuzzRowKey(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		rowKey := make([]byte, random.IntN(9))
		for i := range rowKey {
			rowKey[i] = "ab_-"[random.IntN(4)]
		}
		f.Add(string(rowKey))
	}
	parsed, err := parseTemplate("{user}_-{type}", keyFields)
	if err != nil {
		f.Fatal(err)
	}
	greedy, lazy := regexp.MustCompile(`(?s)^(.+)_-(.+)$`), regexp.MustCompile(`(?s)^(.+?)_-(.+)$`)
	f.Fuzz(func(t *testing.T, rowKey string) {
		fields, err := parsed.split(rowKey)
		first, last := lazy.FindStringSubmatch(rowKey), greedy.FindStringSubmatch(rowKey)
		if unique := first != nil && first[1] == last[1]; unique != (err == nil) || unique && (fields[0] != first[1] || fields[1] != first[2]) {
			t.Errorf("%q gave %q, %v", rowKey, fields, err)
		}
	})
}

func TestColumnsOfAnOldTable(t *testing.T) {
	const seconds = 1_772_366_400
	columns := func(first, last, count string) map[string][]byte {
		return map[string][]byte{"first_seen_ts": []byte(first), "last_seen_ts": []byte(last), "seen_count": []byte(count)}
	}
	long := string(binary.BigEndian.AppendUint64(nil, seconds*1000))
	for _, c := range []struct {
		columns map[string][]byte
		seconds bool
		want    string
	}{
		{columns(long, "1772366401000", "12345678"), false, "{1772366400000 1772366401000 12345678} <nil>"},
		{columns("1772366400", "1772366401", "\x00\x00\x01\x00"), true, "{1772366400000 1772366401000 256} <nil>"},
		{columns("1772366400", "1772366401", "1"), false, "--time-unit"},
		{columns(long, long, "1"), true, "--time-unit"},
		{columns(long, long, "0"), false, "do not fit together"},
		{columns(long, "2026-03-01", "1"), false, "last_seen_ts is"},
		{nil, false, "no column first_seen_ts"},
	} {
		episode, err := readEpisode(c.columns, c.seconds, time.Unix(seconds, 0))
		if got := fmt.Sprint(episode, " ", err); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %s, want %s", c.columns, got, c.want)
		}
	}
}

func TestMergeNeverTakesStateBack(t *testing.T) {
	rule, known := &statekey.Dedup{Within: 100, AnchorLast: true}, state.Episode{FirstSeen: 1000, LastSeen: 1050, Count: 2}
	event := func(at int64) row { return row{episode: state.Episode{FirstSeen: at, LastSeen: at, Count: 1}} }
	for name, c := range map[string]struct {
		row  row
		live bool
		want state.Episode
	}{
		"inside a backfilled episode": {event(1020), false, state.Episode{FirstSeen: 1000, LastSeen: 1050, Count: 3}},
		"inside a live episode":       {event(1020), true, known},
		"just after a live episode":   {event(1150), true, state.Episode{FirstSeen: 1000, LastSeen: 1150, Count: 3}},
		"long after":                  {event(1151), false, event(1151).episode},
		"long before":                 {event(899), false, known},
		"the same row of a table":     {row{episode: state.Episode{FirstSeen: 1, LastSeen: 1050, Count: 9}, whole: true}, false, known},
	} {
		got, changed := merge(rule, known, c.live, c.row)
		if !changed {
			got = known
		}
		if got != c.want {
			t.Errorf("%s gave %+v, want %+v", name, got, c.want)
		}
	}
}
