package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/kafka"
	"github.com/semel/semel/internal/wait"
)

const (
	readBytes = 1 << 20
	// openPause is the wait for another producer's open transaction to be decided.
	openPause = 20 * time.Millisecond
	// openLimit is a little more than the longest transaction that a broker allows by default.
	openLimit = 16 * time.Minute
)

// Changelog is one partition of a changelog topic.
type Changelog struct {
	Cluster   kafka.Cluster
	Topic     kafka.Topic
	Partition int32
}

// Bounds returns the first offset and the high watermark.
func (l Changelog) Bounds(ctx context.Context) (start, end int64, err error) {
	if start, err = l.Cluster.Offset(ctx, l.Topic.Name, l.Partition, kafka.Earliest); err != nil {
		return 0, 0, err
	}
	end, err = l.Cluster.Offset(ctx, l.Topic.Name, l.Partition, kafka.Latest)
	return start, end, err
}

// Read visits the committed records with from <= offset < to. It waits for open transactions in
// that range to be decided. A Change is valid during its visit only.
func (l Changelog) Read(ctx context.Context, from, to int64, visit func(offset int64, c *Change) error) error {
	var change Change
	return readRange(ctx, l.Cluster, l.Topic, l.Partition, from, to, func(r *engine.Record) error {
		if err := ParseChange(&change, r.Key, r.Value); err != nil {
			return fmt.Errorf("%s/%d at offset %d: %w", l.Topic.Name, l.Partition, r.Offset, err)
		}
		return visit(r.Offset, &change)
	})
}

// LastMarker returns the newest committed marker, or nil if there is none. It reads from the end,
// so its cost does not grow with the state.
func (l Changelog) LastMarker(ctx context.Context) (*Marker, error) {
	start, end, err := l.Bounds(ctx)
	var last *Marker
	for span := int64(4); err == nil && last == nil && end > start; span *= 8 {
		from := max(start, end-span)
		err = l.Read(ctx, from, end, func(_ int64, c *Change) error {
			if c.Marker != nil {
				last = c.Marker
			}
			return nil
		})
		end = from
	}
	return last, err
}

var errFound = errors.New("found")

// HasRecords reports whether a partition has a committed record with from <= offset < to.
func HasRecords(ctx context.Context, cluster kafka.Cluster, topic kafka.Topic, partition int32, from, to int64) (bool, error) {
	err := readRange(ctx, cluster, topic, partition, from, to, func(*engine.Record) error { return errFound })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

func readRange(ctx context.Context, cluster kafka.Cluster, topic kafka.Topic, partition int32, from, to int64, visit func(*engine.Record) error) error {
	const attempts = 5
	var pace wait.Backoff
	failures, progressed := 0, time.Now()
	for from < to {
		fetched, err := cluster.Fetch(ctx, kafka.FetchRequest{Topic: topic, Partition: partition, Offset: from, MaxBytes: readBytes})
		if err != nil {
			if failures++; failures == attempts || errors.Is(err, kafka.ErrOutOfRange) || pace.Sleep(ctx) != nil {
				return err
			}
			continue
		}
		for i := 0; err == nil && i < len(fetched.Records) && fetched.Records[i].Offset < to; i++ {
			err = visit(&fetched.Records[i])
		}
		next := fetched.Next
		fetched.Release()
		switch {
		case err != nil:
		case next > from:
			from, failures, progressed = next, 0, time.Now()
		case time.Since(progressed) > openLimit:
			err = fmt.Errorf("a transaction has been open on %s/%d at offset %d for %s; abort it with kafka-transactions.sh", topic.Name, partition, from, openLimit)
		default:
			err = wait.Sleep(ctx, openPause)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
