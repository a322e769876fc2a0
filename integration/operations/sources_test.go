//go:build integration

package operations

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
)

func TestCommandsNameEachOfSeveralSources(t *testing.T) {
	j := newJob(t)
	narrow, wide := j.input, j.name+"-wide"
	j.kafka.CreateTopic(wide, 7)
	j.input = fmt.Sprintf("[%s, %s]", narrow, wide)
	sendTo := func(topic string, partition int32, events ...event) {
		records := j.records(events...)
		for _, r := range records {
			r.Partition = partition
		}
		j.kafka.ProduceAsPartitioned(topic, records...)
	}
	sendTo(narrow, 1, click("first", "ann", 0))
	sendTo(wide, 6, click("other", "bob", 0), event{ID: "bad", User: "eve", Time: epoch.UnixMilli()}, click("third", "cat", 0))
	wantText(t, j.semel("check", "--connect").Want(0).Stdout, "topic "+narrow, "topic "+wide, "input "+wide+": missing_key")

	j.semel("backfill", "--input", harness.WriteFile(t, "past.jsonl", toJSON(t, click("past", "bob", -time.Minute)))).Want(0)
	j.runToEnd()
	sendTo(wide, 5, click("again", "ann", time.Minute))
	wantText(t, strings.Join(strings.Fields(j.semel("status").Want(0).Stdout), " "), "1 - "+narrow+" 1 0 ", "5 - "+wide+" 0 1 ", "6 - "+wide+" 3 0 ")
	j.runToEnd()
	j.wantMarks(map[string]string{"first": "new", "other": "duplicate", "third": "new", "again": "duplicate"})
	want(t, "ann's count", j.inspect("ann").Count, 2)
	var sources []string
	for _, r := range j.kafka.Read(j.output) {
		sources = append(sources, harness.Header(r, "semel-source"))
	}
	slices.Sort(sources)
	want(t, "the sources", strings.Join(sources, " "), fmt.Sprintf("%s/1/0 %s/5/0 %[2]s/6/0 %[2]s/6/2", narrow, wide))

	j.runToEnd("--shadow", "100%")
	report := fromJSON[diffReport](t, j.semel("diff", "--json", "--warm-up", "0s").Stdout)
	want(t, "the number compared", report.Compared, 4)

	wantText(t, j.semel("dead-letters list").Want(0).Stdout, wide+"/6/1")
	j.semel("dead-letters replay", "--yes").Want(0)
	want(t, "the replayed letter", string(j.kafka.Read(wide)[4].Key), "eve")

	wantText(t, strings.Join(strings.Fields(j.semel("reset", "--to", "earliest", "--yes").Want(0).Stdout), " "), narrow+" 1 1 0 reads 1", wide+" 6 3 0 reads 3")
	j.runToEnd()
	j.wantMarks(map[string]string{"other": "duplicate new", "third": "new new"})
}
