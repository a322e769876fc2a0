package admin

import (
	"context"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

const sampleOffsets = 1000

// Sample visits the latest committed records of each partition.
func (c *Client) Sample(ctx context.Context, topic kafka.Topic, visit func(partition int32, r *engine.Record) error) error {
	for partition := range topic.Partitions {
		start, end, err := kafka.Bounds(ctx, c.Cluster, topic.Name, partition)
		if err == nil {
			err = kafka.Read(ctx, c.Cluster, topic, partition, max(start, end-sampleOffsets), end, func(r *engine.Record) error { return visit(partition, r) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
