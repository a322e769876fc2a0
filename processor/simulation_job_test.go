package processor

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/semel/semel/integration/oracle"
	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/topology"
)

type visit struct {
	ID        int    `json:"id"`
	User      string `json:"user"`
	Page      string `json:"page"`
	Time      int64  `json:"time"`
	Duplicate bool   `json:"duplicate"`
}

type place struct {
	topic     string
	partition int32
	sent      int
}

// job is a topology, its input, and what the oracle expects of it.
type job struct {
	oracle.Job
	t        *testing.T
	dice     *simulation.Dice
	topology *topology.Topology
	sources  []kafka.NewTopic
	// places are the partitions of all sources. To the oracle they are those of one topic.
	places []place
	run    *oracle.Run
	sent   int
	// clock is event time. It runs in 1999, before synctest's clock starts.
	clock          int64
	marks, refused []string
}

// newJob marks duplicates, or drops them and counts in windows: by user, or repartitioned by page. One
// job in four reads three topics, with enough partitions for stream time to go through a hub.
func newJob(t *testing.T, dice *simulation.Dice) *job {
	j := &job{t: t, dice: dice, clock: time.Date(1999, 6, 1, 0, 0, 0, 0, time.UTC).UnixMilli()}
	j.Job = oracle.Job{Time: "time", KeyedBy: "user", Dedup: &oracle.Dedup{Key: []string{"user", "page"}, Within: time.Minute, Grace: 20 * time.Second, AnchorLast: true}}
	user, page := topology.Text("user", func(v visit) string { return v.User }), topology.Text("page", func(v visit) string { return v.Page })
	b := topology.New("job")
	rule := topology.Within(j.Dedup.Within).Grace(j.Dedup.Grace).AnchorLast()
	kind := dice.Below(4)
	if j.sources = []kafka.NewTopic{{Name: "in", Partitions: 3}}; dice.Below(4) == 0 {
		j.sources = []kafka.NewTopic{{Name: "in", Partitions: 1}, {Name: "wide", Partitions: 5}, {Name: "third", Partitions: 2}}
	}
	var streams []*topology.Stream[visit]
	for _, source := range j.sources {
		for partition := range source.Partitions {
			j.places = append(j.places, place{topic: source.Name, partition: partition})
		}
		visits := topology.From(b, source.Name, topology.JSON[visit]()).EventTime(func(v visit) time.Time { return time.UnixMilli(v.Time) }).KeyedBy(user)
		switch name := "seen-" + source.Name; {
		case kind < 2:
			visits = visits.KeyBy(user, page).Mark(name, rule, func(v visit, duplicate bool) visit { v.Duplicate = duplicate; return v })
		case kind == 2 && len(j.sources) > 1:
			j.Dedup = nil
		default:
			visits = visits.KeyBy(user, page).Dedup(name, rule)
		}
		streams = append(streams, visits)
	}
	if visits := topology.Merge(streams...); kind < 2 {
		j.Dedup.Mark = true
		visits.To("out", topology.JSON[visit]())
	} else {
		key, distinct := user, page
		j.Window = &oracle.Window{Key: "user", Distinct: "page", Size: time.Minute, Every: time.Minute, Grace: 10 * time.Second}
		value := func(v visit) string { return v.Page }
		if kind == 3 || len(j.sources) > 1 {
			key, j.Window.Key, j.Window.Distinct, value = distinct, "page", "user", func(v visit) string { return v.User }
		}
		counts := visits.KeyBy(key).Window(topology.Tumbling(j.Window.Size).Grace(j.Window.Grace)).CountDistinct("counts", value)
		counts.To("out", topology.JSON[topology.WindowCount]())
		counts.ToResults(topology.JSON[topology.WindowCount]())
	}
	var err error
	if j.topology, err = b.Build(); err != nil {
		t.Fatal(err)
	}
	j.run = j.Start(int32(len(j.places)))
	return j
}

func (j *job) send(broker *simulation.Broker, count int) {
	for range count {
		j.clock += int64(j.dice.Below(1500))
		behind := []int{1, 1, 5000, 30_000}[j.dice.Below(4)]
		j.produce(broker, j.dice.Below(24), j.clock-int64(j.dice.Below(behind)))
	}
}

