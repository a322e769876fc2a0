package txn

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

const (
	// changelogMaxBatch fits a pack and the largest entry.
	changelogMaxBatch = 8 << 20
	// envelopeRoom is for what semel adds to a source record: headers, a mark or an envelope.
	envelopeRoom = 64 << 10
	// creationTimeout bounds the wait for brokers to learn of a new topic.
	creationTimeout = 20 * time.Second
)

// ChangelogTopic names a pipeline's changelog.
func ChangelogTopic(pipeline string) string { return pipeline + ".changelog" }

// ResultsTopic names the topic that a pipeline's database sinks follow.
func ResultsTopic(pipeline string) string { return pipeline + ".results" }

// ControlTopic names the topic that holds the manual choice of a store, and who has each instance id.
func ControlTopic(pipeline string) string { return pipeline + ".control" }

// TopicSpec says which topics a pipeline needs.
type TopicSpec struct {
	Plan        *engine.Plan
	DeadLetters string
	Retention   time.Duration
	// Regrouping accepts a source whose partition count has changed under keyed_by. It is for a
	// reset, which voids the state that the keys have moved away from.
	Regrouping bool
}

// Topics describes the topics of a pipeline.
type Topics struct {
	// Stages and Sinks are in the plan's order.
	Stages, Sinks                   []kafka.Topic
	Changelog, Control, DeadLetters kafka.Topic
	// Results is zero unless the plan has them.
	Results kafka.Topic
}

// Named returns the description of one of the topics.
func (t *Topics) Named(name string) kafka.Topic {
	for _, topic := range slices.Concat(t.Stages, t.Sinks, []kafka.Topic{t.Changelog, t.Control, t.DeadLetters, t.Results}) {
		if topic.Name == name {
			return topic
		}
	}
	return kafka.Topic{}
}

// FollowsSourceKey reports whether a plan keeps state by the source's own partitioning.
func FollowsSourceKey(plan *engine.Plan) bool {
	return plan.KeyedBy != "" && slices.ContainsFunc(plan.Steps, func(s engine.Step) bool { return s.Stage == 0 })
}

type wantedTopic struct {
	name string
	into *kafka.Topic
	// configs are for a topic that must be created.
	configs map[string]string
	// perTask topics have a partition for each source partition, and outlast the stores' retention.
	perTask bool
}

// Prepare describes a pipeline's topics, after creating and adjusting them as needed.
func Prepare(ctx context.Context, cluster kafka.Cluster, spec TopicSpec) (*Topics, error) {
	sourceName := spec.Plan.Stages[0].Topic
	found, err := cluster.Describe(ctx, sourceName)
	if err != nil {
		return nil, err
	}
	source, exists := found[sourceName]
	switch {
	case !exists:
		return nil, Refuse(fmt.Sprintf("the source topic %q does not exist; create it, or correct its name", sourceName))
	case source.ID == kafka.TopicID{}:
		return nil, Refuse("the brokers give topics no id, so a recreated topic would go unnoticed; upgrade to Kafka 2.8 or later")
	}
	topics := &Topics{Stages: make([]kafka.Topic, len(spec.Plan.Stages)), Sinks: make([]kafka.Topic, len(spec.Plan.Sinks))}
	topics.Stages[0] = source
	wanted := spec.wanted(topics)
	names := make([]string, len(wanted))
	for i, w := range wanted {
		names[i] = w.name
	}

	ctx, cancel := context.WithTimeout(ctx, creationTimeout)
	defer cancel()
	for pace := (wait.Backoff{}); ; {
		if found, err = cluster.Describe(ctx, names...); err != nil {
			return nil, err
		}
		unsettled := ""
		for _, w := range wanted {
			*w.into = found[w.name]
			changed, err := spec.adjust(ctx, cluster, w, topics)
			if err != nil {
				return nil, err
			}
			if changed {
				unsettled = w.name
			}
		}
		if unsettled == "" {
			return topics, nil
		}
		if err := pace.Sleep(ctx); err != nil {
			return nil, fmt.Errorf("topic %s is not yet as semel set it up: %w", unsettled, err)
		}
	}
}

func (s TopicSpec) logRetention() time.Duration { return s.Retention + 24*time.Hour }

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

