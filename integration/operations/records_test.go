//go:build integration

package operations

import (
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
)

// changeLog makes a table's changes as Debezium writes them.
type changeLog struct {
	random *rand.Rand
	lsn    int
	// rows has each row's last change, and changes all of them, by key.
	rows    map[string]string
	changes map[string][]string
}

// next returns some new records, and retries. A connector that restarts sends a whole run of them again.
// A producer sends just one, and that is never a tombstone here.
func (l *changeLog) next(restarts bool) (records []*kgo.Record) {
	for range 600 {
		l.lsn++
		key, op := fmt.Sprintf(`{"id":%d}`, l.random.IntN(100)), "c"
		if _, exists := l.rows[key]; exists {
			op = []string{"u", "u", "d"}[l.random.IntN(3)]
		}
		change := fmt.Sprintf(`{"op":%q,"after":{"total":%d},"source":{"lsn":%d}}`, op, l.random.IntN(1000), l.lsn)
		l.rows[key], l.changes[key], records = change, append(l.changes[key], change), append(records, harness.Record(key, change))
		if op == "d" {
			delete(l.rows, key)
			records = append(records, &kgo.Record{Key: []byte(key)})
		}
		if from := l.random.IntN(len(records)); l.random.IntN(20) == 0 {
			again := records[from : from+1]
			if restarts {
				again = records[from:min(len(records), from+40)]
			}
			for _, r := range again {
				if restarts || r.Value != nil {
					records = append(records, &kgo.Record{Key: r.Key, Value: r.Value})
				}
			}
		}
	}
	return records
}

func TestDebeziumChangesUnderKills(t *testing.T) {
	for tombstones, copyOptions := range map[string]string{"pass": "", "skip": `, delete_when: op == "d"`} {
		t.Run(tombstones, func(t *testing.T) {
			j := newJob(t)
			copied := j.name + "-copy"
			j.kafka.CreateTopic(copied, 3, "cleanup.policy", "compact")
			j.source, j.step = "key: {format: json}, tombstones: "+tombstones, "dedup: {name: changes, key: [{expr: kafka_key()}, source.lsn], within: 1h}"
			j.sink = fmt.Sprintf("kafka: [{topic: %s}, {topic: %s%s}]", j.output, copied, copyOptions)
			log := changeLog{random: rand.New(rand.NewPCG(15, 2)), rows: map[string]string{}, changes: map[string][]string{}}
			for round := range 4 {
				process := j.start()
				process.AwaitLog("restored")
				for range 3 {
					j.kafka.Produce(j.input, log.next(tombstones == "skip")...)
					time.Sleep(time.Duration(round*log.random.IntN(30)) * time.Millisecond)
				}
				process.Kill()
			}
			j.runToEnd()

			changes, rows := map[string][]string{}, map[string]string{}
			j.kafka.Each(j.output, func(r *kgo.Record) {
				if r.Value != nil {
					changes[string(r.Key)] = append(changes[string(r.Key)], string(r.Value))
				}
			})
			j.kafka.Each(copied, func(r *kgo.Record) {
				if rows[string(r.Key)] = string(r.Value); r.Value == nil {
					delete(rows, string(r.Key))
				}
			})
			want(t, "whether each key has its changes once and in order", maps.EqualFunc(changes, log.changes, slices.Equal), true)
			want(t, "whether the copy equals the table", maps.Equal(rows, log.rows), true)
			want(t, "the number of dead letters", len(j.kafka.Read(j.name+".dead-letter")), 0)
			wantText(t, j.semel("check", "--connect").Want(0).Stdout, "sampled the latest")
		})
	}
}

func TestARunEndsAtATimestamp(t *testing.T) {
	j := newJob(t)
	stamped := func(id string, at time.Time) *kgo.Record {
		r := j.records(click(id, "ann", 0))[0]
		r.Timestamp = at
		return r
	}
	hourAgo := time.Now().Add(-time.Hour).Truncate(time.Second)
	j.kafka.Produce(j.input, stamped("before", hourAgo.Add(-time.Millisecond)), stamped("at", hourAgo), stamped("behind", hourAgo.Add(-time.Minute)))
	j.sink = fmt.Sprintf("kafka: {topic: %s, timestamp: source}", j.output)
	until := func(at time.Time) { j.source = "time: {field: event_time}, until: " + at.UTC().Format(time.RFC3339) }
	until(hourAgo)
	for range 2 {
		j.semel("run").Want(0)
		j.wantMarks(map[string]string{"before": "new", "at": "", "behind": ""})
	}
	want(t, "the timestamp", j.kafka.Read(j.output)[0].Timestamp.UnixMilli(), hourAgo.UnixMilli()-1)

	soon := time.Now().Add(8 * time.Second).Truncate(time.Second)
	j.kafka.Produce(j.input, stamped("last", soon.Add(-time.Second)), stamped("after", soon))
	until(soon)
	j.semel("run").Want(0)
	want(t, "whether the quiet partitions were waited for", time.Now().After(soon), true)
	j.wantMarks(map[string]string{"at": "duplicate", "behind": "duplicate", "last": "duplicate", "after": ""})
}

func TestATimestampThatTheBrokerWouldRefuse(t *testing.T) {
	j := newJob(t)
	j.kafka.CreateTopic(j.output, 1, "message.timestamp.before.max.ms", "3600000")
	j.sink = fmt.Sprintf("kafka: {topic: %s, timestamp: event}", j.output)
	j.send(click("old", "ann", 0), click("new", "ann", time.Since(epoch)))
	j.runToEnd()
	j.wantMarks(map[string]string{"old": "", "new": "new"})
	wantText(t, j.semel("dead-letters list").Want(0).Stdout, "sink_refused", "too far before")
}

func TestRowsKeepEveryDigitAndFollowAFilter(t *testing.T) {
	j := newJob(t)
	dsn := harness.MySQL(t)
	j.step = "window: {name: w, key: user_id, size: 1h, grace: 0s, emit: update, aggregate: {n: {count: true}, total: {sum: v}}}\n  - filter: n < 2"
	j.sink = fmt.Sprintf("mysql: {dsn: %q, table: %s}", dsn, j.name)
	for _, user := range []string{"ann", "bob", "bob", "bob"} {
		j.kafka.Produce(j.input, harness.Record(user, fmt.Sprintf(`{"user_id":%q,"event_time":%d,"v":123456789012345678.25}`, user, epoch.UnixMilli())))
	}
	j.runToEnd()
	db, err := sql.Open("mysql", dsn)
	harness.Check(t, err)
	defer db.Close()
	var rows string
	harness.Check(t, db.QueryRowContext(t.Context(), "SELECT GROUP_CONCAT(user_id, ' ', total) FROM "+j.name).Scan(&rows))
	want(t, "the table", strings.TrimRight(rows, "0"), "ann 123456789012345678.25")
}
