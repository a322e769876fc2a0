//go:build integration

package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

func TestManualFailover(t *testing.T) {
	t.Parallel()
	input := newTraffic(t, harness.Kafka(t), 1)
	p := input.read(marks, setup{hbase: harness.HBase(t), redis: harness.Redis(t)})
	a, b := p.start("a"), p.start("b")
	b.awaitStatus(working)
	bothServe := func(store string) {
		t.Helper()
		input.during(5000, func() {
			a.awaitStatus(serving(store))
			b.awaitStatus(serving(store))
		})
		p.awaitProcessed()
	}
	bothServe("hbase")

	p.command("failover", "redis").Want(0)
	bothServe("redis")
	a.restart()
	b.restart()
	bothServe("redis")

	p.command("failover", "auto").Want(0)
	bothServe("hbase")
	p.finish()
}

// The store is chosen by hand while it is away, and comes back empty.
func TestManualFailoverToAStoreThatIsBehind(t *testing.T) {
	t.Parallel()
	redis := harness.PrivateRedis(t, stack.RedisOptions{})
	input := newTraffic(t, harness.Kafka(t), 1)
	p := input.read(marks, setup{hbase: harness.HBase(t), redis: redis.Addr})
	i := p.start("a")
	redis.Kill()
	input.send(30_000)
	p.awaitProcessed()

	p.command("failover", "redis").Want(0)
	i.restart()
	input.during(10_000, func() { harness.Check(t, redis.Start()) })
	input.during(10_000, func() { i.awaitStatus(serving("redis")) })
	p.finish()
}

func TestStartAndTakeOverWhileHBaseIsDown(t *testing.T) {
	t.Parallel()
	zookeeper := harness.Float(t, harness.HBase(t))
	input := newTraffic(t, harness.Kafka(t), 1)
	p := input.read(marks, setup{hbase: zookeeper.Addr, directHBase: harness.HBase(t), redis: harness.Redis(t)})
	a := p.add("a")
	input.send(10_000)
	a.runToEnd()

	zookeeper.PointAt(harness.FreeAddr(t))
	input.during(10_000, a.start)
	a.awaitStatus(serving("redis"))
	b := p.start("b")
	input.during(10_000, a.stop)
	b.awaitStatus(serving("redis"))
	p.awaitProcessed()

	zookeeper.PointAt(harness.HBase(t))
	input.during(10_000, func() { b.awaitStatus(serving("hbase")) })
	p.finish()
}

func TestTasksWaitWhileNoStoreServes(t *testing.T) {
	t.Parallel()
	redis := harness.PrivateRedis(t, stack.RedisOptions{})
	input := newTraffic(t, harness.Kafka(t), 1)
	p := input.read(marks, setup{redis: redis.Addr})
	i := p.add("a")
	input.send(10_000)
	i.runToEnd()
	i.start()
	i.awaitStatus(working)

	redis.Freeze()
	input.send(10_000)
	i.awaitStatus(func(status harness.Status) error {
		for _, task := range status.Partitions {
			if task.Phase == "waiting" && strings.Contains(task.Reason, "redis") && !status.Ready && len(status.Partitions) == partitions {
				return nil
			}
		}
		return fmt.Errorf("no task says that it waits for redis: %+v", status)
	})
	redis.Wake()
	p.finish()
}

func TestSentinelPromotesAReplica(t *testing.T) {
	t.Parallel()
	redis, err := stack.StartSentinel("")
	harness.Check(t, err)
	t.Cleanup(redis.Close)
	input := newTraffic(t, harness.Kafka(t), 1)
	// The test looks at the replica, and the pipeline asks the sentinel.
	p := input.read(marks, setup{redis: redis.Replica.Addr, state: section{
		"redis": section{"sentinel": section{"master": stack.SentinelMaster, "addresses": redis.Sentinel.Addr}},
	}})
	p.start("a")
	input.send(20_000)
	p.awaitProcessed()
	input.during(20_000, redis.Master.Kill)
	p.finish()
}
