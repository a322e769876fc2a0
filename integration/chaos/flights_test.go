//go:build integration

package chaos

import (
	"bufio"
	"compress/gzip"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

// flights returns the departures, keyed by aircraft.
func flights(t *testing.T) (records []*kgo.Record) {
	file, err := os.Open(filepath.Join(harness.Root(t), "examples/data/flights-2013-01.jsonl.gz"))
	harness.Check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	harness.Check(t, err)
	lines := bufio.NewScanner(unzipped)
	for lines.Scan() {
		fields, _ := oracle.Parse(lines.Bytes())
		records = append(records, harness.Record(fields["tailnum"], lines.Text()))
	}
	harness.Check(t, lines.Err())
	return records
}

// flyAndCrash runs a job on HBase, and kills it as each quarter of the records arrives.
func flyAndCrash(t *testing.T, job oracle.Job, partitions int32, records []*kgo.Record) *pipeline {
	job.Time, job.RFC3339 = "scheduled", true
	broker, topic := harness.Kafka(t), harness.Name(t)
	broker.CreateTopic(topic, partitions)
	p := newPipeline(t, broker, topic, job, setup{hbase: harness.HBase(t)})
	i := p.start("a")
	for quarter := range slices.Chunk(records, len(records)/4+1) {
		broker.Produce(topic, quarter[:len(quarter)/2]...)
		p.awaitProcessed()
		broker.Produce(topic, quarter[len(quarter)/2:]...)
		i.restart()
	}
	p.finish()
	return p
}

func (p *pipeline) wantReasons(want map[string]int) {
	p.t.Helper()
	if got := p.reasons(); !maps.Equal(got, want) {
		p.t.Errorf("got the dead letters %v, want %v", got, want)
	}
}

func TestFlightsDedup(t *testing.T) {
	t.Parallel()
	for anchor, want := range map[string]int{"first": 20_780, "last": 20_006} {
		t.Run(anchor, func(t *testing.T) {
			t.Parallel()
			dedup := &oracle.Dedup{Key: []string{"tailnum"}, Within: 12 * time.Hour, Grace: 24 * time.Hour, AnchorLast: anchor == "last"}
			p := flyAndCrash(t, oracle.Job{KeyedBy: "tailnum", Dedup: dedup}, partitions, flights(t))
			if got := len(p.broker.Read(p.output())); got != want {
				t.Errorf("got %d records, want %d", got, want)
			}
			p.wantReasons(map[string]int{"missing_key": 155})
		})
	}
}

func TestFlightsWindows(t *testing.T) {
	t.Parallel()
	for grace, want := range map[time.Duration]struct {
		results, sum int64
		reasons      map[string]int
	}{
		24 * time.Hour: {372, 26_033, map[string]int{"missing_key": 155}},
		time.Hour:      {193, 11_482, map[string]int{"missing_key": 155, "late": 15_107}},
	} {
		t.Run(grace.String(), func(t *testing.T) {
			t.Parallel()
			closer := harness.Record("N1", `{"scheduled":"2013-03-01T00:00:00Z","tailnum":"N1","origin":"JFK"}`)
			window := &oracle.Window{Key: "origin", Size: 6 * time.Hour, Grace: grace, Distinct: "tailnum"}
			p := flyAndCrash(t, oracle.Job{Window: window}, 1, append(flights(t), closer))
			var results, sum int64
			for _, r := range p.results() {
				results, sum = results+1, sum+r.Distinct
			}
			if results != want.results || sum != want.sum {
				t.Errorf("got %d results that sum to %d, want %d and %d", results, sum, want.results, want.sum)
			}
			p.wantReasons(want.reasons)
		})
	}
}