// sendLast closes every window that is open.
func (j *job) sendLast(broker *simulation.Broker) {
	for user := range j.places {
		j.produce(broker, user, j.clock+time.Hour.Milliseconds())
	}
}

func (j *job) produce(broker *simulation.Broker, user int, at int64) {
	j.sent++
	v := visit{ID: j.sent, User: fmt.Sprint("u", user), Page: fmt.Sprint("p", j.dice.Below(3)), Time: at}
	partition, value := int32(user%len(j.places)), j.encode(v)
	to := &j.places[partition]
	source := fmt.Sprintf("%s/%d/%d ", to.topic, to.partition, to.sent)
	to.sent++
	broker.Produce(to.topic, to.partition, []byte(v.User), []byte(value))
	if verdict := j.run.Record(partition, []byte(v.User), []byte(value)); verdict.Refused != "" {
		j.refused = append(j.refused, source+value)
	} else {
		v.Duplicate = verdict.Duplicate
		j.marks = append(j.marks, j.encode(v))
	}
}

func (j *job) encode(v visit) string {
	return fmt.Sprintf(`{"id":%d,"user":%q,"page":%q,"time":%d,"duplicate":%t}`, v.ID, v.User, v.Page, v.Time, v.Duplicate)
}

func (j *job) expected() (results []string) {
	if j.Window == nil {
		return j.marks
	}
	closed, _ := j.run.Results()
	for _, r := range closed {
		text, err := json.Marshal(topology.WindowCount{Key: []string{r.Key}, Start: time.UnixMilli(r.Start).UTC(), End: time.UnixMilli(r.End).UTC(), Final: true, Value: r.Distinct})
		if err != nil {
			j.t.Fatal(err)
		}
		results = append(results, string(text))
	}
	return results
}

func valuesIn(broker *simulation.Broker, topic string) (values []string) {
	for _, r := range slices.Concat(broker.Committed(topic)...) {
		values = append(values, string(r.Value))
	}
	return values
}

func (j *job) done(broker *simulation.Broker, sinks []*simulation.Sink) bool {
	expected := len(j.expected())
	return len(valuesIn(broker, "out")) >= expected && len(valuesIn(broker, "job.dead-letter")) >= len(j.refused) &&
		!slices.ContainsFunc(sinks, func(s *simulation.Sink) bool { return len(s.Results()) < expected })
}

func (j *job) check(broker *simulation.Broker, sinks []*simulation.Sink) error {
	err := errors.Join(compare("the output", valuesIn(broker, "out"), j.expected()), compare("the dead letters", lettersIn(broker), j.refused), j.checkSources(broker))
	for _, sink := range sinks {
		err = errors.Join(err, compare("a sink", sink.Results(), j.expected()))
	}
	return err
}

// lettersIn gives each dead letter's source and value.
func lettersIn(broker *simulation.Broker) (letters []string) {
	for _, r := range slices.Concat(broker.Committed("job.dead-letter")...) {
		source := r.Headers[slices.IndexFunc(r.Headers, func(h engine.Header) bool { return h.Key == engine.SourceHeader })]
		letters = append(letters, fmt.Sprintf("%s %s", source.Value, r.Value))
	}
	return letters
}

// checkSources wants the input as it was sent: neither trimmed nor written to.
func (j *job) checkSources(broker *simulation.Broker) error {
	for _, p := range j.places {
		if start, end := broker.Bounds(p.topic, p.partition); start != 0 || end != int64(p.sent) {
			return fmt.Errorf("%s/%d was sent %d records, and runs from %d to %d", p.topic, p.partition, p.sent, start, end)
		}
	}
	return nil
}

func compare(what string, got, want []string) error {
	missing := map[string]bool{}
	for _, value := range want {
		missing[value] = true
	}
	for _, value := range got {
		if !missing[value] {
			return fmt.Errorf("a wrong or doubled record in %s: %s", what, value)
		}
		delete(missing, value)
	}
	for value := range missing {
		return fmt.Errorf("%d records are missing from %s, such as %s", len(missing), what, value)
	}
	return nil
}
