//go:build integration

package stores

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/internal/backend/hbaseclient"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/hbase"
	"github.com/semel/semel/state/statetest"
)

func hbaseConfig(t testing.TB, zookeeper string) hbase.Config {
	return hbase.Config{ZooKeeper: []string{zookeeper}, Table: harness.Name(t), Regions: 4, Retention: time.Hour}
}

func rawTable(t *testing.T, config hbase.Config) *hbaseclient.Client {
	client := hbaseclient.New(hbaseclient.Config{ZooKeeper: config.ZooKeeper, Table: config.Table})
	t.Cleanup(client.Close)
	return client
}

func tableOf(t *testing.T, config hbase.Config) harness.Table {
	return harness.HBaseTable(t, config.ZooKeeper[0], config.Table)
}

func TestHBaseContract(t *testing.T) {
	t.Parallel()
	for _, layout := range []hbase.Layout{hbase.Columns, hbase.Compact} {
		t.Run(string(layout), func(t *testing.T) {
			t.Parallel()
			config := hbaseConfig(t, harness.HBase(t))
			config.Layout = layout
			statetest.Run(t, statetest.Backend{Connect: func() state.Store { return hbase.New(config) }, Wipe: tableOf(t, config).Truncate})
		})
	}
}

func TestHBaseCreatesItsTable(t *testing.T) {
	t.Parallel()
	config := hbaseConfig(t, harness.HBase(t))
	var instances sync.WaitGroup
	for range 3 {
		instances.Go(func() {
			store := hbase.New(config)
			defer store.Close()
			if err := store.Open(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	instances.Wait()
	families, err := rawTable(t, config).Describe(t.Context())
	harness.Check(t, err)
	if regions := len(tableOf(t, config).Regions()); regions != 4 || families["s"]["COMPRESSION"] != "SNAPPY" || families["s"]["TTL"] != "3600" {
		t.Errorf("the table has %d regions, and %v", regions, families)
	}

	w := newWriter(open(t, hbase.New(config)), 10)
	harness.Check(t, w.write(t.Context()))
	tableOf(t, config).Drop()
	wantError(t, w.verify(t.Context()), hbaseclient.ErrNoTable)
	w.resume(t)

	config.Retention += time.Millisecond
	_ = wantUnusable(t, hbase.New(config), "TTL is 3600 s", "TTL => 3601")
}

// A TTL is seconds in 32 bits, which end after 68 years. The largest stands for no limit.
func TestHBaseWithALongRetention(t *testing.T) {
	t.Parallel()
	const year = 365 * 24 * time.Hour
	for retention, want := range map[time.Duration]string{68 * year: "2144448000", 101 * year: "2147483647", math.MaxInt64: "2147483647"} {
		config := hbaseConfig(t, harness.HBase(t))
		config.Retention, config.Regions = retention, 1
		newWriter(open(t, hbase.New(config)), 10).resume(t)
		if families, err := rawTable(t, config).Describe(t.Context()); err != nil || families["s"]["TTL"] != want {
			t.Errorf("for %s the table has %v (%v), want a TTL of %s", retention, families, err, want)
		}
	}
}

func TestHBaseRefusals(t *testing.T) {
	t.Parallel()
	config := hbaseConfig(t, harness.HBase(t))
	harness.Check(t, rawTable(t, config).Create(t.Context(), hbaseclient.Families{"cf": nil}, nil))
	_ = wantUnusable(t, hbase.New(config), "not semel's")

	config.Table = "nowhere:" + config.Table
	_ = wantUnusable(t, hbase.New(config), "create the namespace")

	config.ZNode = "/elsewhere"
	wantError(t, hbase.New(config).Open(t.Context()), nil, "correct the znode")

	nobody, err := stack.FreeAddr()
	harness.Check(t, err)
	wantError(t, hbase.New(hbaseConfig(t, nobody)).Open(t.Context()), nil, nobody, "cannot reach ZooKeeper")
}

func TestHBaseNeedsOneMemberOfItsQuorum(t *testing.T) {
	t.Parallel()
	// DNS has no empty label, so no resolver is asked about this name.
	const unknown = "no..such:2181"
	frozen, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Check(t, err)
	defer frozen.Close()
	config := hbaseConfig(t, unknown)
	wantError(t, hbase.New(config).Open(t.Context()), nil, "cannot reach ZooKeeper", unknown, "no such host")

	config.ZooKeeper = append(config.ZooKeeper, frozen.Addr().String(), harness.FreeAddr(t), harness.HBase(t))
	// Members are asked in any order.
	for range 4 {
		open(t, hbase.New(config))
	}
}

// A put that timed out can land at any time, and in either layout.
func TestHBaseKeepsTheNewestVersion(t *testing.T) {
	t.Parallel()
	config := hbaseConfig(t, harness.HBase(t))
	stores := []state.Store{open(t, hbase.New(config))}
	config.Layout = hbase.Compact
	stores = append(stores, open(t, hbase.New(config)))
	w := newWriter(nil, 10)
	for round := range 4 {
		late, lateEntries := w.next()
		w.store, w.checkpoint.Version = stores[round%2], late.Version
		next, entries := w.next()
		for i := range lateEntries {
			lateEntries[i].Value = state.Episode{}.Append(nil)
		}
		previous, err := w.store.Checkpoint(t.Context(), 0)
		harness.Check(t, errors.Join(err, w.store.Apply(t.Context(), 0, previous, next, entries)))
		w.store, w.checkpoint = stores[round/2], next
		harness.Check(t, w.store.Apply(t.Context(), 0, next, next, lateEntries))
		harness.Check(t, w.verify(t.Context()))
	}
}

// truncating is a context that empties the table once the first entries are in it. Apply asks a
// context for its error before each request.
type truncating struct {
	context.Context
	check func()
}

func (c truncating) Err() error {
	c.check()
	return c.Context.Err()
}

func TestHBaseNoticesTruncationDuringItsFirstWrite(t *testing.T) {
	t.Parallel()
	config := hbaseConfig(t, harness.HBase(t))
	w, raw := newWriter(open(t, hbase.New(config)), 100), rawTable(t, config)
	var truncate sync.Once
	err := w.write(truncating{t.Context(), func() {
		rows := 0
		harness.Check(t, raw.Scan(t.Context(), nil, nil, math.MaxInt, func(hbaseclient.Row) error { rows++; return nil }))
		if rows >= len(w.keys) {
			truncate.Do(tableOf(t, config).Truncate)
		}
	}})
	wantError(t, err, state.ErrConflict)
}

func TestHBaseThroughFaults(t *testing.T) {
	t.Parallel()
	server := harness.PrivateHBase(t)
	config := hbaseConfig(t, server.Addr)
	config.Regions = 2
	w, table := newWriter(open(t, hbase.New(config)), 5000), tableOf(t, config)

	t.Run("SplitsAndMoves", func(t *testing.T) {
		var rounds atomic.Int64
		var load sync.WaitGroup
		var stop atomic.Bool
		defer load.Wait()
		defer stop.Store(true)
		load.Go(func() {
			for ; !stop.Load(); rounds.Add(1) {
				if err := errors.Join(w.write(t.Context()), w.verify(t.Context())); err != nil {
					t.Error(err)
				}
			}
		})
		for _, fault := range []func(){
			func() {}, func() { table.Split([]byte("40|")) }, func() { table.Move(table.Regions()[2]) },
			func() { table.Split([]byte("c0|")) }, func() { table.Move(table.Regions()[0]) },
		} {
			fault()
			until := rounds.Load() + 2
			harness.Eventually(t, func() error {
				if rounds.Load() < until {
					return errors.New("the load stands still")
				}
				return nil
			})
		}
	})
	t.Run("ScanAcrossRegions", func(t *testing.T) {
		rows := 0
		harness.Check(t, rawTable(t, config).Scan(t.Context(), nil, nil, math.MaxInt, func(hbaseclient.Row) error { rows++; return nil }))
		if rows != len(w.keys)+1 {
			t.Errorf("the scan saw %d rows", rows)
		}
	})
	t.Run("Frozen", func(t *testing.T) {
		raw := rawTable(t, config)
		harness.Check(t, raw.Locate(t.Context()))
		harness.Check(t, raw.Get(t.Context(), 1, func(int) []byte { return []byte("00") }, nil))
		server.Freeze()
		w.wantCallsCancelled(t)
		wantCancelled(t, hbase.New(config).Open)
		// This is more than the connection's buffers take, so the write itself blocks.
		wantCancelled(t, func(ctx context.Context) error {
			return raw.Put(ctx, 8, func(i int) []byte { return fmt.Append(nil, "00|9|", i) }, func(_ int, m *hbaseclient.Mutation) {
				m.Add("s", "e", hbaseclient.ServerTime, make([]byte, state.MaxValueSize))
			})
		})
		server.Wake()
		w.resume(t)
	})
	t.Run("Killed", func(t *testing.T) {
		server.Kill()
		wantError(t, w.verify(t.Context()), nil, server.Addr, "cannot reach")
		harness.Check(t, server.Start())
		harness.Eventually(t, func() error { return w.verify(t.Context()) })
		w.resume(t)
	})
}
