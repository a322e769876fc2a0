package kafka

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Members implements Cluster.
func (c *Client) Members(ctx context.Context, group string) ([]string, error) {
	described, err := c.describeGroup(ctx, group)
	var instances []string
	for _, member := range described.Members {
		instances = append(instances, *cmp.Or(member.InstanceID, &member.MemberID))
	}
	slices.Sort(instances)
	return instances, err
}

// describeGroup gives a group that does not exist as one without members.
func (c *Client) describeGroup(ctx context.Context, name string) (group kadm.DescribedGroup, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		described, err := c.admin.DescribeGroups(kadm.WithAuthorizedOps(ctx), name)
		if group, err = described[name], cmp.Or(err, described.Error()); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	return group, failed("describe group", name, err)
}

// OffsetNote implements Cluster.
func (c *Client) OffsetNote(ctx context.Context, group, topic string, partition int32) (note string, err error) {
	err = persist(ctx, func(ctx context.Context) error {
		offsets, err := c.admin.FetchOffsets(ctx, group)
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		committed, _ := offsets.Lookup(topic, partition)
		note = committed.Metadata
		return cmp.Or(err, committed.Err)
	})
	return note, failed("read the offsets of group", group, err)
}
