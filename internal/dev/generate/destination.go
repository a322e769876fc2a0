package generate

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Lines writes JSON Lines.
type Lines struct{ *bufio.Writer }

// NewLines returns a destination that leaves keys out: each is a field of its value too.
func NewLines(w io.Writer) Lines { return Lines{bufio.NewWriter(w)} }

// Send writes one line.
func (l Lines) Send(_ string, value []byte) error {
	_, err := l.Write(append(value, '\n'))
	return err
}

const (
	kafkaTimeout = 20 * time.Second
	batchRecords = 10_000
)

// Topic produces to Kafka, with the Java client's partitioner.
type Topic struct {
	client  *kgo.Client
	name    string
	pending []*kgo.Record
}

// OpenTopic creates the topic if it is missing.
func OpenTopic(ctx context.Context, client *kgo.Client, name string, partitions int32) (*Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx, name)
	if err == nil && !topics.Has(name) {
		_, err = admin.CreateTopic(ctx, partitions, -1, nil, name)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		return nil, fmt.Errorf("cannot find or create topic %s: %w", name, err)
	}
	return &Topic{client: client, name: name}, nil
}

// Send queues one record.
func (t *Topic) Send(key string, value []byte) error {
	t.pending = append(t.pending, &kgo.Record{Topic: t.name, Key: []byte(key), Value: value})
	if len(t.pending) == batchRecords {
		return t.Flush()
	}
	return nil
}

// Flush waits for the queue to be acknowledged. A signal does not cut it short, so that the tally
// agrees with the topic.
func (t *Topic) Flush() error {
	batch := t.pending
	t.pending = nil
	// An idempotent producer outwaits its context while a request is unanswered.
	done := make(chan error, 1)
	go func() { done <- t.client.ProduceSync(context.Background(), batch...).FirstErr() }()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("cannot produce to %s: %w", t.name, err)
		}
		return nil
	case <-time.After(kafkaTimeout):
		return fmt.Errorf("cannot produce to %s: no answer in %s", t.name, kafkaTimeout)
	}
}
