//go:build integration

package stores

import (
	"math"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/processor"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/hbase"
	"github.com/semel/semel/state/pebble"
	"github.com/semel/semel/state/redis"
	"github.com/semel/semel/topology"
)

func TestAPipelineWithALongRetention(t *testing.T) {
	t.Parallel()
	for _, retention := range []time.Duration{101 * 365 * 24 * time.Hour, math.MaxInt64} {
		broker, name, dir := harness.Kafka(t), harness.Name(t), t.TempDir()
		broker.CreateTopic(name, 1)
		b := topology.New(name)
		topology.From(b, name, topology.JSON[string]()).KeyBy(topology.Text("id", func(id string) string { return id })).
			Dedup("seen", topology.Within(time.Hour)).To(name+"-out", topology.JSON[string]())
		job, err := b.Build()
		harness.Check(t, err)

		// Each store in turn serves a run, and all the earlier runs' keys are known to it.
		for run, store := range []state.Store{
			hbase.New(hbase.Config{ZooKeeper: []string{harness.HBase(t)}, Pipeline: name, Regions: 1, Retention: retention}),
			redis.New(redis.Config{Server: at(harness.Redis(t)), Pipeline: name}),
			pebble.New(pebble.Config{Dir: dir, Pipeline: name, Retention: retention}),
		} {
			broker.Produce(name, harness.Record("", `"again"`), harness.Record("", `"`+store.Name()+`"`))
			p, err := processor.New(job, processor.Config{Brokers: []string{broker.Addr}, Stores: []state.Store{store}, Retention: retention, UntilEnd: true})
			harness.Check(t, err)
			harness.Check(t, p.Run(harness.Context(t)))
			if got := len(broker.Read(name + "-out")); got != run+2 {
				t.Errorf("with %s and a retention of %s, the output has %d records, want %d", store.Name(), retention, got, run+2)
			}
		}
	}
}
