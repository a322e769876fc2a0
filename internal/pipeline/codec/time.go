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
	// From March 1973 to the year 5138, a count of seconds lies between these, and so a count of any
	// unit looks like that unit alone.
	minSeconds, maxSeconds = 1e8, 1e11
	// maxMillis leaves room to add any duration without overflow.
	maxMillis = 1e17
	// lastMillis is the end of the year 9999.
	lastMillis = 253402300799999

	iso8601 = "iso8601"
)

var (
	timeUnits   = map[string]time.Duration{"unix": time.Second, "unix_ms": time.Millisecond, "unix_us": time.Microsecond, "unix_ns": time.Nanosecond}
	unitNames   = map[string]string{"unix": "seconds", "unix_ms": "milliseconds", "unix_us": "microseconds", "unix_ns": "nanoseconds"}
	timeLayouts = map[string]string{"rfc3339": time.RFC3339, iso8601: time.RFC3339, "datetime": time.DateTime}

	// TimeFormats lists the formats that have a name.
	TimeFormats = []string{"unix_ms", "unix", "unix_us", "unix_ns", "rfc3339", iso8601, "datetime"}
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
	// hasZone says that the zone was given, and local that the layout has no offset.
	hasZone, local bool
	// OrRFC3339 also reads RFC 3339 text, which is how a schema's timestamps are decoded.
	OrRFC3339 bool
}

// NewTimeFormat takes one of TimeFormats, or a Go layout. A nil zone is UTC.
func NewTimeFormat(name string, zone *time.Location) (TimeFormat, error) {
	f := TimeFormat{name: name, unit: timeUnits[name], zone: cmp.Or(zone, time.UTC), hasZone: zone != nil}
	if f.unit != 0 {
		return f, nil
	}
	f.layout = cmp.Or(timeLayouts[name], name)
	f.local = !strings.Contains(f.layout, "Z07") && !strings.Contains(f.layout, "-07")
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
func (f TimeFormat) NeedsZone() bool { return f.local }

// Time reads a field as a time. The two differ for a local time that occurs twice.
func (r *Record) Time(field Field, f *TimeFormat) (earlier, later int64, err error) {
	raw := r.Raw(field)
	if len(raw) == 0 {
		return 0, 0, flow.Refusef(flow.BadTime, "%s is missing%s", field, r.spellingHint(field))
	}
	return f.read(field.name, raw)
}

func (f *TimeFormat) read(name string, raw []byte) (earlier, later int64, err error) {
	if millis, ok := plainDigits(raw); ok && f.unit == time.Millisecond && f.isPlausible(millis) {
		return millis, millis, nil
	}
	if flaw := notScalar(raw); flaw != "" {
		return 0, 0, flow.Refusef(flow.BadTime, "%s is %s", name, flaw)
	}
	text := unquote(raw)
	earlier, later, ok := f.parse(text)
	if ok && (f.unit == 0 || f.isPlausible(earlier)) {
		return earlier, later, nil
	}
	if other := likelyUnit(text); other != "" && other != f.name && (f.unit != 0 || !ok) {
		return 0, 0, flow.Refusef(flow.BadTime, "%s is %s, which looks like %s; if it is, set source.time.format to %s", name, excerpt(raw, 40), unitNames[other], other)
	}
	if ok && (f.unit != time.Millisecond || earlier >= minSeconds*1000) {
		return earlier, later, nil
	}
	if t, err := time.Parse(time.RFC3339, string(text)); err == nil && f.OrRFC3339 {
		return t.UnixMilli(), t.UnixMilli(), nil
	}
	cause := "is not a time in the format " + f.name
	switch _, _, isISO := parseISO(string(text), time.UTC); {
	case ok:
		cause = "looks like seconds; if it is, set source.time.format to unix"
	case isISO && f.name == iso8601:
		cause = "has no offset; set source.time.zone"
	case isISO:
		cause += "; set source.time.format to iso8601, which reads it"
	}
	return 0, 0, flow.Refusef(flow.BadTime, "%s is %s, which %s", name, excerpt(raw, 60), cause)
}

func (f *TimeFormat) isPlausible(millis int64) bool {
	return millis >= minSeconds*1000 && (millis < maxSeconds*1000 || f.unit == time.Millisecond && millis <= lastMillis)
}

// likelyUnit names the format in which a count is a time of our age, if there is one.
func likelyUnit(text []byte) string {
	n, ok := parseCount(text)
	for name, unit := range timeUnits {
		if seconds := n.Float * unit.Seconds(); ok && minSeconds <= seconds && seconds < maxSeconds {
			return name
		}
	}
	return ""
}

// Parse reads a time in milliseconds from a value's text. Of a local time that occurs twice, it gives the earlier.
func (f *TimeFormat) Parse(text []byte) (int64, bool) {
	earlier, _, ok := f.parse(text)
	return earlier, ok
}

func (f *TimeFormat) parse(text []byte) (earlier, later int64, ok bool) {
	switch {
	case f.unit != 0:
		earlier, ok = f.parseCount(text)
		return earlier, earlier, ok
	case f.name == iso8601 && f.hasZone:
		return parseISO(string(text), f.zone)
	case f.name == iso8601:
		return parseISO(string(text), nil)
	}
	t, err := time.ParseInLocation(f.layout, string(text), f.zone)
	if err != nil || !f.local {
		return t.UnixMilli(), t.UnixMilli(), err == nil
	}
	earlier, later = occurrences(t)
	return earlier, later, true
}

func (f *TimeFormat) parseCount(text []byte) (int64, bool) {
	n, ok := parseCount(text)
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
	case "rfc3339", iso8601:
		layout = time.RFC3339Nano
	case "datetime":
		layout = time.DateTime + ".999"
	}
	// The room after dst holds the text until it is quoted.
	text := t.AppendFormat(dst, layout)
	return AppendString(text[:len(dst)], text[len(dst):])
}
