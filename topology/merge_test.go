package topology_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/integration/oracle"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/topology"
)

func passesIn(b *topology.Builder, topic string) *topology.Stream[pass] {
	return topology.From(b, topic, topology.JSON[pass]()).EventTime(func(p pass) time.Time { return time.UnixMilli(p.Time) })
}

func drive(t *testing.T, b *topology.Builder, partitions map[string]int) trial {
	return trial{must(must(b.Build()).NewDriver(topology.DriverConfig{Now: noon.AddDate(1, 0, 0), TopicPartitions: partitions})), t}
}

func (r trial) sendTo(topic string, partition int32, p pass) {
	r.t.Helper()
	record := recordOf(p)
	record.Topic, record.Partition = topic, partition
	r.check(r.Send(record))
}

func countByArea(s *topology.Stream[pass], name string) {
	s.KeyBy(area).Window(topology.Tumbling(10*time.Minute).Grace(0)).Count(name).To("out", topology.JSON[topology.WindowCount]())
}

func TestAMergeWaitsForItsSlowestPartition(t *testing.T) {
	b := topology.New("merged")
	countByArea(topology.Merge(passesIn(b, "east").KeyedBy(area), passesIn(b, "west").KeyedBy(area)), "counts")
	r := drive(t, b, map[string]int{"west": 2})
	r.sendTo("east", 0, at(time.Minute, "a"))
	r.sendTo("east", 0, at(time.Hour, "b"))
	r.sendTo("west", 0, at(2*time.Minute, "c"))
	r.sendTo("west", 0, at(time.Hour, "d"))
	r.check(r.Restart())
	r.wantCounts()
	// Each record is late or not by the time of its own partition.
	r.sendTo("east", 0, at(3*time.Minute, "e"))
	r.sendTo("west", 1, at(3*time.Minute, "f"))
	r.wantCounts("late")
	r.sendTo("west", 1, at(time.Hour, "g"))
	r.wantCounts("12:00 3")
}

func TestEachSourceHasItsOwnIdleness(t *testing.T) {
	b := topology.New("merged")
	countByArea(topology.Merge(passesIn(b, "busy"), passesIn(b, "quiet").IdleAfter(time.Minute)), "counts")
	r := drive(t, b, nil)
	r.sendTo("busy", 0, at(0, "a"))
	r.check(r.Wait(time.Hour))
	r.wantCounts()
	r.sendTo("busy", 0, at(time.Hour, "b"))
	r.wantCounts("12:00 1")
}

func TestEachSourceHasItsOwnCodecAndName(t *testing.T) {
	b := topology.New("merged")
	passes := topology.From(b, "passes", topology.JSON[pass]())
	plates := topology.From(b, "plates", topology.Codec[pass]{Decode: func(data []byte, into *pass) error {
		*into = pass{Car: string(data)}
		return nil
	}})
	topology.Merge(passes, plates).KeyBy(car).Dedup("seen", topology.Within(time.Hour)).To("out", topology.Original[pass]())
	r := drive(t, b, map[string]int{"plates": 7})
	r.check(r.Send(
		topology.Record{Value: []byte(`{"car":"a"}`), Offset: 1}, topology.Record{Value: []byte(`b`), Offset: 2},
		topology.Record{Topic: "plates", Partition: 6, Value: []byte("a"), Offset: 3}, topology.Record{Topic: "plates", Partition: 6, Value: []byte("b"), Offset: 4},
		topology.Record{Topic: "plates", Partition: 5, Value: []byte{}, Offset: 5},
	))
	var got []string
	for _, o := range r.Outputs() {
		got = append(got, fmt.Sprintf("%s/%d/%d %s %s", o.Source, o.Partition, o.Offset, o.Value, o.Reason))
	}
	slices.Sort(got)
	if want := []string{`passes/0/1 {"car":"a"} `, "passes/0/2 b malformed", "plates/5/5  missing_key", "plates/6/4 b "}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, wrong := range []topology.Record{{Topic: "out"}, {Topic: "merged.seen.repartition"}, {Topic: "passes", Partition: 1}} {
		if r.Send(wrong) == nil {
			t.Errorf("the driver took %+v", wrong)
		}
	}
}

func TestBranchesThatMeetAgainStayWhereTheyAre(t *testing.T) {
	b := topology.New("diamonds")
	s := passesIn(b, "passes").KeyedBy(area)
	// Without sharing what follows each merge, this would attach the window 2^40 times.
	for range 40 {
		s = topology.Merge(s.Branch(func(p pass) bool { return p.Car < "m" })...)
	}
	countByArea(s, "counts")
	r := drive(t, b, nil)
	r.send(at(0, "a"), at(0, "z"), at(time.Hour, "a"))
	r.wantCounts("12:00 2")
	if plan := must(b.Build()).Plan(); len(plan.Stages) != 1 || plan.Format() != engine.ChainFormat {
		t.Errorf("it has the stages %+v, and format %d", plan.Stages, plan.Format())
	}
}

