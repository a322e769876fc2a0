//go:build integration

package chaos

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/txn"
)

// clusterTimeout is that of sessions and transactions. As with the defaults, it is about as long as
// Kafka takes to fail over.
const clusterTimeout = 4 * time.Second

// In the middle of each of these, an instance of one pipeline starts.
const needsBrokers = needsCluster | needsPipeline

var brokerFaults = []fault{
	{"brokers restarted in turn", needsBrokers, 2, (*world).rollBrokers},
	{"leader killed", needsBrokers, 6, func(w *world, b blow) { w.doWithout(w.leader(b), (*stack.Kafka).Kill, b) }},
	{"leader frozen", needsBrokers, 6, func(w *world, b blow) { w.doWithout(w.leader(b), (*stack.Kafka).Freeze, b) }},
	{"group coordinator killed", needsBrokers, 4, func(w *world, b blow) { w.doWithout(w.groupCoordinator(b), (*stack.Kafka).Kill, b) }},
	{"group coordinator frozen", needsBrokers, 6, func(w *world, b blow) { w.doWithout(w.groupCoordinator(b), (*stack.Kafka).Freeze, b) }},
	{"transaction coordinator killed", needsBrokers, 4, func(w *world, b blow) { w.doWithout(w.txnCoordinator(b), (*stack.Kafka).Kill, b) }},
	{"transaction coordinator frozen", needsBrokers, 6, func(w *world, b blow) { w.doWithout(w.txnCoordinator(b), (*stack.Kafka).Freeze, b) }},
	{"too few in-sync replicas", needsBrokers, 6, (*world).loseReplicas},
	{"partition has no leader", needsBrokers, 8, (*world).orphanPartition},
}

// clusterFaults adds those that need no other server.
func clusterFaults() []fault {
	return append(slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.needs&needsServer != 0 }), brokerFaults...)
}

func newClusterWorld(t *testing.T, cluster *stack.KafkaCluster, seed uint64) *world {
	w := &world{t: t, cluster: cluster, redis: harness.PrivateRedis(t, stack.RedisOptions{}), redisSink: harness.PrivateRedis(t, stack.RedisOptions{})}
	w.input = newTraffic(t, harness.ConnectCluster(t, cluster), seed, "min.insync.replicas", "2")
	w.add(marks, setup{redis: w.redis.Addr, timeout: clusterTimeout}, 2)
	w.add(chain, setup{redisSink: w.redisSink.Addr, timeout: clusterTimeout}, 2)
	return w
}

// partition is one of those that a pipeline reads or writes.
func (w *world) partition(b blow) (topic string, partition int32) {
	p := w.pipelines[b.pipeline]
	topics := []string{p.output(), txn.ChangelogTopic(p.name), p.deadLetters(), p.input}
	if p.job.Window != nil {
		topics = append(topics, p.name+".counts.repartition", txn.ResultsTopic(p.name))
	}
	return topics[b.pick/7%len(topics)], int32(b.pick / 100 % partitions)
}

// broker waits until find names one.
func (w *world) broker(find func() (int32, error)) (found *stack.Kafka) {
	harness.Eventually(w.t, func() error {
		id, err := find()
		if err != nil || id < 1 {
			return cmp.Or(err, fmt.Errorf("there is no broker %d", id))
		}
		found = w.cluster.Brokers[id-1]
		return nil
	})
	return found
}

func (w *world) leader(b blow) *stack.Kafka {
	topic, partition := w.partition(b)
	return w.broker(func() (int32, error) { return w.input.broker.Partitions(topic)[partition].Leader, nil })
}

func (w *world) groupCoordinator(b blow) *stack.Kafka {
	return w.coordinator(w.input.broker.Admin.FindGroupCoordinators, w.pipelines[b.pipeline].name)
}

