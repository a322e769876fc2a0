package topology_test

import (
	"testing"
	"time"

	"github.com/semel/semel/topology"
)

// Users' markers hold these texts. If one changes, their pipelines refuse to start.
func TestFingerprintsAreFrozen(t *testing.T) {
	berlin, plate := must(time.LoadLocation("Europe/Berlin")), car
	plate.Trim, plate.Lower = true, true
	b := topology.New("frozen")
	s := topology.From(b, "passes", topology.JSON[pass]()).KeyedBy(area)
	s.KeyBy(area, plate).Dedup("within", topology.Within(time.Hour)).To("out", topology.JSON[pass]())
	topology.KeyBy(s, func(p pass) string { return p.Car }).Dedup("per", topology.Per(48*time.Hour).In(berlin)).To("out", topology.JSON[pass]())
	s.KeyBy(car).Window(topology.Tumbling(24*time.Hour).In(berlin).Grace(0)).Count("days").To("out", topology.JSON[topology.WindowCount]())
	s.KeyBy(area).Window(topology.Hopping(90*time.Minute, 90*time.Second).Grace(1500*time.Millisecond)).Aggregate("hops",
		topology.Distinct("a", plate), topology.DistinctHLL("b", car), topology.Count[pass]("c"), topology.Sum("d", speed), topology.Min("e", speed), topology.Max("f", speed),
	).To("out", topology.JSON[topology.Result[topology.Values]]())
	want := map[string]string{
		"within": "dedup key(area, lower(trim(car))) partitioned by source(area)",
		"per":    "dedup key(?) partitioned by semel(?) per 2d in Europe/Berlin",
		"days":   "window key(car) partitioned by semel(car) size 1d in Europe/Berlin grace 0s, count = count",
		"hops": "window key(area) partitioned by source(area) size 90m every 90s grace 1500ms, " +
			"a = distinct lower(trim(car)) exact, b = distinct car hll, c = count, d = sum speed, e = min speed, f = max speed",
	}
	for _, step := range must(b.Build()).Plan().Steps {
		if step.Fingerprint != want[step.Name] {
			t.Errorf("step %s has\n%s, want\n%s", step.Name, step.Fingerprint, want[step.Name])
		}
	}
}
