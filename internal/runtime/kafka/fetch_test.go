package kafka

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (f *fake) follow(partition int32) (fetch func(ctx context.Context) (*Fetched, error), end func()) {
	fetcher, err := f.client.NewFetcher()
	check(f.t, err)
	var next int64
	return func(ctx context.Context) (*Fetched, error) {
		fetched, err := fetcher.Fetch(ctx, FetchRequest{Topic: f.topic, Partition: partition, Offset: next, MaxBytes: 1 << 20, Wait: 200 * time.Millisecond})
		if err == nil {
			next = fetched.Next
		}
		return fetched, err
	}, fetcher.Close
}

// Each of these records takes 900 KB, and under 200 bytes on the broker.
func paddedRecords(count int) [][]byte {
	return slices.Repeat([][]byte{bytes.Repeat([]byte("x"), 900_000)}, count)
}

func TestAFetchIsBoundedInDecodedBytes(t *testing.T) {
	f := newFake(t, 1, 1)
	f.produce(0, paddedRecords(12)...)
	fetch, _ := f.follow(0)
	var got [][]int64
	for range 3 {
		fetched, err := fetch(t.Context())
		check(t, err)
		var offsets []int64
		for _, r := range fetched.Records {
			offsets = append(offsets, r.Offset)
		}
		got = append(got, offsets)
		fetched.Release()
	}
	if want := [][]int64{{0, 1, 2, 3, 4}, {5, 6, 7, 8, 9}, {10, 11}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the fetches gave the offsets %v, want %v", got, want)
	}
}

func TestFetchesWaitForTheBudget(t *testing.T) {
	const fitting = fetchBudget / mostDecoded
	f := newFake(t, 1, 2)
	f.produce(0, paddedRecords(5*fitting)...)
	f.produce(1, []byte("small"))
	hoard, endHoarder := f.follow(0)
	for range fitting {
		_, err := hoard(t.Context())
		check(t, err)
	}
	fetch, _ := f.follow(1)
	briefly, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := fetch(briefly); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("with the budget used up, a fetch gave %v", err)
	}
	watcher, err := f.client.NewWatcher()
	check(t, err)
	if fetched, err := watcher.Fetch(t.Context(), FetchRequest{Topic: f.topic, Partition: 1, MaxBytes: 1, Wait: time.Second}); err != nil || len(fetched.Records) != 1 {
		t.Fatalf("with the budget used up, a watcher got %+v, %v", fetched, err)
	}
	endHoarder()
	if fetched, err := fetch(t.Context()); err != nil || len(fetched.Records) != 1 {
		t.Fatalf("with the budget given back, a fetch gave %+v, %v", fetched, err)
	}
}

func TestQuietPartitionsShareARequest(t *testing.T) {
	const partitions, busy = 100, 37
	f := newFake(t, 1, partitions)
	var widest atomic.Int64
	f.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		widest.Store(max(widest.Load(), int64(len(req.(*kmsg.FetchRequest).Topics[0].Partitions))))
		return nil, nil, false
	})
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	var followers sync.WaitGroup
	defer followers.Wait()
	defer stop()
	arrived := make(chan int32, partitions)
	for partition := range int32(partitions) {
		fetch, _ := f.follow(partition)
		followers.Go(func() {
			for fetched, err := fetch(ctx); err == nil; fetched, err = fetch(ctx) {
				if len(fetched.Records) > 0 {
					arrived <- partition
				}
				fetched.Release()
			}
		})
	}
	for ; widest.Load() < partitions; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			t.Fatalf("no request had more than %d partitions", widest.Load())
		}
	}
	f.produce(busy, []byte("one"))
	select {
	case got := <-arrived:
		if got != busy {
			t.Errorf("the record came from partition %d", got)
		}
	case <-ctx.Done():
		t.Error("the record did not arrive")
	}
}
