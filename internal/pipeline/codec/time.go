package codec

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // Zones must not depend on what the machine has installed.

	"github.com/semel/semel/internal/engine/flow"
)

const (
	// A count of milliseconds below this lies before March 1973, and is more likely seconds.
	minUnixMillis = 100_000_000_000
	// maxMillis leaves room to add any duration without overflow.
	maxMillis = 1e17
)

var (
	timeUnits   = map[string]time.Duration{"unix": time.Second, "unix_ms": time.Millisecond, "unix_us": time.Microsecond, "unix_ns": time.Nanosecond}
	timeLayouts = map[string]string{"rfc3339": time.RFC3339, "datetime": time.DateTime}

	// TimeFormats lists the formats that have a name.
	TimeFormats = []string{"unix_ms", "unix", "unix_us", "unix_ns", "rfc3339", "datetime"}
)

// LoadZone returns an IANA zone, or a fixed offset such as +08:00.
func LoadZone(name string) (*time.Location, error) {
	if t, err := time.ParseInLocation("-07:00", name, time.UTC); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(name, offset), nil
	}
	if name == "Local" || name == "localtime" {
		return nil, errors.New("the machine's zone is never used")
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, errors.New("there is no such zone")
	}
	return zone, nil
}

// TimeFormat reads and writes times, as Unix milliseconds.
type TimeFormat struct {
	name string
	// Either unit or layout is set.
	unit   time.Duration
	layout string
	zone   *time.Location
	// OrRFC3339 also reads RFC 3339 text, which is how a schema's timestamps are decoded.
	OrRFC3339 bool
}

// NewTimeFormat takes one of TimeFormats, or a Go layout. A nil zone is UTC.
func NewTimeFormat(name string, zone *time.Location) (TimeFormat, error) {
	f := TimeFormat{name: name, unit: timeUnits[name], zone: cmp.Or(zone, time.UTC)}
	if f.unit != 0 {
		return f, nil
	}
	f.layout = cmp.Or(timeLayouts[name], name)
	probe := time.Date(2031, time.November, 27, 0, 0, 0, 0, time.UTC)
	if back, err := time.ParseInLocation(f.layout, probe.Format(f.layout), time.UTC); err != nil || !back.Equal(probe) {
		return f, errors.New("it is neither a named format nor a Go layout with a year, month and day")
	}
	if strings.Contains(f.layout, "MST") && f.NeedsZone() {
		return f, errors.New("zone abbreviations are ambiguous")
	}
	return f, nil
}

// NeedsZone reports whether times in this format say nothing of their offset.
func (f TimeFormat) NeedsZone() bool {
	return f.unit == 0 && !strings.Contains(f.layout, "Z07") && !strings.Contains(f.layout, "-07")
}

// Time reads a field as a time.
func (r *Record) Time(field Field, f *TimeFormat) (int64, error) {
	raw := r.Raw(field)
	if flaw := notScalar(raw); flaw != "" {
		return 0, flow.Refusef(flow.BadTime, "%s is %s", field, flaw)
	}
	text := unquote(raw)
	millis, ok := f.Parse(text)
	if ok && f.unit == time.Millisecond && millis < minUnixMillis {
		return 0, flow.Refusef(flow.BadTime, "%s is %s, which looks like seconds; if it is, set source.time.format to unix", field, excerpt(raw, 40))
	}
	if !ok && f.OrRFC3339 {
		millis, ok = parseLayout(text, time.RFC3339, time.UTC)
	}
	if !ok {
		return 0, flow.Refusef(flow.BadTime, "%s is %s, which is not a time in the format %s", field, excerpt(raw, 40), f.name)
	}
	return millis, nil
}

// Parse reads a time in milliseconds from a value's text.
func (f *TimeFormat) Parse(text []byte) (int64, bool) {
	if f.unit == 0 {
		return parseLayout(text, f.layout, f.zone)
	}
	n, ok := ParseNumber(text)
	switch {
	case !ok || math.Abs(n.Float)*float64(f.unit) > maxMillis*float64(time.Millisecond):
		return 0, false
	case !n.Whole:
		// Rounding to microseconds first undoes the error of the binary fraction.
		return int64(math.Floor(math.Round(n.Float*float64(f.unit)/1e3) / 1e3)), true
	case f.unit == time.Millisecond:
		return n.Int, true
	case f.unit == time.Second:
		return n.Int * 1000, true
	case f.unit == time.Microsecond:
		return time.UnixMicro(n.Int).UnixMilli(), true
	}
	return time.Unix(0, n.Int).UnixMilli(), true
}

func parseLayout(text []byte, layout string, zone *time.Location) (int64, bool) {
	t, err := time.ParseInLocation(layout, string(text), zone)
	return t.UnixMilli(), err == nil
}

// Append adds a time to dst as JSON: a number for the unix formats, and otherwise a string.
func (f *TimeFormat) Append(dst []byte, millis int64) []byte {
	t := time.UnixMilli(millis).In(f.zone)
	switch {
	case f.unit == time.Second && millis%1000 != 0:
		return strconv.AppendFloat(dst, float64(millis)/1000, 'f', 3, 64)
	case f.unit == time.Second:
		return strconv.AppendInt(dst, t.Unix(), 10)
	case f.unit != 0:
		return strconv.AppendInt(dst, millis*int64(time.Millisecond/f.unit), 10)
	}
	layout := f.layout
	// Without the fraction, two windows within one second would have the same bounds.
	switch f.name {
	case "rfc3339":
		layout = time.RFC3339Nano
	case "datetime":
		layout = time.DateTime + ".999"
	}
	// The room after dst holds the text until it is quoted.
	text := t.AppendFormat(dst, layout)
	return AppendString(text[:len(dst)], text[len(dst):])
}
