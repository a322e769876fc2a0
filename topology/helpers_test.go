package topology_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/semel/semel/topology"
)

var (
	noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

	area  = topology.Text("area", func(p pass) string { return p.Area })
	car   = topology.Text("car", func(p pass) string { return p.Car })
	speed = topology.Int("speed", func(p pass) int64 { return p.Speed })
)

type pass struct {
	Area      string `json:"area"`
	Car       string `json:"car"`
	Speed     int64  `json:"speed"`
	Time      int64  `json:"time"`
	Duplicate bool   `json:"duplicate"`
}

func at(after time.Duration, car string) pass {
	return pass{Area: "north", Car: car, Time: noon.Add(after).UnixMilli()}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// trial drives a topology whose source is passes, keyed by area.
type trial struct {
	*topology.Driver
	t *testing.T
}

func newTrial(t *testing.T, config topology.DriverConfig, build func(*topology.Stream[pass])) trial {
	b := topology.New("trial")
	build(topology.From(b, "passes", topology.JSON[pass]()).EventTime(func(p pass) time.Time { return time.UnixMilli(p.Time) }).KeyedBy(area))
	config.Now = noon.AddDate(1, 0, 0)
	return trial{must(must(b.Build()).NewDriver(config)), t}
}

func recordOf(p pass) topology.Record {
	return topology.Record{Key: []byte(p.Area), Value: must(json.Marshal(p))}
}

func (r trial) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r trial) send(passes ...pass) {
	r.t.Helper()
	for _, p := range passes {
		r.check(r.Send(recordOf(p)))
	}
}

// wantCounts checks the outputs since the last call, each as "12:00 3", "12:00 3 early" or a reason.
func (r trial) wantCounts(want ...string) {
	r.t.Helper()
	var got []string
	for _, output := range r.Outputs() {
		if output.Reason != "" {
			got = append(got, string(output.Reason))
			continue
		}
		result := decode[topology.WindowCount](output)
		got = append(got, fmt.Sprint(result.Start.UTC().Format("15:04 "), result.Value, map[bool]string{false: " early"}[result.Final]))
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

func decode[T any](output topology.Output) (value T) {
	err := json.Unmarshal(output.Value, &value)
	return must(value, err)
}
