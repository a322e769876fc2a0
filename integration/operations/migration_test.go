//go:build integration

package operations

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
)

type diffReport struct {
	Compared, Changed, Pending int
	OnlyLive                   int `json:"only_live"`
	OnlyShadow                 int `json:"only_shadow"`
	WarmingUp                  int `json:"warming_up"`
	Share                      float64
}

// traffic is one click a second. Users come back at random, some within the hour and some after it.
func traffic(from, count int) (events []event) {
	random := rand.New(rand.NewPCG(1, uint64(from)))
	for i := from; i < from+count; i++ {
		events = append(events, click(fmt.Sprint("e", i), fmt.Sprint("u", random.IntN(3000)), time.Duration(i)*time.Second))
	}
	return events
}

// oldJob stands for another system: it marks duplicates, sets no header, and adds a field.
type oldJob struct {
	*job
	topic    string
	lastSeen map[string]int64
}

func (o oldJob) process(events []event) {
	o.send(events...)
	var results []*kgo.Record
	for _, e := range events {
		last, known := o.lastSeen[e.User]
		e.Duplicate, o.lastSeen[e.User] = new(known && e.Time-last <= time.Hour.Milliseconds()), e.Time
		results = append(results, harness.Record("", `{"processed_by": "old", `+toJSON(o.t, e)[1:]))
	}
	o.kafka.Produce(o.topic, results...)
}

func oldTable(t *testing.T, rows map[string]episode) string {
	table := harness.HBaseTable(t, harness.HBase(t), harness.Name(t))
	table.Create("cf")
	client := gohbase.NewClient(table.ZooKeeper)
	defer client.Close()
	for key, e := range rows {
		put, err := hrpc.NewPutStr(harness.Context(t), table.Name, key, map[string]map[string][]byte{"cf": {
			"first_seen_ts": binary.BigEndian.AppendUint64(nil, uint64(e.First)),
			"last_seen_ts":  fmt.Append(nil, e.Last),
			"seen_count":    binary.BigEndian.AppendUint32(nil, uint32(e.Count)),
		}})
		harness.Check(t, err)
		_, err = client.Put(put)
		harness.Check(t, err)
	}
	return table.Name
}

func TestMovingALiveJobOntoSemel(t *testing.T) {
	j := newJob(t).onHBase()
	old := oldJob{j, j.name + "-old", map[string]int64{}}
	j.kafka.CreateTopic(old.topic, 2)
	const seconds = 4 * 3600
	old.process(traffic(0, 1000))
	at := func(minutesBeforeCutOver int64) int64 {
		return epoch.UnixMilli() + seconds*1000 - minutesBeforeCutOver*60_000
	}

	table := oldTable(t, map[string]episode{
		"in_table_20260301_click":     {at(2000), at(1990), 9},
		"in_table_20260302_click":     {at(30), at(10), 3},
		"a_20260301_b_20260302_click": {at(30), at(10), 1},
	})
	for range 2 {
		imported := j.semel("backfill", "--hbase-table", table, "--row-key", "{user_id}_{yyyymmdd}_{event_type}").Want(0, "more than one way", "a_20260301_b")
		wantText(t, imported.Stdout, "3 rows", "1 refused")
	}
	want(t, "the imported episode", j.inspect("in_table"), episode{at(30), at(10), 3})
	j.semel("inspect", "--key", "a_20260301_b", "--key", "click").Want(1)

	csv := harness.WriteFile(t, "past.csv", fmt.Sprintf("\uFEFFuser_id;event_type;event_time\r\nin_file;click;%d\r\nin_file;click;%d\r\nlong_ago;click;%d\r\n", at(20), at(15), at(90)))
	wantText(t, j.semel("backfill", "--input", csv).Want(0).Stdout, "3 loaded,")
	wantText(t, j.semel("backfill", "--input", csv).Want(0).Stdout, "0 loaded, 3 loaded before")
	want(t, "the backfilled episode", j.inspect("in_file"), episode{at(20), at(15), 2})

	diff := []string{"--live", old.topic, "--id", "event_id", "--ignore", "processed_by", "--json"}
	j.semel("diff", diff...).Want(1, "no shadow has run")
	j.source += ", start: latest"
	shadow := j.start("--shadow", "10%")
	shadow.AwaitLog("restored")
	old.process(traffic(1000, 1000))
	j.kafka.Await(j.output+".shadow", 50)
	j.semel("diff", diff...).Want(1, "nothing was compared")
	old.process(traffic(2000, seconds-2000))
	harness.Eventually(t, func() error {
		if result := j.semel("diff", diff...); result.Code != 0 || fromJSON[diffReport](t, result.Stdout).Compared < 800 {
			return fmt.Errorf("diff printed %s%s", result.Stdout, result.Stderr)
		}
		return nil
	})
	shadow.Stop().Want(0)
	agreed := fromJSON[diffReport](t, j.semel("diff", diff...).Want(0).Stdout)
	if agreed.Share != 0 || agreed.Compared > 1300 || agreed.WarmingUp == 0 {
		t.Errorf("a tenth of the keys, less an hour of warm-up, gave %+v", agreed)
	}
	j.semel("diff", "--live", old.topic).Want(1, "--id")
	want(t, "the share that differs in an added field", fromJSON[diffReport](t, j.semel("diff", "--live", old.topic, "--id", "event_id", "--json").Want(1).Stdout).Share, 1)

	changed := *j
	changed.step, changed.source = strings.Replace(j.step, "1h", "10m", 1), strings.Replace(j.source, "latest", "earliest", 1)
	changed.runToEnd("--shadow", "10%")
	wantText(t, changed.semel("diff", diff[:6]...).Want(1, "more than --max-diff").Stdout, `"is_deduplicated":true`, `"is_deduplicated":false`)

	j.runToEnd()
	want(t, "the live output before the cut-over", len(j.kafka.Read(j.output)), 0)
	after := seconds * time.Second
	j.send(click("table", "in_table", after), click("file", "in_file", after), click("expired", "long_ago", after), click("stranger", "stranger", after))
	j.runToEnd()
	j.wantMarks(map[string]string{"table": "duplicate", "file": "duplicate", "expired": "new", "stranger": "new"})
	want(t, "the count after the cut-over", j.inspect("in_table").Count, 4)
}

