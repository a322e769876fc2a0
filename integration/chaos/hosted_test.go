//go:build integration

package chaos

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/txn"
)

// TestHostedBroker has a broker that forbids and caps topic settings, and that has a quota.
func TestHostedBroker(t *testing.T) {
	t.Parallel()
	addr := harness.PrivateKafka(t, stack.KafkaOptions{Hosted: true}).Addr
	const aDay, twoMiB = "86400000", "2097152"

	t.Run("settings", func(t *testing.T) {
		input := newTraffic(t, harness.Connect(t, addr), 1, "retention.ms", aDay)
		input.send(500)
		p := input.read(chain, setup{})
		p.command("check", "--connect").Want(0)
		for range 2 {
			p.add("a").runToEnd()
		}
		p.verify()
		changelog := txn.ChangelogTopic(p.name)
		if size, policy := p.broker.Setting(changelog, "max.message.bytes"), p.broker.Setting(changelog, "cleanup.policy"); size != twoMiB || policy != "compact,delete" {
			t.Errorf("the changelog takes %s bytes, and has the policy %s", size, policy)
		}

		// What the user asks for is not given up, and neither is what exactness needs.
		input.read(marks, setup{topics: section{"config": section{"segment.ms": aDay}}}).add("a").command().Run(t).Want(1, "not allowed on this plan", "kafka.topics")
		input.read(marks, setup{state: section{"retention": "40d"}}).add("a").command().Run(t).Want(1, "not allowed on this plan", "lower state.retention")
	})

	t.Run("quota", func(t *testing.T) {
		broker := harness.Connect(t, addr)
		input := newTraffic(t, broker, 1, "retention.ms", aDay)
		// The padding does not compress, so this takes the quota's burst and then 15 s more.
		records, noise := input.take(6000), rand.NewChaCha8([32]byte{})
		for _, r := range records {
			padding := make([]byte, 1000)
			_, _ = noise.Read(padding)
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: "padding", Value: padding})
		}
		broker.ProduceAsPartitioned(input.topic, records...)
		altered, err := broker.Admin.AlterClientQuotas(harness.Context(t), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("semel")}},
			Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: 256 << 10}},
		}})
		harness.Check(t, err)
		harness.Check(t, altered[0].Err)

		p := input.read(marks, setup{timeout: 10 * time.Second})
		if log := p.add("a").command("--until-end").Run(t).Want(0, "Kafka throttles this instance").Stderr; strings.Contains(log, "dropping uncommitted work") {
			t.Errorf("a transaction failed:\n%s", log)
		}
		p.verify()
	})
}

// TestLargeRecordThatCompresses sends 3 MB through topics that take 1 MB.
func TestLargeRecordThatCompresses(t *testing.T) {
	t.Parallel()
	broker, topic := harness.Kafka(t), harness.Name(t)
	broker.CreateTopic(topic, 1)
	var padding bytes.Buffer
	for random := rand.New(rand.NewPCG(1, 1)); padding.Len() < 3_000_000; {
		fmt.Fprintf(&padding, "reading %d of sensor %d; ", random.IntN(100), random.IntN(10))
	}
	client := broker.NewClient(kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.DefaultProduceTopic(topic))
	for _, car := range []string{`"P1"`, "null"} {
		value := fmt.Sprintf(`{"car":%s,"time":%d,"padding":%q}`, car, dawn, &padding)
		harness.Check(t, client.ProduceSync(harness.Context(t), harness.Record("k", value)).FirstErr())
	}
	job := oracle.Job{Time: "time", Dedup: &oracle.Dedup{Key: []string{"car"}, Within: time.Hour, Grace: time.Minute}}
	p := newPipeline(t, broker, topic, job, setup{})
	p.add("a").runToEnd()
	// The oracle wants the first whole in the sink, and the second whole among the dead letters.
	p.verify()
	p.wantReasons(map[string]int{"missing_key": 1})
}

// TestMainJobsAcrossARestart is what docs/kafka.md's list of Kafka releases rests on.
func TestMainJobsAcrossARestart(t *testing.T) {
	t.Parallel()
	kafka := harness.PrivateKafka(t, stack.KafkaOptions{})
	input := newTraffic(t, harness.Connect(t, kafka.Addr), 1)
	jobs := []*pipeline{input.read(marks, setup{}), input.read(cameras, setup{})}
	for _, p := range jobs {
		p.start("a")
	}
	input.during(5000, func() {
		kafka.Stop()
		harness.Check(t, kafka.Start())
	})
	for _, p := range jobs {
		p.finish()
	}
}
