package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaVersion is the release that brokers run: $SEMEL_TEST_KAFKA_VERSION, or else one that is known to
// strand transactions.
func KafkaVersion() string { return cmp.Or(os.Getenv("SEMEL_TEST_KAFKA_VERSION"), "4.3.1") }

// KafkaOptions configure a broker. It always has a plaintext listener, at Addr.
type KafkaOptions struct {
	// Settings add to server.properties, or replace its lines.
	Settings  map[string]string
	Listeners []Listener
	// FullSpeed runs the JVM as in production, for benchmarks. It starts more slowly.
	FullSpeed bool
	// Beside, if set, is a broker whose cluster this one joins as the second.
	Beside *Kafka
	// Hosted forbids segment settings, batches above 2 MiB and retention above 30 days.
	Hosted bool
	// JVM adds flags, and Artifacts adds Maven's "group:artifact:version" to the class path.
	JVM, Artifacts []string
}

// Listener is a further listener of a broker.
type Listener struct {
	// Name is in capitals, as in "listener.name.<name>" settings.
	Name string
	// Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	Protocol string
	// Advertised is the address that clients are sent to, if that is a proxy's.
	Advertised string
}

// Kafka is one broker, a controller, or both.
type Kafka struct {
	*Server
	ID int32
	// Listeners has the address that each further listener is bound to, by name.
	Listeners map[string]string
	voters    string
	zookeeper *Server
}

// node is a server's place in its cluster. One without voters is the controller.
type node struct {
	id            int
	roles, voters string
}

const clusterID = "semel-integration-0000"

// StartKafka starts a broker with no topics, which is its own controller.
func StartKafka(options KafkaOptions) (*Kafka, error) {
	place := node{id: 1, roles: "broker,controller"}
	if options.Beside != nil {
		place = node{id: 2, roles: "broker", voters: options.Beside.voters}
	}
	k, err := newKafka(options, place)
	if err != nil {
		return nil, err
	}
	return k, k.Start()
}

// Close kills the server and deletes its data.
func (k *Kafka) Close() {
	if k.Server.Close(); k.zookeeper != nil {
		k.zookeeper.Close()
	}
}

func newKafka(options KafkaOptions, place node) (*Kafka, error) {
	jars, err := kafkaClassPath(options.Artifacts)
	if err != nil {
		return nil, err
	}
	server, err := newServer("kafka")
	if err != nil {
		return nil, err
	}
	k := &Kafka{Server: server, ID: int32(place.id), Listeners: map[string]string{}}
	if err := k.configure(options, place, jars); err != nil {
		return nil, err
	}
	common := []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.coordinator.common=info",
		"-cp", jars + string(os.PathListSeparator) + k.Dir,
	}
	switch {
	case needsZooKeeper():
	case place.voters == "":
		format := []string{"kafka.tools.StorageTool", "format", "--config", "server.properties", "--cluster-id", clusterID}
		err = runTool(k.Dir, "java", slices.Concat(quickStart, common, format)...)
	default: // This is all that the tool would write for a broker, and saves a JVM's start.
		err = errors.Join(os.Mkdir(k.path("data"), 0o700), k.write("data/meta.properties", fmt.Sprintf("version=1\nnode.id=%d\ncluster.id=%s\n", k.ID, clusterID)))
	}
	jvm := quickStart
	if options.FullSpeed {
		jvm = []string{"-Xmx2g", "-XX:+UseParallelGC"}
	}
	k.command = func() (*exec.Cmd, error) {
		return exec.Command("java", slices.Concat(jvm, options.JVM, common, []string{"kafka.Kafka", "server.properties"})...), nil
	}
	if k.ready = k.listed; place.roles == "controller" {
		k.ready = k.listening
	}
	return k, err
}

func kafkaClassPath(artifacts []string) (string, error) {
	jars, err := classPath("kafka-"+KafkaVersion(), "org.apache.kafka:kafka_2.13:"+KafkaVersion(), "org.slf4j:slf4j-simple:1.7.36")
	for i := 0; i < len(artifacts) && err == nil; i++ {
		var more string
		more, err = classPath(strings.ReplaceAll(artifacts[i], ":", "-"), artifacts[i])
		jars += string(os.PathListSeparator) + more
	}
	return jars, err
}

func (k *Kafka) configure(options KafkaOptions, place node, jars string) error {
	bound := "PLAINTEXT://" + k.Addr
	switch k.voters = place.voters; {
	case place.roles == "controller":
		bound, k.voters = "CONTROLLER://"+k.Addr, fmt.Sprintf("%d@%s", k.ID, k.Addr)
	case place.voters == "" && !needsZooKeeper():
		controller, err := FreeAddr()
		if err != nil {
			return err
		}
		bound, k.voters = "CONTROLLER://"+controller+","+bound, fmt.Sprintf("%d@%s", k.ID, controller)
	}
	advertised := "PLAINTEXT://" + k.Addr
	protocols := "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT"
	for _, listener := range options.Listeners {
		addr, err := FreeAddr()
		if err != nil {
			return err
		}
		k.Listeners[listener.Name] = addr
		bound += "," + listener.Name + "://" + addr
		advertised += "," + listener.Name + "://" + cmp.Or(listener.Advertised, addr)
		protocols += "," + listener.Name + ":" + listener.Protocol
	}
	settings := map[string]string{
		"node.id":                        fmt.Sprint(k.ID),
		"process.roles":                  place.roles,
		"controller.listener.names":      "CONTROLLER",
		"controller.quorum.voters":       k.voters,
		"listeners":                      bound,
		"advertised.listeners":           advertised,
		"listener.security.protocol.map": protocols,
		"log.dirs":                       k.path("data"),
		"auto.create.topics.enable":      "false",

		"offsets.topic.num.partitions":             "2",
		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.num.partitions":     "2",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",

		// What takes a broker seconds or minutes happens while a test still runs.
		"group.initial.rebalance.delay.ms":                            "0",
		"group.min.session.timeout.ms":                                "1000",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
		"log.cleaner.backoff.ms":                                      "1000",
		"log.initial.task.delay.ms":                                   "1000",
		"log.retention.check.interval.ms":                             "5000",
		"broker.heartbeat.interval.ms":                                "500",
		"broker.session.timeout.ms":                                   "3000",
	}
	if place.roles == "controller" {
		delete(settings, "advertised.listeners")
	}
	if needsZooKeeper() {
		var err error
		if k.zookeeper, err = startZooKeeper(jars); err != nil {
			return err
		}
		maps.DeleteFunc(settings, func(key, _ string) bool { return key == "process.roles" || strings.HasPrefix(key, "controller.") })
		settings["broker.id"], settings["zookeeper.connect"] = settings["node.id"], k.zookeeper.Addr
	}
	if options.Hosted {
		policies, err := k.compileHostedPolicy(jars)
		if err != nil {
			return err
		}
		maps.Copy(settings, policies)
	}
	maps.Copy(settings, options.Settings)
	var properties strings.Builder
	for key, value := range settings {
		fmt.Fprintf(&properties, "%s=%s\n", key, value)
	}
	return k.write("server.properties", properties.String())
}

// listed succeeds once the broker names itself to clients, which it does not while it is fenced.
func (k *Kafka) listed(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{}
	reply, err := request.RequestWith(ctx, client.SeedBrokers()[0])
	if err == nil && !slices.ContainsFunc(reply.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == k.ID }) {
		return errors.New("it does not list itself")
	}
	return err
}