func TestShadowsOfASemelJob(t *testing.T) {
	j := newJob(t)
	j.send(traffic(0, 6000)...)
	j.runToEnd()
	inSmaller := map[string]bool{}
	for _, share := range []string{"1%", "10%", "100%"} {
		before := 0
		if share != "1%" {
			before = len(j.kafka.Read(j.output + ".shadow"))
		}
		ends, _ := j.kafka.TryEnds(j.output + ".shadow")
		j.runToEnd("--shadow", share)
		results, users := j.kafka.Read(j.output+".shadow"), map[string]bool{}
		for _, r := range results {
			users[string(r.Key)] = users[string(r.Key)] || r.Offset >= ends[r.Partition]
		}
		for user := range inSmaller {
			want(t, user+" being in the larger sample", users[user], true)
		}
		inSmaller = users
		want(t, "the report at "+share, fromJSON[diffReport](t, j.semel("diff", "--json").Want(0).Stdout), diffReport{Compared: len(results) - before})
	}
	written := len(j.kafka.Read(j.output + ".shadow"))
	j.runToEnd("--shadow", "50%", "--no-output")
	j.semel("diff").Want(1, "--no-output")
	want(t, "the shadow's output after a dry run", len(j.kafka.Read(j.output+".shadow")), written)
	want(t, "the live output", len(j.kafka.Read(j.output)), 6000)

	j.step = `filter: user_id endsWith "7"` + "\n  - " + j.step
	j.runToEnd("--shadow", "100%")
	if report := fromJSON[diffReport](t, j.semel("diff", "--json").Want(1).Stdout); report.OnlyLive < 5000 || report.Compared != 6000 {
		t.Errorf("a shadow that drops nine in ten gave %+v", report)
	}
}

func TestDiffOfWindows(t *testing.T) {
	j := newJob(t)
	j.step = "window: {name: users, key: [user_id], size: 10m, grace: 0s, emit: update, aggregate: {clicks: {count: true}}}"
	j.send(traffic(0, 6000)...)
	j.runToEnd()
	j.runToEnd("--shadow", "10%")
	if report := fromJSON[diffReport](t, j.semel("diff", "--json").Want(0).Stdout); report.Compared < 300 || report.Compared > 700 || report.Share != 0 {
		t.Errorf("a tenth of some 4,900 closed windows gave %+v", report)
	}
	j.step = `filter: not (event_id endsWith "7")` + "\n  - " + j.step
	j.runToEnd("--shadow", "10%")
	if report := fromJSON[diffReport](t, j.semel("diff", "--json").Want(1).Stdout); report.OnlyLive == 0 || report.Changed == 0 || report.OnlyShadow > 0 {
		t.Errorf("a shadow that drops a tenth of the clicks gave %+v", report)
	}
}
