package topology_test

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/semel/semel/topology"
)

func countCars(t *testing.T, windows topology.Windows, trigger topology.Trigger[pass]) trial {
	return newTrial(t, topology.DriverConfig{}, func(s *topology.Stream[pass]) {
		s.KeyBy(area).Window(windows).Trigger(trigger).CountDistinct("cars", func(p pass) string { return p.Car }).To("out", topology.JSON[topology.WindowCount]())
	})
}

func tenMinutes() topology.Windows { return topology.Tumbling(10 * time.Minute).Grace(time.Minute) }

func TestAWindowClosesOnceAtItsEndPlusGrace(t *testing.T) {
	r := countCars(t, tenMinutes(), topology.OnClose[pass]())
	r.send(at(0, "a"), at(10*time.Minute, "boundary"), at(11*time.Minute-time.Millisecond, "boundary"), at(10*time.Minute-time.Millisecond, "b"))
	r.wantCounts()
	r.send(at(11*time.Minute, "boundary"))
	r.wantCounts("12:00 2")
	r.check(r.Restart())
	r.send(at(0, "c"))
	r.check(r.End())
	r.wantCounts("late", "12:10 1")
}

// purgeAfter empties a window a minute after its start, in event time.
type purgeAfter struct{ topology.Trigger[pass] }

func (purgeAfter) OnElement(c *topology.TriggerContext, _ pass) topology.TriggerResult {
	if len(c.State()) == 0 {
		c.SetState([]byte{1})
		c.SetTimer(topology.EventTime, c.Start().Add(time.Minute))
	}
	return topology.Continue
}

func (purgeAfter) OnEventTime(*topology.TriggerContext, time.Time) topology.TriggerResult {
	return topology.FireAndPurge
}

func TestTriggers(t *testing.T) {
	for name, c := range map[string]struct {
		trigger topology.Trigger[pass]
		want    []string
	}{
		"each update": {topology.EachUpdate[pass](), []string{"12:00 1 early", "12:00 2 early", "12:00 3 early", "12:00 3"}},
		"count":       {topology.EveryCount[pass](3), []string{"12:00 2 early", "12:00 3"}},
		"period":      {topology.Every[pass](time.Second), []string{"12:00 2 early", "12:00 3"}},
		"purge":       {purgeAfter{topology.OnClose[pass]()}, []string{"12:00 2 early", "12:00 2"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := countCars(t, tenMinutes(), c.trigger)
			r.send(at(0, "a"), at(0, "a"))
			r.check(r.Restart())
			r.send(at(time.Minute, "b"))
			r.check(r.Wait(5 * time.Second))
			r.send(at(2*time.Minute, "a"), at(2*time.Minute, "c"))
			r.check(r.End())
			r.wantCounts(c.want...)
		})
	}
}

func TestDaysFollowDaylightSaving(t *testing.T) {
	york := must(time.LoadLocation("America/New_York"))
	for day, hours := range map[time.Time]int64{time.Date(2026, 3, 8, 0, 0, 0, 0, york): 23, time.Date(2026, 11, 1, 0, 0, 0, 0, york): 25} {
		r := countCars(t, topology.Tumbling(24*time.Hour).Grace(0).In(york), topology.OnClose[pass]())
		for hour := range 26 {
			r.send(at(day.Sub(noon)+time.Duration(hour)*time.Hour, fmt.Sprint(hour)))
		}
		if result := decode[topology.WindowCount](r.Outputs()[0]); !result.Start.Equal(day) || !result.End.Equal(day.AddDate(0, 0, 1)) || result.Value != hours {
			t.Errorf("%s gave %+v, want %d hours", day, result, hours)
		}
	}
}

// The exact estimates pin the hashes: other ones would misread stored filters and sketches.
func TestApproximateCountsKeepTheirErrorAndTheirHashes(t *testing.T) {
	const cars, errorRate = 50_000, 0.01
	var warnings []string
	r := newTrial(t, topology.DriverConfig{Warn: func(text string) { warnings = append(warnings, text) }}, func(s *topology.Stream[pass]) {
		s.KeyBy(area).Window(tenMinutes()).Aggregate("cars",
			topology.DistinctBloom("bloom", car, cars, errorRate), topology.DistinctBloom("overfull", car, cars/10, errorRate), topology.DistinctHLL("hll", car),
		).To("out", topology.JSON[topology.Result[topology.Values]]())
	})
	var records []topology.Record
	for i := range cars * 3 / 2 {
		records = append(records, recordOf(at(0, strconv.Itoa(i%cars))))
	}
	r.check(r.Send(records...))
	r.check(r.End())
	values := decode[topology.Result[topology.Values]](r.Outputs()[0]).Value
	bloom, hll := must(strconv.Atoi(string(values["bloom"]))), must(strconv.Atoi(string(values["hll"])))
	if bloom > cars || bloom < cars*(1-errorRate) || math.Abs(float64(hll-cars)) > 0.025*cars {
		t.Errorf("bloom counted %d and hll %d of %d", bloom, hll, cars)
	}
	if bloom != 49_901 || hll != 49_673 {
		t.Errorf("the hashes have changed: bloom counted %d and hll %d", bloom, hll)
	}
	if !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, "overfull") }) {
		t.Errorf("no warning names the overfull filter: %q", warnings)
	}
}
