package main

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

// measureFrozenBroker freezes each of three brokers in turn, so both coordinators have their turn. The
// pause runs from Kafka's failover until every record that was due before it has come out. That includes
// up to a second in which the benchmark's own clients wait on the frozen broker.
func measureFrozenBroker(b *bench, s *scope) figures {
	const rate, before, lasting = 500, 2 * time.Second, 22 * time.Second
	cluster := harness.PrivateCluster(s, stack.KafkaOptions{Settings: map[string]string{
		"broker.heartbeat.interval.ms": "2000", "broker.session.timeout.ms": "9000", // Kafka's defaults
	}})
	broker := harness.ConnectCluster(s, cluster)
	l := startLiveOn(broker, b, s, semel{}.start, 1000, rate, lasting*time.Duration(len(cluster.Brokers)))
	var pauses, failovers []float64
	for n, frozen := range cluster.Brokers {
		witness := harness.Connect(s, cluster.Brokers[(n+1)%len(cluster.Brokers)].Addr)
		harness.Eventually(s, func() error { return balanced(broker) })
		var began time.Time
		var failedOver time.Duration
		delays := l.send(int(lasting.Seconds())*rate, func() {
			began = time.Now()
			time.Sleep(before)
			frozen.Freeze()
			harness.Eventually(s, func() error { return dropped(s, witness, frozen.ID) })
			failedOver = time.Since(began)
		})
		harness.Check(s, frozen.Start())
		var resumed time.Duration
		for i, delay := range delays {
			if due := time.Duration(i) * time.Second / rate; due < failedOver {
				resumed = max(resumed, due+delay)
			}
		}
		pauses, failovers = append(pauses, (resumed-failedOver).Seconds()), append(failovers, (failedOver-before).Seconds())
		s.Logf("broker %d: Kafka failed over in %.1f s, and output resumed %.1f s later", frozen.ID, failovers[n], pauses[n])
	}
	l.checkOutput()
	return figures{{pause, median(pauses)}, {longestPause, slices.Max(pauses)}, {failover, median(failovers)}}
}

// balanced wants every partition in sync, and led by its first replica.
func balanced(broker *harness.Broker) error {
	for _, topic := range broker.AllTopics() {
		for _, p := range topic.Partitions {
			if len(p.ISR) < len(p.Replicas) || p.Leader != p.Replicas[0] {
				return errors.New("the cluster has not recovered")
			}
		}
	}
	return nil
}

func dropped(s *scope, witness *harness.Broker, id int32) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	cluster, err := request.RequestWith(harness.Context(s), witness.Client.SeedBrokers()[0])
	if err == nil && slices.ContainsFunc(cluster.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id }) {
		return errors.New("the frozen broker is still listed")
	}
	return err
}
