package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
)

const (
	readBytes = 1 << 20
	// openPause is the wait for another producer's open transaction to be decided.
	openPause = 20 * time.Millisecond
	// openLimit is a little more than the longest transaction that a broker allows by default.
	openLimit = 16 * time.Minute
)

// Bounds returns a partition's first offset and its high watermark.
func Bounds(ctx context.Context, cluster Cluster, topic string, partition int32) (start, end int64, err error) {
	if start, err = cluster.Offset(ctx, topic, partition, Earliest); err != nil {
		return 0, 0, err
	}
	end, err = cluster.Offset(ctx, topic, partition, Latest)
	return start, end, err
}

// ReadAll visits the committed records that a topic holds, partition by partition.
func ReadAll(ctx context.Context, cluster Cluster, topic Topic, visit func(partition int32, r *engine.Record) error) error {
	for partition := range topic.Partitions {
		start, end, err := Bounds(ctx, cluster, topic.Name, partition)
		if err == nil {
			err = Read(ctx, cluster, topic, partition, start, end, func(r *engine.Record) error { return visit(partition, r) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Read visits the committed records with from <= offset < to. It waits for open transactions in that
// range to be decided. A record is valid during its visit only.
func Read(ctx context.Context, cluster Cluster, topic Topic, partition int32, from, to int64, visit func(*engine.Record) error) error {
	for progressed := time.Now(); from < to; {
		var fetched *Fetched
		err := persist(ctx, func(ctx context.Context) (err error) {
			fetched, err = cluster.Fetch(ctx, FetchRequest{Topic: topic, Partition: partition, Offset: from, MaxBytes: readBytes})
			return err
		})
		if err != nil {
			return err
		}
		for i := 0; err == nil && i < len(fetched.Records) && fetched.Records[i].Offset < to; i++ {
			err = visit(&fetched.Records[i])
		}
		next := fetched.Next
		fetched.Release()
		switch {
		case err != nil:
		case next > from:
			from, progressed = next, time.Now()
		case time.Since(progressed) > openLimit:
			err = fmt.Errorf("a transaction has been open on %s/%d at offset %d for %s; start the instance that wrote it, or see docs/runbook.md", topic.Name, partition, from, openLimit)
		default:
			err = wait.Sleep(ctx, openPause)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
