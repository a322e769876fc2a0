//go:build integration

package stores

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/internal/backend/hbaseclient"
	"github.com/semel/semel/state/hbase"
)

func TestHBaseWithLimits(t *testing.T) {
	t.Parallel()
	server, err := stack.StartHBase(stack.HBaseOptions{Settings: map[string]string{
		"hbase.io.compress.snappy.codec":             "org.example.Missing",
		"hbase.quota.enabled":                        "true",
		"hbase.quota.default.user.machine.write.num": "1000",
		"hbase.ipc.server.max.callqueue.size":        "800000",
		"hbase.hregion.memstore.flush.size":          "1048576",
		"hbase.hregion.memstore.block.multiplier":    "1",
	}})
	harness.Check(t, err)
	defer server.Close()
	config := hbaseConfig(t, server.Addr)
	config.Regions = 1

	t.Run("NoSnappy", func(t *testing.T) {
		t.Log(wantUnusable(t, hbase.New(config), "state.hbase.compression is snappy"))
		for compression, want := range map[hbase.Compression]string{hbase.Gzip: "GZ", hbase.NoCompression: "NONE"} {
			config.Table, config.Compression = harness.Name(t), compression
			newWriter(open(t, hbase.New(config)), 10).resume(t)
			if families, err := rawTable(t, config).Describe(t.Context()); err != nil || families["s"]["COMPRESSION"] != want {
				t.Errorf("the table has %v (%v), want %s", families, err, want)
			}
		}
	})

	for exception, load := range map[string]struct{ rows, size int }{
		"RpcThrottlingException":   {1500, 1},
		"CallQueueTooBigException": {4, 300_000},
		"RegionTooBusyException":   {2, 300_000},
	} {
		t.Run(exception, func(t *testing.T) {
			zookeeper, sessions := harness.CountConnections(t, server.Addr)
			core, logs := observer.New(zap.DebugLevel)
			client := hbaseclient.New(hbaseclient.Config{ZooKeeper: []string{zookeeper}, Table: config.Table, Logger: zap.New(core)})
			defer client.Close()
			key := func(i int) []byte { return fmt.Append(nil, "00|", exception, i) }
			met := func(line observer.LoggedEntry) bool {
				return strings.Contains(fmt.Sprint(line.ContextMap()), exception)
			}
			harness.Eventually(t, func() error {
				for range 4 {
					harness.Check(t, client.Put(t.Context(), load.rows, key, func(_ int, m *hbaseclient.Mutation) {
						m.Add("s", "e", hbaseclient.ServerTime, make([]byte, load.size))
					}))
					if logs.Filter(met).Len() > 0 {
						return nil
					}
				}
				return fmt.Errorf("the server has not thrown %s", exception)
			})
			found := 0
			harness.Check(t, client.Get(t.Context(), load.rows, key, func(int, hbaseclient.Row) error { found++; return nil }))
			if found != load.rows || sessions.Load() != 1 {
				t.Errorf("%d of %d rows are there, after %d ZooKeeper sessions; want all, and one", found, load.rows, sessions.Load())
			}
		})
	}
}
