package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
	"github.com/semel/semel/txn"
)

// restore builds a session from the changelog and the stores alone. Nothing that an earlier session
// held in memory, and nothing that the group has stored, has a say.
func (t *task) restore(ctx context.Context) (*session, error) {
	began := time.Now()
	topics, err := t.refreshTopics(ctx)
	if err != nil {
		return nil, err
	}
	log := txn.Changelog{Cluster: t.cluster, Topic: topics.Changelog, Partition: t.partition}
	for {
		partition, head, err := t.stores.Restore(ctx, log, func(remaining int64) {
			t.update(func() { t.levels.restoreRemaining = remaining })
		})
		if err != nil {
			return nil, err
		}
		if partition == nil || head.Marker.Inputs[0].Offset == txn.NotStarted {
			if err := t.begin(ctx, topics, log, head); err != nil {
				return nil, err
			}
			continue
		}
		marker, err := t.resume(ctx, topics, *head.Marker)
		if errors.Is(err, txn.ErrRefused) {
			err = cmp.Or(checkCurrent(ctx, log, head), err)
		}
		if err != nil {
			return nil, err
		}
		t.log.Info("restored", zap.Int64("offset", marker.Inputs[0].Offset), zap.Duration("took", time.Since(began)))
		return t.newSession(topics, log, partition, marker, head.End)
	}
}

// checkCurrent fails if another instance has committed since the head was read. That one may have
// consumed and trimmed the input, so a refusal that rests on the head means nothing.
func checkCurrent(ctx context.Context, log txn.Changelog, head txn.Head) error {
	_, end, err := log.Bounds(ctx)
	if err != nil {
		return err
	}
	newer, err := txn.HasRecords(ctx, log.Cluster, log.Topic, log.Partition, head.End, end)
	if newer {
		return txn.ErrSuperseded
	}
	return err
}

// begin commits a partition's first marker, before any record is read. Otherwise a crash would make
// "start: latest" mean a later place.
func (t *task) begin(ctx context.Context, topics *txn.Topics, log txn.Changelog, head txn.Head) error {
	source := topics.Stages[0]
	note, err := t.cluster.OffsetNote(ctx, t.plan.Name, source.Name, t.partition)
	if err != nil {
		return err
	}
	if strings.HasPrefix(note, txn.OffsetNotePrefix) && note != txn.OffsetNote(log.Topic) {
		return txn.Refuse(fmt.Sprintf("the changelog %s was deleted or recreated, and the state and input position went with it; "+
			"run `semel reset` to say where to go on", log.Topic.Name))
	}
	firstPartitions, err := t.firstPartitions(ctx, log, source)
	if err != nil {
		return err
	}
	at := int64(kafka.Earliest)
	if t.partition < firstPartitions {
		at = kafka.Position(t.cfg.Start.Latest, t.cfg.Start.Time)
	}
	offset, err := t.cluster.Offset(ctx, source.Name, t.partition, at)
	if err != nil {
		return err
	}
	marker := txn.Marker{Horizon: state.BeforeTime, FirstPartitions: firstPartitions, Inputs: []txn.Input{txn.InputAt(source, offset)}}
	if head.Marker != nil {
		marker = *head.Marker
		marker.Inputs = slices.Concat([]txn.Input{txn.InputAt(source, offset)}, marker.Inputs[1:])
	}
	return t.commitFirst(ctx, log, head.End, marker)
}

// firstPartitions asks partition 0 how many there were at the first run.
func (t *task) firstPartitions(ctx context.Context, log txn.Changelog, source kafka.Topic) (int32, error) {
	if log.Partition = 0; t.partition == 0 || t.cfg.Start == (Start{}) {
		return source.Partitions, nil
	}
	head, err := log.Head(ctx)
	if err != nil || head.Marker == nil {
		return source.Partitions, err
	}
	return head.Marker.FirstPartitions, nil
}

