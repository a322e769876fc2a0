package stack

import (
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sync/errgroup"
)

// KafkaCluster is three brokers and a controller of its own. As Kafka ships, a new topic gets one replica,
// and those of the coordinators three.
type KafkaCluster struct {
	Controller *Kafka
	// Brokers have the ids 1 to 3.
	Brokers []*Kafka
}

// StartKafkaCluster starts a cluster with no topics. The options are each broker's.
func StartKafkaCluster(options KafkaOptions) (*KafkaCluster, error) {
	settings := map[string]string{
		"offsets.topic.replication.factor": "3", "transaction.state.log.replication.factor": "3", "transaction.state.log.min.isr": "2",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
		// Leaders go back to a broker soon after its return, so that the next fault finds some there.
		"leader.imbalance.check.interval.seconds": "5",
	}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	controller, err := newKafka(options, node{id: 0, roles: "controller"})
	if err != nil {
		return nil, err
	}
	c := &KafkaCluster{Controller: controller}
	for id := 1; id <= 3; id++ {
		broker, err := newKafka(options, node{id: id, roles: "broker", voters: controller.voters})
		if err != nil {
			return nil, err
		}
		c.Brokers = append(c.Brokers, broker)
	}
	var starting errgroup.Group
	for _, each := range c.Nodes() {
		starting.Go(each.Start)
	}
	if err := starting.Wait(); err != nil {
		return nil, fmt.Errorf("starting a cluster: %w", err)
	}
	return c, nil
}

// Nodes are the brokers, and then the controller.
func (c *KafkaCluster) Nodes() []*Kafka {
	return append(c.Brokers[:len(c.Brokers):len(c.Brokers)], c.Controller)
}

// Addrs lists the brokers' addresses, with commas between them.
func (c *KafkaCluster) Addrs() string {
	var addrs []string
	for _, broker := range c.Brokers {
		addrs = append(addrs, broker.Addr)
	}
	return strings.Join(addrs, ",")
}
