package txn

import (
	"context"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/kafka"
)

// AutoFailover is the choice that leaves it to each instance which store serves.
const AutoFailover = "auto"

const failoverKey = "failover"

// SetFailover asks all instances to serve from the named store, or from any with AutoFailover.
func SetFailover(ctx context.Context, cluster kafka.Cluster, pipeline, store string) error {
	topic := ControlTopic(pipeline)
	found, err := cluster.Describe(ctx, topic)
	if err == nil && len(found) == 0 {
		err = cluster.Create(ctx, topic, 1, controlConfigs)
	}
	if err != nil {
		return err
	}
	return cluster.Append(ctx, topic, 0, []byte(failoverKey), []byte(store))
}

var controlConfigs = map[string]string{"cleanup.policy": "compact"}

// Failover returns the current choice, and the offset of the control topic that it was read up to.
func Failover(ctx context.Context, cluster kafka.Cluster, control kafka.Topic) (store string, next int64, err error) {
	store = AutoFailover
	start, end, err := Changelog{Cluster: cluster, Topic: control}.Bounds(ctx)
	if err == nil {
		err = readRange(ctx, cluster, control, 0, start, end, func(r *engine.Record) error {
			if string(r.Key) == failoverKey {
				store = string(r.Value)
			}
			return nil
		})
	}
	return store, end, err
}
