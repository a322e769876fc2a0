package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// CheckTopic fails unless the operations are allowed on a topic, if it exists.
func (c *Client) CheckTopic(ctx context.Context, name string, needed ...kadm.ACLOperation) (exists bool, err error) {
	var topic kadm.TopicDetail
	err = persist(ctx, func(ctx context.Context) error {
		topics, err := c.admin.ListTopics(kadm.WithAuthorizedOps(ctx), name)
		if topic = topics[name]; err != nil || !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			exists = true
			return cmp.Or(err, topic.Err)
		}
		found, err := c.findTopics(ctx, []string{name})
		if exists = len(found) > 0; exists {
			return topic.Err
		}
		return err
	})
	if err != nil || !exists {
		return false, failed("describe topic", name, err)
	}
	return true, lacking(topic.AuthorizedOperations, append(needed, kadm.OpDescribeConfigs))
}

// CheckGroup fails unless a consumer group may be described and, once it exists, joined.
func (c *Client) CheckGroup(ctx context.Context, name string) error {
	group, err := c.describeGroup(ctx, name)
	if err != nil || group.Err != nil || group.State == "Dead" {
		return err
	}
	return lacking(group.AuthorizedOperations, []kadm.ACLOperation{kadm.OpRead})
}

func lacking(allowed, needed []kadm.ACLOperation) error {
	if denied := slices.DeleteFunc(needed, func(op kadm.ACLOperation) bool { return slices.Contains(allowed, op) }); len(denied) > 0 {
		return fmt.Errorf("the broker denies %v; add the ACLs in docs/security.md", denied)
	}
	return nil
}

// CheckTransactions fails unless a transactional id may be used. It fences that id's producer.
func (c *Client) CheckTransactions(ctx context.Context, id string) error {
	p, err := c.NewProducer(ctx, ProducerConfig{ID: id, Timeout: callTimeout})
	if err == nil {
		p.Close()
	}
	return err
}
