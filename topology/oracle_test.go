package topology_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/semel/semel/integration/oracle"
	"github.com/semel/semel/topology"
)

const partitions = 3

// feed sends random passes, on a coarse grid of time so that many fall on boundaries, with restarts.
func feed(r trial, random *rand.Rand, run *oracle.Run) (verdicts []oracle.Verdict) {
	for i := range 300 {
		partition := random.Int32N(partitions)
		p := at(time.Duration(i/2-random.IntN(1+random.IntN(30)))*time.Second, fmt.Sprint("car", random.IntN(6)))
		p.Area, p.Speed = fmt.Sprint("area", partition, random.IntN(2)), random.Int64N(200)-20
		record := recordOf(p)
		record.Partition = partition
		r.check(r.Send(record))
		verdicts = append(verdicts, run.Record(partition, record.Key, record.Value))
		if random.IntN(40) == 0 {
			r.check(r.Restart())
		}
	}
	return verdicts
}

func seconds(random *rand.Rand, below int) time.Duration {
	return time.Duration(random.IntN(below)) * time.Second
}

func TestDedupAgreesWithTheOracle(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		model := oracle.Dedup{Key: []string{"area", "car"}, Within: time.Second + seconds(random, 40), Grace: seconds(random, 20), AnchorLast: seed%2 == 0, Mark: true}
		rule := topology.Within(model.Within).Grace(model.Grace)
		if model.AnchorLast {
			rule = rule.AnchorLast()
		}
		r := newTrial(t, topology.DriverConfig{Partitions: partitions}, func(s *topology.Stream[pass]) {
			s.KeyBy(area, car).Mark("seen", rule, func(p pass, duplicate bool) pass { p.Duplicate = duplicate; return p }).To("out", topology.JSON[pass]())
		})
		want := feed(r, random, oracle.Job{Time: "time", KeyedBy: "area", Dedup: &model}.Start(partitions))
		var got []oracle.Verdict
		for _, output := range r.Outputs() {
			got = append(got, oracle.Verdict{Refused: string(output.Reason), Duplicate: decode[pass](output).Duplicate})
		}
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d, %+v:\n got %v\nwant %v", seed, model, got, want)
		}
	}
}

func TestWindowsAgreeWithTheOracle(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		every := time.Second + seconds(random, 10)
		model := oracle.Window{Key: "area", Distinct: "car", Measure: "speed", Every: every, Size: every * time.Duration(1+random.IntN(3)), Grace: seconds(random, 15)}
		key, distinct := area, car
		if repartitioned := seed%2 == 0; repartitioned {
			key, distinct, model.Key, model.Distinct = car, area, "car", "area"
		}
		r := newTrial(t, topology.DriverConfig{Partitions: partitions}, func(s *topology.Stream[pass]) {
			s.KeyBy(key).Window(topology.Hopping(model.Size, model.Every).Grace(model.Grace)).Aggregate("all",
				topology.Distinct("distinct", distinct), topology.Count[pass]("count"), topology.Sum("sum", speed), topology.Min("min", speed), topology.Max("max", speed),
			).To("out", topology.JSON[topology.Result[topology.Values]]())
		})
		run := oracle.Job{Time: "time", KeyedBy: "area", Window: &model}.Start(partitions)
		late := len(slices.DeleteFunc(feed(r, random, run), func(v oracle.Verdict) bool { return v.Refused == "" }))
		r.check(r.End())
		var got []oracle.Result
		for _, output := range r.Outputs() {
			if output.Reason == topology.Late {
				late--
				continue
			}
			result := decode[topology.Result[topology.Values]](output)
			number := func(name string) int64 { return must(strconv.ParseInt(string(result.Value[name]), 10, 64)) }
			got = append(got, oracle.Result{
				Key: result.Key[0], Start: result.Start.UnixMilli(), End: result.End.UnixMilli(),
				Distinct: number("distinct"), Count: number("count"), Sum: number("sum"), Min: number("min"), Max: number("max"),
			})
		}
		closed, open := run.Results()
		want := slices.Concat(closed, open)
		slices.SortFunc(got, oracle.Compare)
		slices.SortFunc(want, oracle.Compare)
		if late != 0 || !slices.Equal(got, want) {
			t.Fatalf("seed %d, %+v: %d too few late records\n got %v\nwant %v", seed, model, late, got, want)
		}
	}
}
