package txn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/semel/semel/internal/engine"
)

// Source is the position in one of the user's topics.
type Source struct {
	Input
	// FirstPartitions is the topic's partition count when the pipeline first read it. Partitions added
	// later are read from their start, whatever the configured start.
	FirstPartitions int32
}

// Source returns the position in a source topic. Its Offset is NotStarted if the marker has none.
func (m *Marker) Source(topic string) Source {
	first, isSource := m.SourcePartitions[topic]
	if m.SourcePartitions == nil && len(m.Inputs) > 0 {
		first, isSource = m.FirstPartitions, m.Inputs[0].Topic == topic
	}
	if in, known := m.Input(topic); known && isSource {
		return Source{in, first}
	}
	return Source{Input: Input{Offset: NotStarted}}
}

// Started lists the source topics in which the marker has a position.
func (m *Marker) Started() (topics []string) {
	for _, in := range m.Inputs {
		if m.Source(in.Topic).Offset != NotStarted {
			topics = append(topics, in.Topic)
		}
	}
	return topics
}

// SetSources replaces all the marker's sources with those of a plan, given in its order, and gives the
// marker the format that the plan needs.
func (m *Marker) SetSources(plan *engine.Plan, sources []Source) {
	repartitions := slices.DeleteFunc(slices.Clone(m.Inputs), func(in Input) bool { return m.Source(in.Topic).Topic != "" })
	m.Format, m.FirstPartitions, m.SourcePartitions, m.Inputs = plan.Format(), sources[0].FirstPartitions, nil, nil
	if m.Format != engine.ChainFormat {
		m.SourcePartitions = map[string]int32{}
	}
	for _, source := range sources {
		if m.Inputs = append(m.Inputs, source.Input); m.SourcePartitions != nil {
			m.SourcePartitions[source.Topic] = source.FirstPartitions
		}
	}
	m.Inputs = append(m.Inputs, repartitions...)
}

// CheckSources refuses a plan that has dropped a source which was being read. Adding one is fine.
func (m *Marker) CheckSources(plan *engine.Plan) error {
	before, now := m.Started(), plan.TopicsOf(engine.Source)
	if slices.ContainsFunc(before, func(topic string) bool { return !slices.Contains(now, topic) }) {
		return Refuse(fmt.Sprintf("the source topic changed from %s to %s, so the stored offsets mean nothing; "+
			"run `semel reset`, or give the pipeline a new name", strings.Join(before, ", "), strings.Join(now, ", ")))
	}
	return m.CheckSourceOrder(plan)
}

// CheckSourceOrder refuses a plan that puts a new source before the only one so far. What was stored
// for that one does not name it, and is taken to be the first source's.
func (m *Marker) CheckSourceOrder(plan *engine.Plan) error {
	if before := m.Started(); m.SourcePartitions == nil && len(before) == 1 && plan.StageOf(before[0]) > 0 {
		return Refuse(fmt.Sprintf("%s was the only source so far, and its stored stream time would go to %s; name %[1]s first", before[0], plan.Stages[0].Topic))
	}
	return nil
}
