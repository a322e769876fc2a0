package pipeline

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/topology"
)

func TestTheHourThatRepeats(t *testing.T) {
	const file = "name: p\nsource: {topic: in, time: {field: t, format: %s, zone: Europe/Berlin}}\nsink: {kafka: {topic: out, timestamp: event}}\n" +
		"steps: [{dedup: {name: d, key: {expr: kafka_offset()}, within: 0s, grace: 0s}}, {select: {x: 0}}]"
	var records []topology.Record
	var want []string
	for i, c := range [][2]string{{"01:55", "-5m"}, {"02:05", "5m"}, {"02:55", "55m"}, {"02:05", "65m"}, {"03:05", "125m"}} {
		records = append(records, topology.Record{Value: fmt.Appendf(nil, `{"t":"2024-10-27 %s:00"}`, c[0]), Offset: int64(i)})
		want = append(want, fmt.Sprint(`out {"x":0} at `, time.Date(2024, 10, 27, 0, 0, 0, 0, time.UTC).Add(must(time.ParseDuration(c[1]))).UnixMilli()))
	}
	for _, format := range []string{"datetime", "iso8601"} {
		equal(t, format, transcript(t, fmt.Sprintf(file, format), records...), want)
		equal(t, "with no stream time yet", transcript(t, fmt.Sprintf(file, format), records[3]), want[1:2])
	}
}

func TestCalendarWindows(t *testing.T) {
	for _, c := range []struct{ shape, at, want string }{
		{"size: 1w", "2024-05-05T23:59:59Z", "2024-04-29T00:00:00Z 2024-05-06T00:00:00Z"},
		{"size: 7d", "2024-05-05T23:59:59Z", "2024-05-02T00:00:00Z 2024-05-09T00:00:00Z"},
		{"size: 1w, bounds: {offset: -1d, zone: America/New_York}", "2024-03-12T00:00:00Z", "2024-03-10T00:00:00-05:00 2024-03-17T00:00:00-04:00"},
		{"size: 1mo, bounds: {zone: Asia/Tokyo}", "2024-01-31T15:00:00Z", "2024-02-01T00:00:00+09:00 2024-03-01T00:00:00+09:00"},
		{"size: 3mo", "1969-11-15T00:00:00Z", "1969-10-01T00:00:00Z 1970-01-01T00:00:00Z"},
		{"size: 2mo, every: 1mo", "2024-01-01T00:00:00Z", "2023-12-01T00:00:00Z 2024-02-01T00:00:00Z 2024-01-01T00:00:00Z 2024-03-01T00:00:00Z"},
		{"size: 1mo, bounds: {offset: 14d}", "2024-03-14T00:00:00Z", "2024-02-15T00:00:00Z 2024-03-15T00:00:00Z"},
		{"size: 1d, bounds: {offset: 6h, zone: Europe/Berlin}", "2024-10-27T04:30:00Z", "2024-10-26T06:00:00+02:00 2024-10-27T06:00:00+01:00"},
		{"size: 1h, bounds: {zone: Asia/Kolkata}", "2024-05-01T12:10:00Z", "2024-05-01T17:30:00+05:30 2024-05-01T18:30:00+05:30"},
		{"size: 1h, bounds: {zone: Asia/Kolkata, align: local}", "2024-05-01T12:10:00Z", "2024-05-01T17:00:00+05:30 2024-05-01T18:00:00+05:30"},
		{"size: 1h, bounds: {zone: Europe/Berlin, align: local}", "2024-10-27T01:10:00Z", "2024-10-27T02:00:00+01:00 2024-10-27T03:00:00+01:00"},
		{"size: 6h, bounds: {zone: Europe/Berlin, align: local}", "2024-10-27T04:30:00Z", "2024-10-27T00:00:00+02:00 2024-10-27T06:00:00+01:00"},
		{"size: 2h, bounds: {zone: Europe/Berlin, align: local}", "2024-03-31T01:30:00Z", "2024-03-31T03:00:00+02:00 2024-03-31T04:00:00+02:00"},
	} {
		file := "name: p\nsource: {topic: in, time: {field: t, format: rfc3339}}\nsink: {kafka: {topic: out}}\nstate: {retention: 100d}\n" +
			"steps: [{window: {name: w, key: k, grace: 0s, aggregate: {n: {count: true}}, " + c.shape + "}}, {select: {w: window_start + ' ' + window_end}}]"
		got := strings.Join(transcript(t, file, values(`{"k":1,"t":"`+c.at+`"}`)...), " ")
		equal(t, c.shape, strings.NewReplacer(`out 1 {"w":"`, "", `"}`, "").Replace(got), c.want)
	}
}

func TestDedupPerWeekAndMonth(t *testing.T) {
	var days []string
	for _, day := range []string{"02-24", "02-25", "02-26", "02-29", "03-01", "03-03", "03-04"} {
		days = append(days, `{"k":1,"t":"2024-`+day+` 00:00:00"}`)
	}
	for per, want := range map[string][]string{"1w": {days[0], days[2], days[6]}, "1mo": {days[0], days[4]}} {
		p := mustParse(t, "name: p\nsource: {topic: in, time: {field: t, format: datetime, zone: Asia/Tokyo}}\nsink: {kafka: {topic: out}}\nstate: {retention: 40d}\n"+
			"steps: [{dedup: {name: d, key: k, zone: Asia/Tokyo, per: "+per+"}}]")
		equal(t, per, drive(t, p, days...), want)
	}
}
