package txn

import (
	"cmp"
	"context"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

// AutoFailover is the choice that leaves it to each instance which store serves.
const AutoFailover = "auto"

// FailoverSetting is the key, in the control topic, of the store that is chosen by hand.
const FailoverSetting = "failover"

// Set writes a setting to a pipeline's control topic, which must exist.
func Set(ctx context.Context, cluster kafka.Cluster, pipeline, key, value string) error {
	return cluster.Append(ctx, ControlTopic(pipeline), 0, []byte(key), []byte(value))
}

// Setting returns a setting, which is empty if it was never set, and the offset of the control topic
// that it was read up to.
func Setting(ctx context.Context, cluster kafka.Cluster, control kafka.Topic, key string) (value string, next int64, err error) {
	start, end, err := kafka.Bounds(ctx, cluster, control.Name, 0)
	if err == nil {
		err = kafka.Read(ctx, cluster, control, 0, start, end, func(r *engine.Record) error {
			if string(r.Key) == key {
				value = string(r.Value)
			}
			return nil
		})
	}
	return value, end, err
}

// Failover is the Setting of the store that is chosen by hand, or AutoFailover.
func Failover(ctx context.Context, cluster kafka.Cluster, control kafka.Topic) (store string, next int64, err error) {
	store, next, err = Setting(ctx, cluster, control, FailoverSetting)
	return cmp.Or(store, AutoFailover), next, err
}
