package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
)

// getAndPut is dedup as it is usually written: an HBase Get and a Put for each record, at least
// once, with the partitions side by side.
func getAndPut(b *bench, s *scope, a assignment) *running {
	table := harness.HBaseTable(s, b.hbase(), a.name)
	table.Create("s")
	s.Cleanup(table.Drop)
	// A queue of one sends each call at once.
	hbase := gohbase.NewClient(table.ZooKeeper, gohbase.RpcQueueSize(1))
	s.Cleanup(hbase.Close)

	ctx, fail := context.WithCancelCause(context.Background())
	var workers sync.WaitGroup
	for partition := range int32(partitions) {
		kafka := a.broker.NewClient(kgo.ProducerLinger(10*time.Millisecond), kgo.DefaultProduceTopic(a.output),
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{a.input: {partition: kgo.NewOffset().AtStart()}}))
		workers.Go(func() {
			for ctx.Err() == nil {
				for r := range kafka.PollFetches(ctx).RecordsAll() {
					duplicate, err := lookUpAndStore(ctx, hbase, a.name, r.Value)
					if err != nil {
						fail(err)
						return
					}
					marked := string(r.Value[:len(r.Value)-1]) + `,"is_deduplicated":` + strconv.FormatBool(duplicate) + "}"
					kafka.Produce(ctx, &kgo.Record{Key: r.Key, Value: []byte(marked), Partition: partition}, func(_ *kgo.Record, err error) {
						if err != nil {
							fail(err)
						}
					})
				}
			}
		})
	}
	s.Cleanup(func() {
		fail(nil)
		workers.Wait()
	})
	return &running{failure: func() error { return context.Cause(ctx) }}
}

func lookUpAndStore(ctx context.Context, hbase gohbase.Client, table string, value []byte) (duplicate bool, err error) {
	var event struct {
		User string `json:"user_id"`
		Type string `json:"event_type"`
		Time uint64 `json:"event_time"`
	}
	if err := json.Unmarshal(value, &event); err != nil {
		return false, err
	}
	row := event.User + "|" + event.Type
	get, err := hrpc.NewGetStr(ctx, table, row)
	if err != nil {
		return false, err
	}
	found, err := hbase.Get(get)
	if err != nil {
		return false, err
	}
	known := map[string]uint64{}
	for _, cell := range found.Cells {
		known[string(cell.Qualifier)] = binary.BigEndian.Uint64(cell.Value)
	}
	first, last, count := event.Time, event.Time, uint64(1)
	if duplicate = len(known) > 0 && event.Time <= known["last_seen_ts"]+uint64(time.Hour.Milliseconds()); duplicate {
		first, last, count = known["first_seen_ts"], max(known["last_seen_ts"], event.Time), known["seen_count"]+1
	}
	encode := func(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }
	put, err := hrpc.NewPutStr(ctx, table, row, map[string]map[string][]byte{
		"s": {"first_seen_ts": encode(first), "last_seen_ts": encode(last), "seen_count": encode(count)},
	})
	if err == nil {
		_, err = hbase.Put(put)
	}
	return duplicate, err
}
