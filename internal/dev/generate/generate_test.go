package generate

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

var noon = time.Date(2024, 5, 1, 12, 0, 0, 0, time.UTC)

func lines(t *testing.T, cfg Config) ([]byte, Tally) {
	t.Helper()
	var out bytes.Buffer
	tally, err := Run(t.Context(), cfg, NewLines(&out))
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), tally
}

func TestTheTallyIsWhatADeduplicatorFinds(t *testing.T) {
	for _, c := range []struct{ kind, time, first, second string }{
		{Events, "event_time", "user_id", "event_type"},
		{Events, "event_time", "event_id", "event_type"},
		{Passes, "time", "areaId", "car"},
	} {
		out, tally := lines(t, Config{Kind: c.kind, Rate: 100, Count: 10_000, Duplicates: 0.2, Bad: 0.05, Seed: 7, Start: noon})
		var found Tally
		seen := map[[2]string]bool{}
		for line := range bytes.Lines(out) {
			var fields map[string]json.RawMessage
			if err := json.Unmarshal(line, &fields); err != nil {
				t.Fatal(err)
			}
			found.Records++
			switch key := [2]string{string(fields[c.first]), string(fields[c.second])}; {
			case key[1] == "" || len(fields[c.time]) != len("1714564800000"):
				found.Bad++
			case seen[key]:
				found.Duplicates++
			default:
				seen[key] = true
			}
		}
		if found != tally || math.Abs(float64(tally.Duplicates)-2000) > 150 || math.Abs(float64(tally.Bad)-500) > 80 {
			t.Errorf("%v: found %+v, tally %+v", c, found, tally)
		}
	}
}

func TestASeedAndAStartFixTheBytes(t *testing.T) {
	cfg := Config{Kind: Events, Rate: 10, Count: 100, Duplicates: 0.5, Seed: 1, Start: noon}
	first, _ := lines(t, cfg)
	second, _ := lines(t, cfg)
	cfg.Seed++
	other, _ := lines(t, cfg)
	if !bytes.Equal(first, second) || bytes.Equal(first, other) {
		t.Error("the output is not a function of the seed")
	}
}

func TestTheRateHoldsUntilTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		var out bytes.Buffer
		tally, err := Run(ctx, Config{Kind: Passes, Rate: 500, Count: Endless}, NewLines(&out))
		if written := bytes.Count(out.Bytes(), []byte("\n")); err != nil || tally.Records < 4990 || tally.Records > 5001 || int64(written) != tally.Records {
			t.Errorf("%+v, %d written, %v", tally, written, err)
		}
	})
}
