//go:build integration

package operations

import (
	"fmt"
	"hash/crc32"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
)

type backfillTally struct {
	Rows, Loaded, Superseded, Refused int
	LoadedBefore                      int `json:"loaded_before"`
}

func (j *job) eventsFile(events ...event) string {
	var text strings.Builder
	for _, e := range events {
		text.WriteString(toJSON(j.t, e) + "\n")
	}
	return harness.WriteFile(j.t, "past.jsonl", text.String())
}

func (j *job) backfill(file string, flags ...string) backfillTally {
	j.t.Helper()
	return fromJSON[backfillTally](j.t, j.semel("backfill", append(flags, "--input", file, "--json")...).Want(0).Stdout)
}

func TestBackfillGoesOnAfterSIGKILL(t *testing.T) {
	j := newJob(t)
	const rows, users = 600_000, 100_000
	var past []event
	for i := range rows {
		past = append(past, click("", fmt.Sprint("u", i%users), time.Duration(i)*time.Millisecond))
	}
	file := j.eventsFile(past...)
	killed := harness.Start(t, j.args("backfill", "--input", file, "--partitioner", "murmur2")...)
	killed.AwaitLog("rows,")
	killed.Kill()
	if tally := j.backfill(file, "--partitioner", "murmur2"); tally.LoadedBefore == 0 || tally.Loaded == 0 || tally.Loaded+tally.LoadedBefore != rows {
		t.Errorf("the second run gave %+v", tally)
	}
	longer := j.eventsFile(append(past, click("", "u0", time.Hour))...)
	want(t, "the tally of a file that has grown", j.backfill(longer, "--partitioner", "murmur2"), backfillTally{Rows: rows + 1, LoadedBefore: rows, Loaded: 1})
	want(t, "the tally of a repeat", j.backfill(file, "--partitioner", "murmur2"), backfillTally{Rows: rows, LoadedBefore: rows})
	for user, count := range map[string]int64{"u0": 7, "u32767": 6, "u32768": 6, "u99999": 6} {
		want(t, "the count of "+user, j.inspect(user).Count, count)
	}
}

func TestBackfillFollowsTheProducersPartitioner(t *testing.T) {
	var past, again []event
	marks := map[string]string{}
	for i := range 50 {
		user := fmt.Sprint("known", i)
		past, again, marks[user] = append(past, click("", user, 0)), append(again, click(user, user, time.Minute)), "duplicate"
	}
	t.Run("librdkafka", func(t *testing.T) {
		j := newJob(t)
		j.semel("backfill", "--input", j.eventsFile(past...)).Want(1, "--partitioner")
		records := j.records(again...)
		for _, r := range records {
			r.Partition = int32(crc32.ChecksumIEEE(r.Key) % partitions)
		}
		j.kafka.ProduceAsPartitioned(j.input, records...)
		j.semel("backfill", "--input", j.eventsFile(past...), "--partitioner", "murmur2").Want(1, "not where murmur2")
		j.backfill(j.eventsFile(past...))
		j.runToEnd()
		j.wantMarks(marks)
	})
	t.Run("repartitioned", func(t *testing.T) {
		j := newJob(t)
		j.source = "time: {field: event_time}"
		j.backfill(j.eventsFile(past...))
		j.send(again...)
		j.runToEnd()
		j.wantMarks(marks)
	})
}

func TestBackfillLeavesNewerStateAndStreamTimeAlone(t *testing.T) {
	j := newJob(t)
	j.send(click("first", "live", 0))
	running := j.start()
	j.kafka.Await(j.output, 1)
	file := j.eventsFile(click("", "live", -time.Minute), click("", "live", 0), click("", "ahead", 48*time.Hour), event{User: "no time"})
	j.semel("backfill", "--input", file, "--partitioner", "murmur2").Want(1, "running")
	running.Stop().Want(0)
	want(t, "the tally", j.backfill(file, "--partitioner", "murmur2"), backfillTally{Rows: 4, Loaded: 1, Superseded: 2, Refused: 1})
	want(t, "the live episode", j.inspect("live"), episode{epoch.UnixMilli(), epoch.UnixMilli(), 1})
	j.send(click("not late", "ahead", time.Minute))
	j.runToEnd()
	j.wantMarks(map[string]string{"first": "new", "not late": "duplicate"})
}
