package kafka

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/base/wait"
)

const (
	dialTimeout = 20 * time.Second
	callTimeout = 10 * time.Second
)

// Client is a Cluster on franz-go.
type Client struct {
	*fetcher
	admin     *kadm.Client
	options   []kgo.Opt
	outages   outages
	lastEnded atomic.Pointer[outcome]
}

// Dial connects to a cluster, or says within 20 s why it cannot.
func Dial(ctx context.Context, brokers []string, options []kgo.Opt) (*Client, error) {
	c := &Client{options: slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.ClientID("semel"),
		kgo.DisableClientMetrics(),
		// The defaults would add seconds to every recovery.
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.RetryBackoffFn(func(failures int) time.Duration {
			return min(20*time.Millisecond<<min(failures, 6), time.Second)
		}),
	}, options)}
	shared, err := c.connect(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return nil, err
	}
	if err := ping(ctx, shared); err != nil {
		shared.Close()
		return nil, fmt.Errorf("cannot reach Kafka at %s: %w; check the address and the TLS and SASL settings", strings.Join(brokers, ", "), err)
	}
	c.fetcher, c.admin = &fetcher{client: shared, outages: &c.outages}, kadm.NewClient(shared)
	return c, nil
}

func ping(parent context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(parent, dialTimeout)
	defer cancel()
	var pace wait.Backoff
	var cause error
	for {
		err := client.Ping(ctx)
		if err == nil || Denied(err) {
			return err
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if pace.Sleep(ctx) != nil {
			return cause
		}
	}
}

func (c *Client) connect(options ...kgo.Opt) (*kgo.Client, error) {
	client, err := kgo.NewClient(slices.Concat(c.options, options, []kgo.Opt{kgo.WithHooks(&c.outages)})...)
	if err != nil {
		return nil, fmt.Errorf("the Kafka client's settings are wrong: %w", err)
	}
	return client, nil
}

// NewFetcher implements Cluster.
func (c *Client) NewFetcher() (Fetcher, error) {
	client, err := c.connect()
	if err != nil {
		return nil, err
	}
	return &fetcher{client: client, outages: &c.outages}, nil
}

// Append implements Cluster.
func (c *Client) Append(ctx context.Context, topic string, partition int32, key, value []byte) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// A record in flight outlives its context, so ProduceSync could wait for ever.
	acknowledged := make(chan error, 1)
	c.client.Produce(ctx, &kgo.Record{Topic: topic, Partition: partition, Key: key, Value: value},
		func(_ *kgo.Record, err error) { acknowledged <- err })
	select {
	case err := <-acknowledged:
		return failed("write to topic", topic, err)
	case <-ctx.Done():
		return failed("write to topic", topic, ctx.Err())
	}
}

func failed(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s in Kafka: %w", action, name, err)
}
