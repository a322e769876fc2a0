//go:build integration

package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

func TestSameResultsHoweverTheyAreRun(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]oracle.Job{"keyed": areas, "repartitioned": cameras, "chained": chain} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			input := newTraffic(t, harness.Kafka(t), 1)
			live := input.read(job, setup{})
			for _, id := range []string{"a", "b", "c"} {
				live.add(id).start()
			}
			for _, i := range live.instances {
				input.during(5000, func() { i.awaitStatus(working) })
			}
			for _, i := range live.instances {
				input.during(5000, func() { time.Sleep(200 * time.Millisecond); i.restart() })
				i.awaitStatus(working)
			}
			live.finish()

			replayed := input.read(job, setup{mysql: harness.MySQL(t), redisSink: harness.Redis(t)})
			replayed.add("a").runToEnd()
			replayed.verify()
			sorted := func(p *pipeline) []result {
				return slices.SortedFunc(slices.Values(p.results()), func(a, b result) int { return oracle.Compare(a.Result, b.Result) })
			}
			if got, want := sorted(live), sorted(replayed); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("the %d live results differ from the %d replayed ones", len(got), len(want))
			}
		})
	}
}

// byArea repartitions, since the area is not declared to be the Kafka key.
var byArea = oracle.Job{Time: "time", Window: &oracle.Window{Key: "area", Size: time.Second, Distinct: "car"}}

// scripted returns a pipeline on a new topic, which the test fills by hand.
func scripted(t *testing.T, job oracle.Job, partitions int32, s setup, topicSettings ...string) *pipeline {
	broker, topic := harness.Kafka(t), harness.Name(t)
	broker.CreateTopic(topic, partitions, topicSettings...)
	return newPipeline(t, broker, topic, job, s)
}

func (p *pipeline) send(records ...*kgo.Record) { p.broker.ProduceAsPartitioned(p.input, records...) }

// sendUnevenBacklog fills partition 1 densely over 100 s, and partition 0 with two records that
// span more. Reading both at one pace puts partition 0 far ahead.
func (p *pipeline) sendUnevenBacklog() {
	records := []*kgo.Record{pass(0, "a", "first", 0), pass(0, "a", "last", time.Hour)}
	for n := range 100_000 {
		records = append(records, pass(1, "a", fmt.Sprint(n), time.Duration(n)*time.Millisecond))
	}
	p.send(append(records, pass(1, "a", "last", time.Hour))...)
}

func TestAFastPartitionClosesNoWindowOfASlowOne(t *testing.T) {
	t.Parallel()
	p := scripted(t, byArea, 2, setup{})
	p.sendUnevenBacklog()
	p.start("a")
	p.finish()
}

// Restarts and pauses keep the busy partition silent for far longer than idle_after.
func TestABacklogIsNotIdleness(t *testing.T) {
	t.Parallel()
	p := scripted(t, byArea, 2, setup{source: section{"idle_after": "100ms"}})
	p.sendUnevenBacklog()
	i := p.start("a")
	for range 2 {
		i.process.Freeze()
		time.Sleep(500 * time.Millisecond)
		i.process.Wake()
		time.Sleep(50 * time.Millisecond)
		i.restart()
		i.awaitReady()
	}
	p.awaitAllWindows(p.expect())
}

// awaitAllWindows wants the result of every window, as idleness closes them all in the end.
func (p *pipeline) awaitAllWindows(e *expectation) {
	p.t.Helper()
	want := slices.Concat(e.run.Results())
	p.eventually(func() error {
		if count := len(p.results()); count < len(want) {
			return fmt.Errorf("%d windows of %d have closed; dead letters: %v", count, len(want), p.reasons())
		}
		return nil
	})
	var got []oracle.Result
	for _, r := range p.results() {
		got = append(got, r.Result)
	}
	slices.SortFunc(got, oracle.Compare)
	slices.SortFunc(want, oracle.Compare)
	if !slices.Equal(got, want) {
		p.t.Fatalf("got %+v\nwant %+v\ndead letters: %v", got, want, p.reasons())
	}
}

func TestIdlenessClosesTheLastWindowForGood(t *testing.T) {
	t.Parallel()
	for name, keyedBy := range map[string]string{"keyed": "area", "repartitioned": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := byArea
			job.KeyedBy = keyedBy
			// Partition 2 never has a record.
			p := scripted(t, job, 3, setup{source: section{"idle_after": "500ms"}})
			p.send(pass(0, "a", "1", 0), pass(0, "a", "2", 999*time.Millisecond), pass(1, "b", "1", time.Second))
			e := p.expect()
			i := p.start("a")
			p.awaitAllWindows(e)

			i.restart()
			p.send(pass(0, "a", "3", 999*time.Millisecond))
			p.broker.Await(p.deadLetters(), 1)
			p.wantReasons(map[string]int{"late": 1})
			p.awaitAllWindows(e)
		})
	}
}

func TestASilentPartitionThatHoldsAWindowIsLogged(t *testing.T) {
	t.Parallel()
	p := scripted(t, byArea, 2, setup{})
	p.send(pass(0, "a", "1", 0), pass(0, "a", "2", time.Hour))
	p.start("a").process.AwaitLog("idle_after")
	if results := p.results(); len(results) > 0 {
		t.Errorf("%+v closed before partition 1 had passed it", results)
	}
}

func TestAClockFarAheadMakesNobodyLate(t *testing.T) {
	t.Parallel()
	job := oracle.Job{Time: "time", Window: &oracle.Window{Key: "area", Size: time.Second, Grace: 10 * time.Minute, Distinct: "car"}}
	p := scripted(t, job, 1, setup{})
	now := time.Since(time.UnixMilli(dawn))
	// One is past max_future. The other is let in, and moves time only as far as its arrival.
	p.send(pass(0, "a", "1", now+48*time.Hour), pass(0, "a", "2", now+50*time.Minute), pass(0, "a", "3", now))
	p.add("a").runToEnd()
	p.wantReasons(map[string]int{"future": 1})
}

func TestOneIDOnSeveralPartitions(t *testing.T) {
	t.Parallel()
	const cars = 2000
	job := oracle.Job{Time: "time", Dedup: &oracle.Dedup{Key: []string{"car"}, Within: time.Hour, Grace: time.Hour}}
	p := scripted(t, job, partitions, setup{})
	a := p.start("a")
	p.start("b").awaitStatus(working)
	var records []*kgo.Record
	for n := range cars * partitions {
		records = append(records, pass(int32(n%partitions), "a", fmt.Sprint(n/partitions), time.Duration(n)*time.Millisecond))
	}
	p.send(records...)
	a.restart()
	p.awaitCaughtUp()
	for _, i := range p.started() {
		i.stop()
	}
	a.runToEnd()

	// Which copy comes first is a race, so the oracle cannot name it.
	passed, seen := p.broker.Read(p.output()), map[string]bool{}
	for _, r := range passed {
		fields, _ := oracle.Parse(r.Value)
		seen[fields["car"]] = true
	}
	if len(passed) != cars || len(seen) != cars {
		t.Errorf("%d records of %d cars passed, want %d of each", len(passed), len(seen), cars)
	}
}
