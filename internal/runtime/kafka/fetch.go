package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// semel sends its own Fetch requests, because franz-go's consumer reports neither an empty answer nor
// how far it got past aborted records. Idleness and the end of a restore rest on both.

// mostResponse bounds the compressed bytes of one response. A larger first batch comes whole.
const mostResponse = 4 << 20

// wanted is one partition of a Fetch request.
type wanted struct {
	FetchRequest
	leaderEpoch int32
}

func (r *FetchRequest) place() place { return place{r.Topic.Name, r.Partition} }

func (r *FetchRequest) failed(err error) error {
	return failed("read", fmt.Sprintf("%s at offset %d", r.place(), r.Offset), err)
}

// Fetch implements Cluster.
func (c *Client) Fetch(ctx context.Context, req FetchRequest) (*Fetched, error) {
	ctx, cancel := context.WithTimeout(ctx, req.Wait+callTimeout)
	defer cancel()
	for {
		leader, err := c.leaders.of(ctx, req.place())
		if err != nil {
			return nil, req.failed(err)
		}
		answers, err := fetchFrom(ctx, c.client, leader.broker, []*wanted{{req, leader.epoch}}, req.Wait)
		if answer := answers[req.place()]; answer != nil {
			return c.decoded(&req, answer, nil)
		} else if err != nil {
			return c.decoded(&req, nil, err)
		}
	}
}

// decoded finishes a fetch.
func (c *Client) decoded(req *FetchRequest, answer *kmsg.FetchResponseTopicPartition, err error) (fetched *Fetched, _ error) {
	if err == nil {
		fetched, err = decode(answer, req.Offset)
	}
	if err != nil {
		c.leaders.doubt(req.place())
	}
	return fetched, req.failed(err)
}

// fetchFrom sends one request. A client that has used up its quota gets no answers and no error, and
// franz-go then delays its next request.
func fetchFrom(ctx context.Context, client *kgo.Client, broker int32, partitions []*wanted, wait time.Duration) (map[place]*kmsg.FetchResponseTopicPartition, error) {
	req := kmsg.NewPtrFetchRequest()
	req.MinBytes, req.MaxBytes, req.MaxWaitMillis, req.IsolationLevel = 1, mostResponse, int32(wait.Milliseconds()), readCommitted
	for _, w := range partitions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.FetchOffset, p.PartitionMaxBytes = w.Partition, w.leaderEpoch, w.Offset, w.MaxBytes
		t := topicEntry(&req.Topics, kmsg.FetchRequestTopic{Topic: w.Topic.Name, TopicID: w.Topic.ID}, func(t kmsg.FetchRequestTopic) string { return t.Topic })
		t.Partitions = append(t.Partitions, p)
	}
	resp, err := req.RequestWith(ctx, client.Broker(int(broker)))
	if err != nil {
		if ctx.Err() == nil {
			client.ForceMetadataRefresh() // the broker may have a new address
		}
		return nil, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, err
	}
	answers := make(map[place]*kmsg.FetchResponseTopicPartition, len(partitions))
	for _, t := range resp.Topics {
		// A response has the topic's name or its id, by version.
		if i := slices.IndexFunc(req.Topics, func(asked kmsg.FetchRequestTopic) bool { return asked.TopicID == t.TopicID }); t.Topic == "" && i >= 0 {
			t.Topic = req.Topics[i].Topic
		}
		for i := range t.Partitions {
			answers[place{t.Topic, t.Partitions[i].Partition}] = &t.Partitions[i]
		}
	}
	if len(answers) < len(partitions) && resp.ThrottleMillis == 0 {
		return nil, errNoAnswer
	}
	return answers, nil
}
