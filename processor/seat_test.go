package processor

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/topology"
)

func TestStuckPartitionsDoNotKeepTheSeats(t *testing.T) {
	const stuck, healthy, each = seatsInTransaction, 4, 1000
	synctest.Test(t, func(t *testing.T) {
		s := newShop(t, 1)
		s.check(s.admin.Grow(t.Context(), "sales", stuck+healthy))
		for partition := range int32(stuck + healthy) {
			for second := range int64(each) {
				sale := shopRecord{Item: int(partition), Second: second}
				value, err := topology.JSON[shopRecord]().Encode(nil, sale)
				s.check(err)
				s.broker.Produce("sales", partition, nil, value)
			}
		}
		seated := make(chan struct{})
		noteSeated := sync.OnceFunc(func() { close(seated) })
		s.beforeFetch(func(_ context.Context, req kafka.FetchRequest) error {
			if req.MaxBytes == seatedFetch {
				noteSeated()
			}
			return nil
		})
		_, end := s.start(func(sales, items *shopStream) {
			sales.Filter(func(sale shopRecord) bool {
				if sale.Item < stuck && sale.Second == 100 {
					time.Sleep(time.Minute)
				}
				return true
			}).To("out", topology.JSON[shopRecord]())
			items.To("copies", topology.JSON[shopRecord]())
		}, Config{Instance: "a", UntilEnd: true})
		<-seated
		// The broker serves about 50 records a fetch, so a wait for a seat before each would take 40 s.
		time.Sleep(5 * seatPatience)
		if got := strings.Count(strings.Join(valuesIn(s.broker, "out"), ""), `"second":999`); got != healthy {
			t.Errorf("%d partitions are done, want the %d healthy ones", got, healthy)
		}
		s.check(end())
		if got := len(valuesIn(s.broker, "out")); got != (stuck+healthy)*each {
			t.Errorf("%d records are out in the end, want %d", got, (stuck+healthy)*each)
		}
	})
}
