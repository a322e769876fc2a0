package codec

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/semel/semel/internal/engine/flow"
)

func timeFormat(t *testing.T, name, zoneName string) *TimeFormat {
	t.Helper()
	zone, err := LoadZone(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	format, err := NewTimeFormat(name, zone)
	if err != nil {
		t.Fatal(err)
	}
	return &format
}

func TestReadsTimes(t *testing.T) {
	const noon = 1714564800000 // 2024-05-01T12:00:00Z
	for _, c := range []struct {
		format, zone, raw string
		want              int64
	}{
		{"unix_ms", "UTC", `1714564800000`, noon},
		{"unix_ms", "UTC", `"1714564800000"`, noon},
		{"unix_ms", "UTC", `1.7145648E12`, noon},
		{"unix_ms", "UTC", `100000000000`, 1e11},
		{"unix", "UTC", `1714564800`, noon},
		{"unix", "UTC", `1714564800.123`, noon + 123},
		{"unix", "UTC", `0`, 0},
		{"unix_us", "UTC", `1714564800000999`, noon},
		{"unix_us", "UTC", `-1`, -1},
		{"unix_ns", "UTC", `1714564800001999999`, noon + 1},
		{"rfc3339", "UTC", `"2024-05-01T20:00:00.25+08:00"`, noon + 250},
		{"rfc3339", "Asia/Tokyo", `"2024-05-01T12:00:00Z"`, noon},
		{"datetime", "Asia/Shanghai", `"2024-05-01 20:00:00"`, noon},
		{"datetime", "-04:00", `"2024-05-01 08:00:00.5"`, noon + 500},
		{"02/01/2006 15:04", "Europe/Paris", `"01\/05\/2024 14:00"`, noon},
		{"iso8601", "UTC", `"2024-05-01T20:00:00.123+0800"`, noon + 123},
		{"iso8601", "UTC", `"2024-05-01 12:00:00.123456+00"`, noon + 123},
		{"iso8601", "UTC", `"2024-05-01T12:00Z"`, noon},
		{"iso8601", "UTC", `"2024-05-01t12:00:00,1234567891z"`, noon + 123},
		{"iso8601", "UTC", `"2024-05-01 08:00:00 -04:00"`, noon},
		{"iso8601", "UTC", `"2024-05-01T14:00+02:00[Europe/Berlin]"`, noon},
		{"iso8601", "UTC", `"2024-05-01T14:00[Europe/Berlin]"`, noon},
		{"iso8601", "Asia/Tokyo", `"2024-05-01 21:00"`, noon},
		{"iso8601", "Asia/Tokyo", `"2024-05-01 12:00:00 UTC"`, noon},
		{"iso8601", "Asia/Tokyo", `"2024-05-01 12:00:00 +0000 UTC"`, noon},
		{"20060102150405", "UTC", `20240501120000`, noon},
	} {
		r, f := scanField(t, "t", `{"t":`+c.raw+`}`)
		if got, _, err := r.Time(f, timeFormat(t, c.format, c.zone)); err != nil || got != c.want {
			t.Errorf("%s as %s: got %d, %v, want %d", c.raw, c.format, got, err, c.want)
		}
	}
}

func TestRefusesBadTimes(t *testing.T) {
	for _, c := range []struct{ format, raw, detail string }{
		{"unix_ms", `1714564800`, "looks like seconds"},
		{"unix_ms", `99999999999`, "looks like seconds"},
		{"unix_us", `1714567800000`, "looks like milliseconds"},
		{"unix_ns", `1714567800000000`, "looks like microseconds"},
		{"unix_ns", `"1714567800"`, "looks like seconds"},
		{"unix", `1714567800000`, "format to unix_ms"},
		{"unix_ms", `1714567800000000000`, "looks like nanoseconds"},
		{"rfc3339", `"2024-05-01T12:50Z"`, "format to iso8601"},
		{"datetime", `"2024-05-01 12:50:00.123456+00"`, "format to iso8601"},
		{"iso8601", `"2024-05-01"`, "not a time"},
		{"iso8601", `"2024-05-01T12:50+8"`, "not a time"},
		{"iso8601", `"2024-05-01T12:50[Mars/Olympus]"`, "not a time"},
		{"unix_ms", `null`, "is null"},
		{"unix_ms", `""`, "not a time"},
		{"unix_ms", `true`, "not a time"},
		{"unix_ms", `"NaN"`, "not a time"},
		{"unix_ms", `1e999`, "not a time"},
		{"unix_ms", `"2024-05-01T12:00:00Z"`, "not a time"},
		{"unix", `9223372036854775807`, "looks like nanoseconds"},
		{"rfc3339", `"2024-05-01T12:00:00"`, "not a time"},
		{"rfc3339", `"2024-02-30T12:00:00Z"`, "not a time"},
	} {
		r, f := scanField(t, "t", `{"t":`+c.raw+`}`)
		if _, _, err := r.Time(f, timeFormat(t, c.format, "UTC")); reason(err) != flow.BadTime || !strings.Contains(err.Error(), c.detail) {
			t.Errorf("%s as %s: got %v", c.raw, c.format, err)
		}
	}
}

func TestWrittenTimesReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range TimeFormats {
		format := timeFormat(t, name, "Asia/Kolkata")
		for range 200 {
			want := 1e12 + random.Int64N(1e12)
			r, f := scanField(t, "t", string(format.Append([]byte(`{"t":`), want))+"}")
			if got, _, err := r.Time(f, format); err != nil || got != want {
				t.Fatalf("%s: %d became %s, then %d, %v", name, want, r.JSON, got, err)
			}
		}
	}
}

func TestRefusesFormatsAndZones(t *testing.T) {
	for _, name := range []string{"unix_millis", "yyyy-MM-dd", "%Y-%m-%d", "15:04:05", "2006-01-02 MST", "iso"} {
		if _, err := NewTimeFormat(name, nil); err == nil {
			t.Errorf("format %q was accepted", name)
		}
	}
	for _, name := range []string{"Local", "localtime", "Mars/Olympus"} {
		if _, err := LoadZone(name); err == nil {
			t.Errorf("zone %q was accepted", name)
		}
	}
}
