package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// CheckTopic fails unless the operations are allowed on a topic. If it does not exist, the broker
// is asked whether it could be created.
func (c *Client) CheckTopic(ctx context.Context, name string, needed ...kadm.ACLOperation) (exists bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	topics, err := c.admin.ListTopics(kadm.WithAuthorizedOps(ctx), name)
	topic := topics[name]
	switch {
	case err != nil:
		return false, failed("describe topic", name, err)
	case errors.Is(topic.Err, kerr.UnknownTopicOrPartition):
		created, err := c.admin.ValidateCreateTopics(ctx, 1, -1, nil, name)
		return false, failed("create topic", name, errors.Join(err, created.Error()))
	case topic.Err != nil:
		return false, failed("describe topic", name, topic.Err)
	}
	return true, lacking(topic.AuthorizedOperations, append(needed, kadm.OpDescribeConfigs))
}

// CheckGroup fails unless a consumer group may be described and, once it exists, joined.
func (c *Client) CheckGroup(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.admin.FetchOffsets(ctx, name)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil
	} else if err != nil {
		return failed("describe group", name, err)
	}
	groups, err := c.admin.DescribeGroups(kadm.WithAuthorizedOps(ctx), name)
	if group := groups[name]; err == nil && group.Err == nil && group.State != "Dead" {
		return lacking(group.AuthorizedOperations, []kadm.ACLOperation{kadm.OpRead})
	}
	return failed("describe group", name, err)
}

func lacking(allowed, needed []kadm.ACLOperation) error {
	if denied := slices.DeleteFunc(needed, func(op kadm.ACLOperation) bool { return slices.Contains(allowed, op) }); len(denied) > 0 {
		return fmt.Errorf("the broker denies %v; add the ACLs in docs/security.md", denied)
	}
	return nil
}

// CheckTransactions fails unless a transactional id may be used. It fences that id's producer.
func (c *Client) CheckTransactions(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	p, err := c.initProducer(ctx, ProducerConfig{ID: id, Timeout: callTimeout}, false)
	if err != nil {
		return failed("start producer", id, err)
	}
	p.Close()
	return nil
}
