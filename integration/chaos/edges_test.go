//go:build integration

package chaos

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

// "Latest" is where the first run began, even if that run died before it read a record.
func TestFirstStart(t *testing.T) {
	t.Parallel()
	input := newTraffic(t, harness.Kafka(t), 1)
	input.send(1000)
	p := input.read(marks, setup{source: section{"start": "latest"}})
	p.from = p.broker.Ends(p.input)
	i := p.start("a")
	i.awaitStatus(working)
	i.kill()
	i.loseDisk()

	input.send(1000)
	i.runToEnd()
	if e := p.verify(); len(e.records) != 1000 {
		t.Errorf("%d records were checked, want 1000", len(e.records))
	}
}

// The changelog holds several times more than the memory that the restores are given.
func TestLongTail(t *testing.T) {
	t.Parallel()
	input := newTraffic(t, harness.Kafka(t), 1)
	job := oracle.Job{Time: "time", KeyedBy: "area", Dedup: &oracle.Dedup{Key: marks.Dedup.Key, Within: time.Hour, Grace: 24 * time.Hour}}
	p := input.read(job, setup{state: section{"memory": "64MiB"}})
	i := p.add("a")
	input.send(80_000)
	i.runToEnd()
	p.state["memory"] = "1MiB"

	t.Log("the disk is lost")
	i.loseDisk()
	input.send(5000)
	i.runToEnd()
	p.verify()

	t.Log("the pipeline moves from the embedded store to HBase")
	p.hbase = harness.HBase(t)
	input.send(5000)
	i.runToEnd()
	p.verify()

	t.Log("Redis is added, and catches up while the pipeline runs")
	p.redis = harness.Redis(t)
	i.start()
	input.during(5000, i.awaitReady)
	p.finish()
}

// The session outlasts the test's patience, so only leaving the group can hand the partitions on.
func TestScalingDown(t *testing.T) {
	t.Parallel()
	input := newTraffic(t, harness.Kafka(t), 1)
	p := input.read(marks, setup{timeout: 3 * harness.Patience})
	p.start("a")
	b := p.start("b")
	b.awaitStatus(working)
	input.send(2000)
	p.awaitProcessed()
	input.during(2000, b.stop)
	input.send(2000)
	p.finish()
}

func TestUnreachableServersAreNamed(t *testing.T) {
	t.Parallel()
	input := newTraffic(t, harness.Kafka(t), 1)
	// The kernel completes connections to this one, and nobody reads them.
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Check(t, err)
	defer silent.Close()

	type attempt struct {
		what, addr string
		// A sink's outage stops nothing, so it is only logged.
		fatal   bool
		process *harness.Process
		started time.Time
	}
	var attempts []attempt
	for _, addr := range []string{harness.FreeAddr(t), silent.Addr().String()} {
		for what, s := range map[string]setup{
			"kafka": {brokers: addr}, "hbase": {hbase: addr}, "redis": {redis: addr},
			"the mysql sink": {mysql: fmt.Sprintf("root@tcp(%s)/semel", addr)}, "the redis sink": {redisSink: addr},
		} {
			process := input.read(areas, s).add("a").command().Start(t)
			attempts = append(attempts, attempt{what, addr, s.mysql+s.redisSink == "", process, time.Now()})
		}
	}
	for _, a := range attempts {
		a.process.AwaitLog(a.addr)
		if took := time.Since(a.started); took > 30*time.Second {
			t.Errorf("%s at %s was named after %s", a.what, a.addr, took)
		}
	}
	for _, a := range attempts {
		if a.fatal {
			a.process.Wait().Want(1, a.addr)
		}
	}
}
