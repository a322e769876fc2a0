//go:build integration

package chaos

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

func (p *pipeline) inputs() []string { return append([]string{p.input}, p.moreInputs...) }

// sideTopic gets a copy of some of the traffic, for a pipeline with several inputs.
type sideTopic struct {
	name       string
	partitions int32
}

// addSideTopics returns the names of two topics, one narrower than the traffic's own and one wider.
func (f *traffic) addSideTopics() (names []string) {
	f.sides = []sideTopic{{f.topic + "-narrow", 1}, {f.topic + "-wide", 7}}
	for _, side := range f.sides {
		f.broker.CreateTopic(side.name, side.partitions)
		names = append(names, side.name)
	}
	return names
}

func (f *traffic) withSideCopies(records []*kgo.Record) []*kgo.Record {
	const oneIn = 5
	for i := range len(records) / oneIn * min(len(f.sides), 1) {
		r, side := records[i*oneIn], f.sides[min(i%8, 1)]
		records = append(records, &kgo.Record{Topic: side.name, Partition: int32(i%8) % side.partitions, Key: r.Key, Value: r.Value, Headers: r.Headers})
	}
	return records
}

func TestFlightsOverThreeTopics(t *testing.T) {
	t.Parallel()
	broker, widths := harness.Kafka(t), []int32{1, 4, 7}
	var topics []string
	for _, width := range widths {
		topics = append(topics, fmt.Sprint(harness.Name(t), "-", width))
		broker.CreateTopic(topics[len(topics)-1], width)
	}
	window := &oracle.Window{Key: "origin", Size: 6 * time.Hour, Grace: 24 * time.Hour, Distinct: "tailnum"}
	p := newPipeline(t, broker, topics[0], oracle.Job{Time: "scheduled", RFC3339: true, Window: window}, setup{moreInputs: topics[1:]})

	sent := map[string]map[int32]int64{topics[0]: {}, topics[1]: {}, topics[2]: {}}
	send := func(records ...*kgo.Record) {
		harness.Check(t, broker.Client.ProduceSync(harness.Context(t), records...).FirstErr())
		for _, r := range records {
			sent[r.Topic][r.Partition]++
		}
	}
	// The second topic is partitioned by key, and the third round robin.
	records := flights(t)
	for i, r := range records {
		r.Topic, r.Partition = topics[i%3], []int32{0, harness.PartitionOf(r.Key, 4), int32(i/3) % 7}[i%3]
	}
	p.add("a").start()
	p.start("b")
	for n, quarter := range slices.Collect(slices.Chunk(records, len(records)/4+1)) {
		send(quarter[:len(quarter)/2]...)
		p.awaitProcessed()
		send(quarter[len(quarter)/2:]...)
		p.instances[n%2].restart()
	}
	for i, topic := range topics {
		for partition := range widths[i] {
			send(&kgo.Record{Topic: topic, Partition: partition, Value: []byte(`{"scheduled":"2013-03-01T00:00:00Z","tailnum":"N1","origin":"JFK"}`)})
		}
	}
	p.finish()

	var results, sum int64
	for _, r := range p.results() {
		results, sum = results+1, sum+r.Distinct
	}
	if results != 372 || sum != 26_033 {
		t.Errorf("got %d results that sum to %d, want 372 and 26033", results, sum)
	}
	p.wantReasons(map[string]int{"missing_key": 155})

	if lastOffset(broker.Starts(p.name+".counts.repartition")) == 0 {
		t.Error("the repartition topic was never trimmed, so the inputs were never at risk")
	}
	for _, topic := range topics {
		if starts, ends := broker.Starts(topic), broker.Ends(topic); lastOffset(starts) > 0 || !maps.Equal(ends, sent[topic]) {
			t.Errorf("the input %s runs from %v to %v, and was sent %v", topic, starts, ends, sent[topic])
		}
	}
}

func lastOffset(offsets map[int32]int64) int64 {
	return slices.Max(slices.Collect(maps.Values(offsets)))
}

// The group holds a killed instance's place, with the subscription that it had.
func TestASourceIsAddedAndGrows(t *testing.T) {
	t.Parallel()
	p := scripted(t, byArea, 2, setup{})
	added := p.input + "-added"
	p.broker.CreateTopic(added, 1)
	i := p.start("a")
	p.send(pass(0, "a", "1", 0), pass(1, "a", "2", 0))
	p.awaitProcessed()

	p.moreInputs = []string{added}
	i.restart()
	p.broker.ProduceAsPartitioned(added, pass(0, "a", "3", 0))
	p.awaitProcessed()

	_, err := p.broker.Admin.UpdatePartitions(harness.Context(t), 3, added)
	harness.Check(t, err)
	i.awaitStatus(func(status harness.Status) error {
		if len(status.Partitions) != 3 {
			return fmt.Errorf("it has not taken the third partition: %+v", status)
		}
		return ready(status)
	})
	// A new client knows of the new partitions.
	p.broker = harness.Connect(t, p.broker.Addr)
	for _, after := range []time.Duration{0, time.Hour} {
		p.broker.ProduceAsPartitioned(added, pass(0, "a", "4", after), pass(1, "a", "5", after), pass(2, "a", "6", after))
		p.awaitProcessed()
	}
	p.send(pass(0, "a", "1", time.Hour), pass(1, "a", "2", time.Hour))
	if p.finish(); len(p.results()) != 1 {
		t.Errorf("got %+v, want one window", p.results())
	}

	p.moreInputs = nil
	i.command("--until-end").Run(t).Want(1, "the source topic changed", added, "semel reset")
}