func (w *world) txnCoordinator(b blow) *stack.Kafka {
	return w.coordinator(w.input.broker.Admin.FindTxnCoordinators, w.pipelines[b.pipeline].name+"-"+w.instance(b).id)
}

func (w *world) coordinator(find func(context.Context, ...string) kadm.FindCoordinatorResponses, name string) *stack.Kafka {
	return w.broker(func() (int32, error) {
		found := find(harness.Context(w.t), name)[name]
		return found.NodeID, found.Err
	})
}

// startMeanwhile restarts an instance, or adds one. The result undoes that, once the fault is over.
func (w *world) startMeanwhile(b blow) (undo func()) {
	if b.pick%2 == 0 {
		w.instance(b).restart()
		return func() {}
	}
	guest := w.pipelines[b.pipeline].guest
	guest.start()
	return func() {
		guest.awaitReady()
		w.leave(guest)
	}
}

// doWithout leaves a broker dead or frozen until the pipeline has shown that it works without it.
func (w *world) doWithout(broker *stack.Kafka, harm func(*stack.Kafka), b blow) {
	w.awaitInSync()
	harm(broker)
	undo := w.startMeanwhile(b)
	p := w.pipelines[b.pipeline]
	w.input.send(100)
	p.awaitProcessed()
	for _, i := range p.started() {
		i.awaitReady()
	}
	w.check(broker.Start())
	undo()
}

func (w *world) rollBrokers(b blow) {
	undo := func() {}
	for n, broker := range w.cluster.Brokers {
		w.awaitInSync()
		if broker.Stop(); n == b.pick%len(w.cluster.Brokers) {
			undo = w.startMeanwhile(b)
		}
		w.check(broker.Start())
	}
	undo()
}

// loseReplicas leaves one broker of three, until it has taken over and refused writes for a while.
func (w *world) loseReplicas(b blow) {
	w.awaitInSync()
	first, second := w.cluster.Brokers[b.pick%3], w.cluster.Brokers[(b.pick+1)%3]
	first.Freeze()
	second.Freeze()
	undo := w.startMeanwhile(b)
	time.Sleep(2*clusterTimeout + b.lasts)
	w.check(first.Start())
	w.check(second.Start())
	undo()
}

// orphanPartition takes away a partition's only replica, for long enough that the transactions which
// were open there end without it.
func (w *world) orphanPartition(b blow) {
	w.awaitInSync()
	topic, partition := w.partition(b)
	replicas, broker := w.input.broker.Partitions(topic)[partition].Replicas, w.leader(b)
	// Kafka elects no leader for a killed replica if fewer are assigned than must be in sync.
	w.setMinInSync(topic, "1")
	w.input.broker.Place(topic, partition, broker.ID)
	[]func(){broker.Stop, broker.Kill, broker.Freeze}[b.pick%3]()
	undo := w.startMeanwhile(b)
	time.Sleep(2*clusterTimeout + b.lasts)
	w.check(broker.Start())
	w.input.broker.Place(topic, partition, replicas...)
	w.setMinInSync(topic, "2")
	undo()
}

func (w *world) setMinInSync(topic, count string) {
	harness.Eventually(w.t, func() error {
		altered, err := w.input.broker.Admin.AlterTopicConfigs(harness.Context(w.t), []kadm.AlterConfig{{Name: "min.insync.replicas", Value: &count}}, topic)
		if err != nil {
			return err
		}
		return altered[0].Err
	})
}

// awaitInSync waits until the cluster can lose a broker again.
func (w *world) awaitInSync() { awaitInSync(w.t, w.input.broker) }

func awaitInSync(t *testing.T, broker *harness.Broker) {
	harness.Eventually(t, func() error {
		for _, topic := range broker.AllTopics() {
			for _, p := range topic.Partitions {
				if len(p.ISR) < len(p.Replicas) {
					return fmt.Errorf("%s/%d is in sync on %v only", *topic.Topic, p.Partition, p.ISR)
				}
			}
		}
		return nil
	})
}
