package topology_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/topology"
)

func TestStatelessSteps(t *testing.T) {
	r := newTrial(t, topology.DriverConfig{}, func(s *topology.Stream[pass]) {
		plates := topology.Map(s.Filter(func(p pass) bool { return p.Car != "skip" }), func(p pass) string { return p.Car })
		branches := topology.FlatMap(plates, strings.Fields).Branch(func(s string) bool { return s < "m" }, func(s string) bool { return s < "x" })
		branches[0].To("first", topology.JSON[string]())
		branches[1].To("second", topology.JSON[string]())
	})
	r.send(at(0, "a n z"), at(0, "skip"), at(0, "b"))
	var got []string
	for _, output := range r.Outputs() {
		got = append(got, fmt.Sprint(output.Topic, " ", string(output.Key), " ", decode[string](output)))
	}
	slices.Sort(got)
	if want := []string{"first north a", "first north b", "second north n"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARefusedRecordLeavesNoTrace(t *testing.T) {
	r := countCars(t, tenMinutes(), topology.OnClose[pass]())
	wrongKey := recordOf(at(time.Hour, "b"))
	wrongKey.Key = []byte("south")
	r.send(at(0, "a"), at(time.Hour, ""), at(2*365*24*time.Hour, "b"))
	r.check(r.Send(wrongKey, topology.Record{Value: []byte("{")}))
	r.send(at(0, "c"))
	r.check(r.End())
	r.wantCounts("missing_key", "future", "key_mismatch", "malformed", "12:00 2")
}

func TestBuildReportsEveryMistake(t *testing.T) {
	b := topology.New("mistakes")
	passes := topology.From(b, "passes", topology.JSON[pass]())
	passes.KeyBy(car).Dedup("twice", topology.Within(-time.Second)).To("passes", topology.JSON[pass]())
	passes.KeyBy(area).Window(topology.Hopping(time.Minute, time.Hour)).Count("twice")
	_, err := b.Build()
	for _, word := range []string{"within is -1s", "another step has that name", "both read and written", "hop is longer", "leads nowhere"} {
		if err == nil || !strings.Contains(strings.ToLower(err.Error()), word) {
			t.Errorf("%q is not in: %v", word, err)
		}
	}
}