// A window's results lie behind the records that pass it by, so the two need a stream time each.
func TestAMergeWaitsForAWindowBeforeIt(t *testing.T) {
	b := topology.New("both")
	s := passesIn(b, "passes").KeyedBy(area)
	summaries := topology.Map(s.KeyBy(area).Window(topology.Tumbling(time.Minute).Grace(30*time.Minute)).Count("minutes"),
		func(c topology.WindowCount) pass { return pass{Area: c.Key[0]} })
	countByArea(topology.Merge(s, summaries).Through(topology.JSON[pass]()), "counts")
	r := drive(t, b, nil)
	r.send(at(0, "a"), at(20*time.Minute, "b"))
	r.wantCounts()
	r.send(at(40*time.Minute, "c"))
	r.wantCounts("12:00 2")
}

func TestMergedWindowsAgreeWithTheOracle(t *testing.T) {
	for seed := range uint64(40) {
		random, b := rand.New(rand.NewPCG(seed, 2)), topology.New("merged")
		var streams []*topology.Stream[pass]
		var places []topology.Record
		widths := map[string]int{}
		for _, topic := range []string{"a", "b", "c"} {
			streams, widths[topic] = append(streams, passesIn(b, topic)), 1+random.IntN(5)
			for partition := range int32(widths[topic]) {
				places = append(places, topology.Record{Topic: topic, Partition: partition})
			}
		}
		topology.Merge(streams...).KeyBy(car).Window(topology.Tumbling(10*time.Second).Grace(3*time.Second)).Count("cars").To("out", topology.JSON[topology.WindowCount]())
		r := drive(t, b, widths)
		run := oracle.Job{Time: "time", Window: &oracle.Window{Key: "car", Distinct: "area", Size: 10 * time.Second, Grace: 3 * time.Second}}.Start(int32(len(places)))
		var got, want []string
		for i := range 300 {
			n := random.IntN(len(places))
			p := at(time.Duration(i/2-5*n)*time.Second-seconds(random, 15), fmt.Sprint("car", random.IntN(6)))
			if r.sendTo(places[n].Topic, places[n].Partition, p); run.Record(int32(n), nil, recordOf(p).Value).Refused != "" {
				want = append(want, fmt.Sprint("late ", places[n].Topic, places[n].Partition))
			}
			if random.IntN(40) == 0 {
				r.check(r.Restart())
			}
		}
		for _, o := range r.Outputs() {
			if o.Reason != "" {
				got = append(got, fmt.Sprint(o.Reason, " ", o.Source, o.Partition))
			} else {
				result := decode[topology.WindowCount](o)
				got = append(got, fmt.Sprint(result.Key[0], result.Start.UnixMilli(), result.Value))
			}
		}
		closed, _ := run.Results()
		for _, result := range closed {
			want = append(want, fmt.Sprint(result.Key, result.Start, result.Count))
		}
		slices.Sort(got)
		if slices.Sort(want); len(closed) == 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d, %v:\n got %v\nwant %v", seed, widths, got, want)
		}
	}
}

func TestDescribeShowsAMerge(t *testing.T) {
	b := topology.New("merged")
	east := topology.From(b, "east", topology.JSON[pass]())
	east.To("copy", topology.Original[pass]())
	topology.Merge(east, topology.From(b, "west", topology.JSON[pass]())).To("out", topology.Original[pass]())
	want := "topology merged\n  source east\n  - sink copy\n  - into merge 1\n  source west\n  into merge 1\n  merge 1\n  sink out\n"
	if built := must(b.Build()); built.Describe() != want || !strings.Contains(built.Mermaid(), "n0 --> n3\n  n2 --> n3\n") {
		t.Errorf("got\n%s%s\nwant\n%s", built.Describe(), built.Mermaid(), want)
	}
}

func TestMistakesInAGraph(t *testing.T) {
	for want, build := range map[string]func(*topology.Builder){
		"reads this topic already": func(b *topology.Builder) { countByArea(topology.Merge(passesIn(b, "a"), passesIn(b, "a")), "counts") },
		"is given twice":           func(b *topology.Builder) { s := passesIn(b, "a"); countByArea(topology.Merge(s, s), "counts") },
		"another topology": func(b *topology.Builder) {
			countByArea(topology.Merge(passesIn(b, "a"), passesIn(topology.New("other"), "b")), "counts")
		},
		"both read and written": func(b *topology.Builder) { countByArea(topology.Merge(passesIn(b, "a"), passesIn(b, "out")), "counts") },
		"call Through": func(b *topology.Builder) {
			countByArea(topology.Merge(passesIn(b, "a"), topology.Map(passesIn(b, "b"), func(p pass) pass { return p })), "counts")
		},
		`"job.counts.repartition" is one of the topology's own`: func(b *topology.Builder) { countByArea(passesIn(b, "job.counts.repartition"), "counts") },
		`"job.changelog" is one of the topology's own`:          func(b *topology.Builder) { countByArea(passesIn(b, "job.changelog"), "counts") },
	} {
		b := topology.New("job")
		build(b)
		if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is not in: %v", want, err)
		}
	}
}