// resume brings a stored marker up to date with the topology and its topics, or refuses. The first
// inputs of the result are the stages, in order.
func (t *task) resume(ctx context.Context, topics *txn.Topics, marker txn.Marker) (txn.Marker, error) {
	if before, now := marker.Inputs[0].Topic, topics.Stages[0].Name; before != now {
		return marker, txn.Refuse(fmt.Sprintf("the source topic changed from %s to %s, so the stored offsets mean nothing; "+
			"run `semel reset`, or give the pipeline a new name", before, now))
	}
	if err := marker.AdoptSteps(t.plan); err != nil {
		return marker, err
	}
	var inputs []txn.Input
	for stage, topic := range topics.Stages {
		in, err := t.resumeInput(ctx, &marker, stage, topic)
		if err != nil {
			return marker, err
		}
		inputs = append(inputs, in)
	}
	for _, old := range marker.Inputs {
		if slices.ContainsFunc(inputs, func(in txn.Input) bool { return in.Topic == old.Topic }) {
			continue
		}
		// The position is kept, in case the step comes back.
		if exists, err := t.checkDrained(ctx, old); err != nil {
			return marker, err
		} else if exists {
			inputs = append(inputs, old)
		}
	}
	marker.Inputs = inputs
	return marker, marker.CheckStop(time.Now(), t.cfg.Retention)
}

func (t *task) resumeInput(ctx context.Context, marker *txn.Marker, stage int, topic kafka.Topic) (txn.Input, error) {
	in, stored := marker.Input(topic.Name)
	switch {
	case stored && in.ID != topic.ID.String():
		return in, txn.Refuse(fmt.Sprintf("the topic %s was deleted and recreated, so the stored offset %d means nothing; "+
			"run `semel reset` to say where to go on", topic.Name, in.Offset))
	case stored && in.Partitions != topic.Partitions && stage > 0:
		return in, txn.Refuse(fmt.Sprintf("the partition count of %s changed from %d to %d, so keys have moved away from their state; "+
			"run `semel reset`", topic.Name, in.Partitions, topic.Partitions))
	case stored && in.Partitions != topic.Partitions && txn.FollowsSourceKey(t.plan):
		return in, txn.PartitionsChanged(topic, in.Partitions)
	case t.partition >= topic.Partitions:
		return txn.InputAt(topic, 0), nil
	case !stored:
		start, err := t.cluster.Offset(ctx, topic.Name, t.partition, kafka.Earliest)
		return txn.InputAt(topic, start), err
	}
	return txn.InputAt(topic, in.Offset), t.checkOffset(ctx, topic, in.Offset)
}

func (t *task) checkOffset(ctx context.Context, topic kafka.Topic, offset int64) error {
	start, end, err := kafka.Bounds(ctx, t.cluster, topic.Name, t.partition)
	if err != nil || start <= offset && offset <= end {
		return err
	}
	return txn.Refuse(fmt.Sprintf("the stored offset %d is no longer in %s/%d, which holds %d to %d, so records were lost unread; "+
		"to accept that, run `semel reset --to earliest --keep-state`", offset, topic.Name, t.partition, start, end))
}

// checkDrained refuses to drop a repartition topic that has records on their way.
func (t *task) checkDrained(ctx context.Context, in txn.Input) (exists bool, err error) {
	found, err := t.cluster.Describe(ctx, in.Topic)
	topic := found[in.Topic]
	if err != nil || topic.ID.String() != in.ID || t.partition >= topic.Partitions {
		return false, err
	}
	start, end, err := kafka.Bounds(ctx, t.cluster, topic.Name, t.partition)
	if err != nil {
		return true, err
	}
	pending, err := txn.HasRecords(ctx, t.cluster, topic, t.partition, max(start, in.Offset), end)
	if pending {
		return true, txn.Refuse(fmt.Sprintf("%s holds unprocessed records, and no step reads it any more; "+
			"run the previous pipeline with --until-end first, or delete that topic to drop them", in.Topic))
	}
	return true, err
}
