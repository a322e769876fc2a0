//go:build integration

package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/txn"
)

// TestCluster takes its parts in turn on three brokers. The last is also the soak, given more faults.
func TestCluster(t *testing.T) {
	cluster := harness.PrivateCluster(t, stack.KafkaOptions{})
	for _, part := range []struct {
		name string
		test func(*testing.T, *stack.KafkaCluster)
	}{
		{"check", checkOnNewCluster},
		{"topics", topicsAreAsSafeAsTheSource},
		{"starts", instancesStartTogether},
		{"stranded", strandedTransactionsKeepTheirOutcome},
		{"chaos", func(t *testing.T, cluster *stack.KafkaCluster) {
			deal(t, clusterFaults(), 6, func(t *testing.T, seed uint64) *world { return newClusterWorld(t, cluster, seed) })
		}},
	} {
		if !t.Run(part.name, func(t *testing.T) { part.test(t, cluster) }) {
			return
		}
	}
}

// checkOnNewCluster is the first to ask for either coordinator.
func checkOnNewCluster(t *testing.T, cluster *stack.KafkaCluster) {
	newTraffic(t, harness.ConnectCluster(t, cluster), 1).read(marks, setup{}).command("check", "--connect").Want(0)
}

func topicsAreAsSafeAsTheSource(t *testing.T, cluster *stack.KafkaCluster) {
	broker := harness.ConnectCluster(t, cluster)
	input := newTraffic(t, broker, 1, "min.insync.replicas", "2")
	input.send(200)
	want := func(topic string, replicas int, inSync string) {
		t.Helper()
		if got, least := len(broker.Partitions(topic)[0].Replicas), broker.Setting(topic, "min.insync.replicas"); got != replicas || least != inSync {
			t.Errorf("%s has %d replicas, of which %s must be in sync; want %d and %s", topic, got, least, replicas, inSync)
		}
	}

	p := input.read(chain, setup{redisSink: harness.Redis(t)})
	p.command("failover", "auto").Want(0)
	if log := p.add("a").command("--until-end").Run(t).Want(0).Stderr; strings.Contains(log, "not as safe") {
		t.Errorf("semel warns of its own topics:\n%s", log)
	}
	p.verify()
	for _, topic := range []string{p.output(), p.deadLetters(), txn.ChangelogTopic(p.name), txn.ControlTopic(p.name), txn.ResultsTopic(p.name), p.name + ".counts.repartition"} {
		want(topic, 3, "2")
	}

	p = input.read(marks, setup{topics: section{"replication": 2, "config": section{"min.insync.replicas": nil, "segment.bytes": 3 << 20}}})
	broker.Replicas = 1
	broker.CreateTopic(p.output(), 1)
	const weakSink = "its replication is 1, not 2"
	if printed := p.command("check", "--connect").Want(0).Stdout; !strings.Contains(printed, weakSink) {
		t.Errorf("check does not warn of the sink:\n%s", printed)
	}
	p.add("a").command("--until-end").Run(t).Want(0, weakSink, "its min.insync.replicas is 1, and the source's is 2")
	want(txn.ChangelogTopic(p.name), 2, "1")
	if got := broker.Setting(p.deadLetters(), "segment.bytes"); got != fmt.Sprint(3<<20) {
		t.Errorf("segment.bytes is %s", got)
	}
	_, err := broker.Admin.DeleteTopics(harness.Context(t), p.output(), p.deadLetters(), txn.ChangelogTopic(p.name), txn.ControlTopic(p.name))
	harness.Check(t, err)

	p = input.read(marks, setup{topics: section{"replication": 4}})
	p.add("a").command().Run(t).Want(1, "kafka.topics")
}

// instancesStartTogether has pairs of instances race to create their topics.
func instancesStartTogether(t *testing.T, cluster *stack.KafkaCluster) {
	input := newTraffic(t, harness.ConnectCluster(t, cluster), 1)
	for range 4 {
		p := input.read(marks, setup{})
		p.add("a").start()
		p.add("b").start()
		for _, i := range p.started() {
			i.awaitReady()
		}
		for _, i := range p.started() {
			i.stop()
		}
	}
}
