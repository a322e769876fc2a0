package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Isolation levels. Under readCommitted a partition ends where its oldest open transaction began.
const (
	readUncommitted int8 = 0
	readCommitted   int8 = 1
)

// Offset implements Cluster.
func (c *Client) Offset(ctx context.Context, topic string, partition int32, at int64) (offset int64, err error) {
	// The end is taken first: a record that arrives between the two requests must not be skipped.
	offset = -1
	if at >= 0 {
		if offset, err = c.Offset(ctx, topic, partition, Latest); err != nil {
			return 0, err
		}
	}
	wanted := place{topic, partition}
	err = persist(ctx, func(ctx context.Context) error {
		found := c.listOffsets(ctx, []place{wanted}, at, readUncommitted)[wanted]
		switch {
		case found.err != nil:
			return found.err
		case found.value >= 0:
			offset = found.value
		case offset < 0:
			return errNoAnswer
		}
		return nil
	})
	return offset, failed("list the offsets of", wanted.String(), err)
}

// listOffsets names the leader's epoch, so that a broker that has been replaced refuses to answer.
func (c *Client) listOffsets(ctx context.Context, places []place, at int64, isolation int8) map[place]answer[int64] {
	return askLeaders(ctx, c.leaders, places, func(ctx context.Context, to *kgo.Broker, epochs map[place]int32) (map[place]answer[int64], error) {
		req := kmsg.NewPtrListOffsetsRequest()
		req.IsolationLevel = isolation
		for p, epoch := range epochs {
			wanted := kmsg.NewListOffsetsRequestTopicPartition()
			wanted.Partition, wanted.CurrentLeaderEpoch, wanted.Timestamp = p.partition, epoch, at
			t := topicEntry(&req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.topic}, func(t kmsg.ListOffsetsRequestTopic) string { return t.Topic })
			t.Partitions = append(t.Partitions, wanted)
		}
		resp, err := req.RequestWith(ctx, to)
		if err != nil {
			return nil, err
		}
		answers := map[place]answer[int64]{}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				answers[place{t.Topic, p.Partition}] = answer[int64]{p.Offset, kerr.ErrorForCode(p.ErrorCode)}
			}
		}
		return answers, nil
	})
}

// ends returns the end of each partition, or fails if any cannot be had.
func (c *Client) ends(ctx context.Context, places []place, isolation int8) (map[place]int64, error) {
	ends := make(map[place]int64, len(places))
	for at, found := range c.listOffsets(ctx, places, Latest, isolation) {
		if ends[at] = found.value; found.err != nil {
			return nil, failed("list the offsets of", at.String(), found.err)
		}
	}
	return ends, nil
}
