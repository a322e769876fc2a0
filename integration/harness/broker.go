package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Broker is a test's connection to Kafka.
type Broker struct {
	Addr string
	// Replicas is for the topics that it creates. The default is the broker's.
	Replicas int16
	// Client sends each record to the partition that it names.
	Client *kgo.Client
	Admin  *kadm.Client

	t          T
	options    []kgo.Opt
	partitions map[string]int32
}

// Connect connects to a broker, or to several with commas between them. A Broker is for one goroutine, but its clients are for any.
func Connect(t T, addr string, options ...kgo.Opt) *Broker {
	t.Helper()
	b := &Broker{Addr: addr, t: t, partitions: map[string]int32{}, options: append([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(addr, ",")...),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.ProducerLinger(0),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(250 * time.Millisecond),
	}, options...)}
	b.Client = b.NewClient()
	b.Admin = kadm.NewClient(b.Client)
	return b
}

// NewClient makes a further client, which reads committed records only, and ends with the test.
func (b *Broker) NewClient(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(slices.Concat(b.options, options)...)
	Check(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

// Context ends with the test, or once Patience has run out.
func Context(t T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// CreateTopic creates a topic with settings given as name, value, name, value.
func (b *Broker) CreateTopic(topic string, partitions int32, settings ...string) {
	b.t.Helper()
	configs := map[string]*string{"retention.ms": new("-1")}
	for pair := range slices.Chunk(settings, 2) {
		configs[pair[0]] = &pair[1]
	}
	_, err := b.Admin.CreateTopic(Context(b.t), partitions, cmp.Or(b.Replicas, -1), configs, topic)
	Check(b.t, err)
	b.partitions[topic] = partitions
	Eventually(b.t, func() error {
		ends, err := b.TryEnds(topic)
		if err == nil && len(ends) != int(partitions) {
			return fmt.Errorf("topic %s has %d partitions of %d", topic, len(ends), partitions)
		}
		return err
	})
}

// TryEnds returns each partition's end offset, and none for a topic that does not exist.
func (b *Broker) TryEnds(topic string) (map[int32]int64, error) {
	return b.offsets(topic, b.Admin.ListEndOffsets)
}

// Ends returns each partition's end offset, and none for a topic that does not exist.
func (b *Broker) Ends(topic string) map[int32]int64 {
	b.t.Helper()
	return b.awaitOffsets(topic, b.Admin.ListEndOffsets)
}

// Starts returns each partition's first offset, and none for a topic that does not exist.
func (b *Broker) Starts(topic string) map[int32]int64 {
	b.t.Helper()
	return b.awaitOffsets(topic, b.Admin.ListStartOffsets)
}

type offsetLister func(context.Context, ...string) (kadm.ListedOffsets, error)

func (b *Broker) awaitOffsets(topic string, list offsetLister) (offsets map[int32]int64) {
	b.t.Helper()
	Eventually(b.t, func() (err error) {
		offsets, err = b.offsets(topic, list)
		return err
	})
	return offsets
}

func (b *Broker) offsets(topic string, list offsetLister) (map[int32]int64, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	listed, err := list(ctx, topic)
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for partition, offset := range listed[topic] {
		if partition < 0 && errors.Is(offset.Err, kerr.UnknownTopicOrPartition) {
			return nil, nil
		}
		if offset.Err != nil {
			return nil, fmt.Errorf("offsets of %s/%d: %w", topic, partition, offset.Err)
		}
		offsets[partition] = offset.Offset
	}
	return offsets, nil
}

// Record makes a record to produce.
func Record(key, value string) *kgo.Record { return kgo.KeyStringRecord(key, value) }

// Header returns the value of a record's last header of that name, or "".
func Header(r *kgo.Record, name string) string {
	for _, header := range slices.Backward(r.Headers) {
		if header.Key == name {
			return string(header.Value)
		}
	}
	return ""
}

var murmur2 = kgo.StickyKeyPartitioner(nil).ForTopic("")

// PartitionOf is where a Java client sends a key.
func PartitionOf(key []byte, partitions int32) int32 {
	return int32(murmur2.Partition(&kgo.Record{Key: append([]byte{}, key...)}, int(partitions)))
}

// Produce sends records to the partitions of their keys, and fills in their offsets.
func (b *Broker) Produce(topic string, records ...*kgo.Record) {
	b.t.Helper()
	if b.partitions[topic] == 0 {
		b.partitions[topic] = int32(len(b.Ends(topic)))
	}
	if b.partitions[topic] == 0 {
		b.t.Fatalf("topic %s does not exist", topic)
	}
	for _, r := range records {
		r.Partition = PartitionOf(r.Key, b.partitions[topic])
	}
	b.ProduceAsPartitioned(topic, records...)
}

// ProduceAsPartitioned sends records to the partitions that they name, and fills in their offsets.
func (b *Broker) ProduceAsPartitioned(topic string, records ...*kgo.Record) {
	b.t.Helper()
	for _, r := range records {
		r.Topic = topic
	}
	Check(b.t, b.Client.ProduceSync(Context(b.t), records...).FirstErr())
}

// Read returns all that is committed to a topic, by partition and then offset. It waits for open
// transactions to end. A topic that does not exist has no records.
func (b *Broker) Read(topic string) []*kgo.Record {
	b.t.Helper()
	partitions := map[int32][]*kgo.Record{}
	b.Each(topic, func(r *kgo.Record) { partitions[r.Partition] = append(partitions[r.Partition], r) })
	var records []*kgo.Record
	for _, partition := range slices.Sorted(maps.Keys(partitions)) {
		records = append(records, partitions[partition]...)
	}
	return records
}

// Each is Read for topics too large to keep: it visits the records, in order within a partition.
func (b *Broker) Each(topic string, visit func(*kgo.Record)) {
	b.t.Helper()
	starts, ends := b.Starts(topic), b.Ends(topic)
	from := map[int32]kgo.Offset{}
	for partition, end := range ends {
		if end > starts[partition] {
			from[partition] = kgo.NewOffset().AtStart()
		}
	}
	if len(from) == 0 {
		return
	}
	unread := maps.Clone(from)
	// A transactional topic ends in a control record.
	client := b.NewClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}), kgo.KeepControlRecords())
	defer client.Close()
	for len(unread) > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		fetches := client.PollFetches(ctx)
		cancel()
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) {
			b.t.Fatalf("partitions %v of %s cannot be read to their ends, %v", slices.Sorted(maps.Keys(unread)), topic, ends)
		}
		for r := range fetches.RecordsAll() {
			if _, wanted := unread[r.Partition]; !wanted {
				continue
			}
			if !r.Attrs.IsControl() {
				visit(r)
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
}

// Await waits until a topic has at least count committed records, and returns all that it has.
func (b *Broker) Await(topic string, count int) (records []*kgo.Record) {
	b.t.Helper()
	Eventually(b.t, func() error {
		if records = b.Read(topic); len(records) < count {
			return fmt.Errorf("topic %s has %d committed records, not %d", topic, len(records), count)
		}
		return nil
	})
	return records
}