func (s TopicSpec) wanted(t *Topics) []wantedTopic {
	roomy := func(times int) string { return strconv.Itoa(min(t.Stages[0].MaxBatch, 32<<20)*times + envelopeRoom) }
	output := map[string]string{"max.message.bytes": roomy(1), "cleanup.policy": "delete"}
	wanted := []wantedTopic{
		{name: ChangelogTopic(s.Plan.Name), into: &t.Changelog, perTask: true, configs: map[string]string{
			"cleanup.policy": "compact,delete", "retention.ms": milliseconds(s.logRetention()), "retention.bytes": "-1",
			"max.message.bytes": strconv.Itoa(changelogMaxBatch), "segment.bytes": strconv.Itoa(256 << 20),
			"segment.ms": milliseconds(24 * time.Hour),
		}},
		{name: ControlTopic(s.Plan.Name), into: &t.Control, configs: controlConfigs},
		{name: s.DeadLetters, into: &t.DeadLetters, configs: output},
	}
	for i, name := range s.Plan.Sinks {
		wanted = append(wanted, wantedTopic{name: name, into: &t.Sinks[i], configs: output})
	}
	for i := 1; i < len(s.Plan.Stages); i++ {
		// An envelope may hold a record twice: as it is now, and as it came, for a dead letter.
		wanted = append(wanted, wantedTopic{name: s.Plan.Stages[i].Topic, into: &t.Stages[i], configs: map[string]string{
			"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1",
			"max.message.bytes": roomy(2), "segment.bytes": strconv.Itoa(64 << 20),
		}})
	}
	if s.Plan.HasResults {
		wanted = append(wanted, wantedTopic{name: ResultsTopic(s.Plan.Name), into: &t.Results, perTask: true, configs: map[string]string{
			"cleanup.policy": "delete", "retention.ms": milliseconds(s.logRetention()), "retention.bytes": "-1",
			"max.message.bytes": roomy(1),
		}})
	}
	return wanted
}

// adjust makes at most one change to a topic.
func (s TopicSpec) adjust(ctx context.Context, cluster kafka.Cluster, w wantedTopic, t *Topics) (changed bool, err error) {
	topic, source := *w.into, t.Stages[0]
	switch {
	case topic.Name == "" && w.into == &t.Control:
		return true, cluster.Create(ctx, w.name, 1, w.configs)
	case topic.Name == "":
		return true, cluster.Create(ctx, w.name, source.Partitions, w.configs)
	case w.into == &t.Changelog && topic.Partitions != source.Partitions && FollowsSourceKey(s.Plan) && !s.Regrouping:
		return false, PartitionsChanged(source, topic.Partitions)
	case w.into == &t.DeadLetters && topic.Compacted:
		return false, Refuse(fmt.Sprintf("the dead-letter topic %s is compacted, and would lose records; set its cleanup.policy to delete", w.name))
	case w.into == &t.Changelog && topic.MaxBatch < changelogMaxBatch:
		return true, cluster.Configure(ctx, w.name, "max.message.bytes", w.configs["max.message.bytes"])
	case w.perTask && topic.Partitions < source.Partitions:
		return true, cluster.Grow(ctx, w.name, source.Partitions)
	case w.perTask && topic.Retention >= 0 && topic.Retention < s.logRetention():
		return true, cluster.Configure(ctx, w.name, "retention.ms", w.configs["retention.ms"])
	case topic.Partitions > source.Partitions && w.configs["retention.ms"] == "-1":
		return false, Refuse(fmt.Sprintf("%s has %d partitions, more than the %d of the source, so some would never be read; delete it and run `semel reset`", w.name, topic.Partitions, source.Partitions))
	}
	return false, nil
}

// PartitionsChanged is the refusal for a source whose keys have moved away from their state.
func PartitionsChanged(source kafka.Topic, before int32) error {
	return Refuse(fmt.Sprintf("the partition count of %s changed from %d to %d under keyed_by, so keys have moved away from their state; "+
		"run `semel reset` to a time before the oldest record that still matters, or start a pipeline under a new name and backfill it",
		source.Name, before, source.Partitions))
}

// Written lists the topics that a transaction may write, the changelog first.
func (t *Topics) Written() []kafka.Topic {
	all := slices.Concat([]kafka.Topic{t.Changelog, t.DeadLetters, t.Results}, t.Stages[1:], t.Sinks)
	return slices.DeleteFunc(all, func(topic kafka.Topic) bool { return topic.Name == "" })
}
