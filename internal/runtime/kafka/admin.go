package kafka

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicID is a topic's id.
type TopicID [16]byte

// String gives the id as Kafka's own tools print it.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Describe implements Cluster.
func (c *Client) Describe(ctx context.Context, names ...string) (map[string]Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// kadm would answer from a cache.
	resp, err := metadataRequest(names...).RequestWith(ctx, c.client)
	if err != nil {
		return nil, failed("describe topic", strings.Join(names, ", "), err)
	}
	topics := map[string]Topic{}
	var found []string
	for _, t := range resp.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
		case err != nil:
			return nil, failed("describe topic", *t.Topic, err)
		default:
			topics[*t.Topic] = Topic{Name: *t.Topic, ID: t.TopicID, Partitions: int32(len(t.Partitions))}
			found = append(found, *t.Topic)
		}
	}
	described, err := c.admin.DescribeTopicConfigs(ctx, found...)
	if err != nil {
		return nil, failed("read the settings of topic", strings.Join(found, ", "), err)
	}
	for _, resource := range described {
		topic := topics[resource.Name]
		if err := cmp.Or(resource.Err, topic.configure(resource.Configs)); err != nil {
			return nil, failed("read the settings of topic", resource.Name, err)
		}
		topics[resource.Name] = topic
	}
	return topics, nil
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (t *Topic) configure(configs []kadm.Config) error {
	const longest = 100 * 365 * 24 * time.Hour
	for _, config := range configs {
		var err error
		switch value := config.MaybeValue(); config.Key {
		case "max.message.bytes":
			t.MaxBatch, err = strconv.Atoi(value)
		case "cleanup.policy":
			t.Compacted = strings.Contains(value, "compact")
		case "retention.ms":
			var ms int64
			ms, err = strconv.ParseInt(value, 10, 64)
			t.Retention = time.Duration(min(ms, longest.Milliseconds())) * time.Millisecond
		}
		if err != nil {
			return fmt.Errorf("%s: %w", config.Key, err)
		}
	}
	if t.MaxBatch == 0 {
		return errors.New("the broker reports no max.message.bytes")
	}
	return nil
}

// Create implements Cluster. The replication factor is the broker's default.
func (c *Client) Create(ctx context.Context, topic string, partitions int32, configs map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	settings := map[string]*string{}
	for name, value := range configs {
		settings[name] = &value
	}
	resp, err := c.admin.CreateTopic(ctx, partitions, -1, settings, topic)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	if err != nil && resp.ErrMessage != "" {
		err = fmt.Errorf("%w (%s)", err, resp.ErrMessage)
	}
	return failed("create topic", topic, err)
}

// Grow implements Cluster.
func (c *Client) Grow(ctx context.Context, topic string, partitions int32) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.admin.UpdatePartitions(ctx, int(partitions), topic)
	if err = cmp.Or(err, resp.Error()); errors.Is(err, kerr.InvalidPartitions) {
		return nil
	}
	return failed("add partitions to topic", topic, err)
}

// Configure implements Cluster.
func (c *Client) Configure(ctx context.Context, topic, name, value string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := c.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, topic)
	for _, altered := range resp {
		err = cmp.Or(err, altered.Err)
	}
	return failed("set "+name+" of topic", topic, err)
}

// Offset implements Cluster.
func (c *Client) Offset(ctx context.Context, topic string, partition int32, at int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// The end is taken first: a record that arrives between the two requests must not be skipped.
	end := int64(-1)
	if at >= 0 {
		var err error
		if end, err = c.Offset(ctx, topic, partition, Latest); err != nil {
			return 0, err
		}
	}
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, at
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}}
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil {
		err = errNoAnswer
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err = kerr.ErrorForCode(p.ErrorCode); p.Offset >= 0 {
					end = p.Offset
				}
			}
		}
	}
	if err == nil && end < 0 {
		err = errNoAnswer
	}
	return end, failed("list the offsets of", fmt.Sprintf("%s/%d", topic, partition), err)
}

var errNoAnswer = errors.New("the broker's answer leaves the partition out")

// Trim implements Cluster.
func (c *Client) Trim(ctx context.Context, topic string, partition int32, below int64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var offsets kadm.Offsets
	offsets.AddOffset(topic, partition, below, -1)
	resp, err := c.admin.DeleteRecords(ctx, offsets)
	return failed("delete records from topic", topic, cmp.Or(err, resp.Error()))
}

// Members implements Cluster.
func (c *Client) Members(ctx context.Context, group string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	described, err := onceCoordinated(ctx, c.admin.DescribeGroups, group)
	if err = cmp.Or(err, described.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, failed("describe group", group, err)
	}
	var instances []string
	for _, member := range described[group].Members {
		instances = append(instances, *cmp.Or(member.InstanceID, &member.MemberID))
	}
	slices.Sort(instances)
	return instances, nil
}

// OffsetNote implements Cluster.
func (c *Client) OffsetNote(ctx context.Context, group, topic string, partition int32) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	offsets, err := c.admin.FetchOffsets(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return "", nil
	}
	committed, _ := offsets.Lookup(topic, partition)
	return committed.Metadata, failed("read the offsets of group", group, cmp.Or(err, committed.Err))
}
