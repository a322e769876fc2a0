package main

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

// measureFrozenBroker freezes each of three brokers in turn, so both coordinators have their turn. The
// pause runs from Kafka's failover until every record that was due before it has come out.
//
// If the freeze catches a commit half written, Kafka's coordinator waits on the frozen broker for longer,
// and holds up writers and readers alike. That wait is part of the pause, and is also given by itself.
func measureFrozenBroker(b *bench, s *scope) figures {
	const rate, before, lasting = 500, 2 * time.Second, 22 * time.Second
	cluster := harness.PrivateCluster(s, stack.KafkaOptions{Settings: map[string]string{
		"broker.heartbeat.interval.ms": "2000", "broker.session.timeout.ms": "9000", // Kafka's defaults
	}})
	own := &ownConnections{open: map[string][]net.Conn{}}
	broker := harness.ConnectCluster(s, cluster, kgo.Dialer(own.dial))
	l := startLiveOn(broker, b, s, semel{}.start, 1000, rate, lasting*time.Duration(len(cluster.Brokers)))
	var pauses, failovers, stuck []float64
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
			own.shun(frozen.Addr)
			harness.Eventually(s, func() error { return noCommitIsEnding(s, broker, l.name+"-bench") })
			stuck = append(stuck, (time.Since(began) - failedOver).Seconds())
		})
		own.shun("")
		harness.Check(s, frozen.Start())
		var resumed time.Duration
		for i, delay := range delays {
			if due := time.Duration(i) * time.Second / rate; due < failedOver {
				resumed = max(resumed, due+delay)
			}
		}
		pauses, failovers = append(pauses, (resumed-failedOver).Seconds()), append(failovers, (failedOver-before).Seconds())
		s.Logf("broker %d: Kafka failed over in %.1f s; it ended the last commit %.1f s later, and output resumed after %.1f s", frozen.ID, failovers[n], stuck[n], pauses[n])
	}
	l.checkOutput()
	return figures{{pause, median(pauses)}, {longestPause, slices.Max(pauses)}, {failover, median(failovers)}, {commitStuck, slices.Max(stuck)}}
}

// ownConnections are those of the benchmark's producer and reader. Left alone, these wait on a frozen
// broker for up to 10 s after the failover, which would be counted against semel.
type ownConnections struct {
	mu      sync.Mutex
	open    map[string][]net.Conn
	shunned string
}

func (o *ownConnections) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if address == o.shunned {
		conn.Close()
		return nil, &net.OpError{Op: "dial", Net: network, Err: errors.New("the broker is frozen")}
	}
	o.open[address] = append(o.open[address], conn)
	return conn, nil
}

// shun closes the connections to an address, and refuses new ones until the next call.
func (o *ownConnections) shun(address string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, conn := range o.open[address] {
		conn.Close()
	}
	o.shunned, o.open[address] = address, nil
}

func noCommitIsEnding(s *scope, broker *harness.Broker, id string) error {
	described, err := broker.Admin.DescribeTransactions(harness.Context(s), id)
	if last := described[id]; err != nil || last.Err != nil || strings.HasPrefix(last.State, "Prepare") {
		return errors.Join(errors.New("the coordinator has not ended the last commit"), err, last.Err)
	}
	return nil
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
