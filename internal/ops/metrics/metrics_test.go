package metrics

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/semel/semel/processor"
)

func scrape(t *testing.T, m *Metrics) string {
	t.Helper()
	families, err := m.Gatherer().Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			t.Fatal(err)
		}
	}
	return text.String()
}

func TestHooksAndStatusBecomeMetrics(t *testing.T) {
	status := processor.Status{
		Pipeline: "p", Instance: "a", Ready: true, Serving: "redis", Failover: "auto",
		Stores: []processor.ServerStatus{{Name: "hbase", Lag: 7}, {Name: "redis", Healthy: true}},
		Sinks:  []processor.ServerStatus{{Name: "mysql", Lag: 2}},
		Steps:  []processor.StepStatus{{Step: "paid", Waiting: 12}},
		Partitions: []processor.PartitionStatus{
			{Partition: 3, Phase: "running", Lag: 11, StreamTime: time.UnixMilli(1500), BackPressure: 2 * time.Second, HotKeyShare: 0.5},
			{Partition: 4, Phase: "restoring", RestoreRemaining: 9},
		},
	}
	m := New([]string{"hbase", "redis"})
	m.Watch(func() processor.Status { return status }, "v2")
	hooks := m.Hooks()
	hooks.Committed(processor.Commit{
		Took: time.Millisecond, In: 10, Out: 5, Duplicates: 2, DeadLetters: map[string]int64{"late": 1, "mine": 2},
		Steps: map[string]processor.StepCounts{"paid": {Matches: 4, Misses: 3}},
	})
	hooks.CommitFailed(errors.New("fenced"))
	hooks.StoreCalled(processor.StoreCall{Store: "hbase", Operation: "read", Entries: 5, Took: time.Second, Err: errors.New("timeout")})
	hooks.StoreCalled(processor.StoreCall{Store: "redis", Operation: "read", Entries: 7})
	hooks.StoreSwitched(processor.StoreSwitch{From: "hbase"})

	text := scrape(t, m)
	for _, line := range []string{
		`semel_info{instance_id="a",pipeline="p",version="v2"} 1`,
		`semel_step_matches_total{step="paid"} 4`, `semel_step_misses_total{step="paid"} 3`, `semel_step_waiting_records{step="paid"} 12`,
		`semel_dead_letters_total{reason="no_match"} 0`,
		`semel_records_in_total 10`, `semel_records_out_total 5`, `semel_duplicates_total 2`,
		`semel_dead_letters_total{reason="late"} 1`, `semel_dead_letters_total{reason="other"} 2`, `semel_dead_letters_total{reason="future"} 0`,
		`semel_commit_duration_seconds_count 1`, `semel_commit_failures_total 1`,
		`semel_store_call_duration_seconds_bucket{operation="read",store="hbase",le="0.05"} 0`,
		`semel_store_call_duration_seconds_count{operation="read",store="hbase"} 1`,
		`semel_store_call_errors_total{operation="read",store="hbase"} 1`, `semel_store_switches_total{to="none"} 1`,
		`semel_store_keys_total{operation="read",store="hbase"} 0`, `semel_store_keys_total{operation="read",store="redis"} 7`,
		`semel_store_serving{store="hbase"} 0`, `semel_store_serving{store="redis"} 1`, `semel_store_lag_records{store="hbase"} 7`,
		`semel_degraded 1`, `semel_failover_manual 0`, `semel_ready 1`, `semel_sink_lag_records{sink="mysql"} 2`,
		`semel_input_lag_records{partition="3"} 11`, `semel_stream_time_seconds{partition="3"} 1.5`,
		`semel_back_pressure_seconds_total{partition="3"} 2`, `semel_hot_key_share{partition="3"} 0.5`,
		`semel_restore_remaining_records{partition="4"} 9`, `semel_partition_phase{partition="4",phase="restoring"} 1`,
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("no line %s", line)
		}
	}
	if strings.Contains(text, `semel_stream_time_seconds{partition="4"}`) {
		t.Error("a partition that has seen no record has a stream time")
	}
	if problems, err := testutil.GatherAndLint(m.Gatherer()); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}

	status.Partitions = nil
	if strings.Contains(scrape(t, m), `partition=`) {
		t.Error("partitions that moved away left metrics behind")
	}
}

func TestHistoryAgreesWithAPlainTally(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	now := time.Unix(1_700_000_000, 0)
	activity := newActivity(func() time.Time { return now })
	tally := map[int64]int64{}
	for range 2000 {
		pause := time.Duration(random.IntN(1500)) * time.Millisecond
		if random.IntN(200) == 0 {
			pause *= 400
		}
		now = now.Add(pause)
		in := random.Int64N(100)
		activity.recordCommit(processor.Commit{In: in})
		tally[now.Unix()] += in

		history := activity.History()
		if want := min(now.Unix()-activity.Started.Unix(), historySeconds); int64(len(history)) != want {
			t.Fatalf("%d seconds, want %d", len(history), want)
		}
		for i, second := range history {
			if second.Time != now.Unix()-int64(len(history)-i) || second.In != tally[second.Time] {
				t.Fatalf("second %d is %+v, want %d in", i, second, tally[second.Time])
			}
		}
	}
}

func TestDuplicateRatioCoversTheLastMinute(t *testing.T) {
	now := time.Unix(1000, 0)
	activity := newActivity(func() time.Time { return now })
	activity.recordCommit(processor.Commit{In: 100, Duplicates: 100})
	now = now.Add(time.Minute)
	activity.recordCommit(processor.Commit{In: 100, Duplicates: 20})
	now = now.Add(time.Second)
	if got := activity.duplicateRatio(); got != 0.2 {
		t.Errorf("got %v, want 0.2", got)
	}
}

func TestOnlyTheNewestDeadLettersAreKept(t *testing.T) {
	activity := newActivity(time.Now)
	for i := range 200 {
		activity.recordCommit(processor.Commit{Examples: []processor.DeadLetter{{Source: fmt.Sprint(i)}}})
	}
	kept := activity.DeadLetters()
	if len(kept) != keptDeadLetters || kept[0].Source != "199" || kept[len(kept)-1].Source != "150" {
		t.Errorf("kept %v", kept)
	}
}
