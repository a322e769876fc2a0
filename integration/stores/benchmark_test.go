//go:build integration

package stores

import (
	"fmt"
	"testing"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/hbase"
	"github.com/semel/semel/state/pebble"
)

// BenchmarkStores writes batches of new dedup keys from one goroutine, and reads the last batch.
func BenchmarkStores(b *testing.B) {
	onHBase := func(layout hbase.Layout) func(*testing.B) state.Store {
		return func(b *testing.B) state.Store {
			config := hbaseConfig(b, harness.HBase(b))
			config.Layout, config.Regions = layout, 0
			b.Cleanup(harness.HBaseTable(b, config.ZooKeeper[0], config.Table).Drop)
			return hbase.New(config)
		}
	}
	for _, subject := range []struct {
		name    string
		connect func(*testing.B) state.Store
	}{
		{"pebble", func(b *testing.B) state.Store { return pebble.New(pebble.Config{Dir: b.TempDir()}) }},
		{"redis", func(b *testing.B) state.Store {
			return redisStore(at(harness.PrivateRedis(b, stack.RedisOptions{}).Addr))
		}},
		{"hbase-columns", onHBase(hbase.Columns)},
		{"hbase-compact", onHBase(hbase.Compact)},
	} {
		b.Run(subject.name, func(b *testing.B) {
			w := newWriter(open(b, subject.connect(b)), 20_000)
			harness.Check(b, w.write(b.Context()))
			measure := func(name string, batch func() error) {
				b.Run(name, func(b *testing.B) {
					b.ReportAllocs()
					for b.Loop() {
						harness.Check(b, batch())
					}
					b.ReportMetric(float64(b.N*len(w.keys))/b.Elapsed().Seconds(), "entries/s")
				})
			}
			user := uint32(0)
			measure("write", func() error {
				for i := range w.keys {
					user += 2654435761 // visits every number once, in no order
					w.keys[i] = fmt.Appendf(w.keys[i][:0], "seen|user-%d|click", user)
				}
				return w.write(b.Context())
			})
			measure("read", func() error { return w.verify(b.Context()) })
		})
	}
}
