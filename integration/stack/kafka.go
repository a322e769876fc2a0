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

// Kafka is one broker. The first of a cluster is also its controller.
type Kafka struct {
	*Server
	// Listeners has the address that each further listener is bound to, by name.
	Listeners map[string]string
	voters    string
}

// StartKafka starts a broker with no topics.
func StartKafka(options KafkaOptions) (*Kafka, error) {
	jars, err := kafkaClassPath(options.Artifacts)
	if err != nil {
		return nil, err
	}
	server, err := newServer("kafka")
	if err != nil {
		return nil, err
	}
	k := &Kafka{Server: server, Listeners: map[string]string{}}
	if err := k.configure(options); err != nil {
		return nil, err
	}
	common := []string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.coordinator.common=info", "-cp", jars}
	format := []string{"kafka.tools.StorageTool", "format", "--config", "server.properties", "--cluster-id", "semel-integration-0000"}
	if err := runTool(k.Dir, "java", slices.Concat(quickStart, common, format)...); err != nil {
		return nil, err
	}
	jvm := quickStart
	if options.FullSpeed {
		jvm = []string{"-Xmx2g", "-XX:+UseParallelGC"}
	}
	k.command = func() (*exec.Cmd, error) {
		return exec.Command("java", slices.Concat(jvm, options.JVM, common, []string{"kafka.Kafka", "server.properties"})...), nil
	}
	k.ready = k.listed
	return k, k.Start()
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

func (k *Kafka) configure(options KafkaOptions) error {
	controller, err := FreeAddr()
	if err != nil {
		return err
	}
	node, roles, bound := "1", "broker,controller", "CONTROLLER://"+controller+",PLAINTEXT://"+k.Addr
	if k.voters = "1@" + controller; options.Beside != nil {
		node, roles, bound, k.voters = "2", "broker", "PLAINTEXT://"+k.Addr, options.Beside.voters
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
		"node.id":                        node,
		"process.roles":                  roles,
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
	if err == nil && len(reply.Brokers) == 0 {
		return errors.New("it lists no broker")
	}
	return err
}
