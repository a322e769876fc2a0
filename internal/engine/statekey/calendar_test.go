package statekey

import (
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"
)

// Tumbling windows of any kind leave no gap and no overlap, also where the clocks change.
func TestWindowsTileTime(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 1))
	for _, name := range []string{"UTC", "Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Australia/Lord_Howe", "Pacific/Apia"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		for range 3000 {
			size := []int64{hour / 6, 3 * hour / 4, hour, 6 * hour, day, 7 * day, LongestMonth, 3 * LongestMonth}[random.IntN(8)]
			w := Windows{Size: size, Every: size, Months: size >= LongestMonth, Zone: zone, Offset: random.Int64N(2) * (random.Int64N(2*size) - size)}
			if !w.Aligned() {
				w = w.Localized()
			}
			change, _ := time.Date(2010+random.IntN(15), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone).ZoneBounds()
			at := max(change.UnixMilli(), 0) + random.Int64N(6*hour) - 3*hour
			spans, same := w.Containing(nil, at)
			if len(spans) != 1 || !same.Contains(at) || spans[0] != same || w.Latest(same.Start) != same || w.Latest(same.End).Start != same.End {
				t.Fatalf("%+v at %s: got %v, the same in %v", w, time.UnixMilli(at).In(zone), spans, same)
			}
		}
	}
}
