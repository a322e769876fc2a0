package codec

import (
	"strings"
	"sync"
	"time"
)

// parseISO reads the times that databases and languages print, such as "2024-05-01 12:50:00.123+08" and
// "2024-05-01T12:50+02:00[Europe/Berlin]". One with no offset is in its own zone, or else the given one, if any.
func parseISO(text string, zone *time.Location) (earlier, later int64, ok bool) {
	const dateSize = len(time.DateOnly)
	text, named, hasName := strings.Cut(strings.TrimSuffix(text, " UTC")+utcMark(text), "[")
	if len(text) <= dateSize || !strings.ContainsRune("Tt ", rune(text[dateSize])) || hasName && !strings.HasSuffix(named, "]") {
		return 0, 0, false
	}
	clock, offset := text[dateSize+1:], ""
	if at := strings.IndexAny(clock, "Zz+-"); at >= 0 {
		clock, offset = strings.TrimSuffix(clock[:at], " "), strings.ToUpper(clock[at:])
	}
	layout := "2006-01-02T15:04:05"
	if len(clock) == len("15:04") {
		layout = "2006-01-02T15:04"
	}
	switch {
	case offset != "":
		layout, zone = layout+offsetLayouts[len(offset)], time.UTC
	case hasName:
		zone = namedZone(strings.TrimSuffix(named, "]"))
	}
	if zone == nil {
		return 0, 0, false
	}
	t, err := time.ParseInLocation(layout, text[:dateSize]+"T"+clock+offset, zone)
	if err != nil || offset != "" {
		return t.UnixMilli(), t.UnixMilli(), err == nil
	}
	earlier, later = occurrences(t)
	return earlier, later, true
}

// offsetLayouts is by the offset's length.
var offsetLayouts = map[int]string{len("Z"): "Z07", len("+08"): "Z07", len("+0800"): "Z0700", len("+08:00"): "Z07:00", len("+08:00:00"): "Z07:00:00"}

// utcMark is the offset of a time that ends in " UTC" and has no other.
func utcMark(text string) string {
	if strings.HasSuffix(text, " UTC") && !strings.Contains(text, "+") {
		return "Z"
	}
	return ""
}

var (
	zonesMu sync.Mutex
	zones   = map[string]*time.Location{}
)

// namedZone returns nil if there is no such zone.
func namedZone(name string) *time.Location {
	const mostKept = 1024
	zonesMu.Lock()
	defer zonesMu.Unlock()
	zone := zones[name]
	if zone == nil && name != "" {
		if zone, _ = LoadZone(name); zone != nil && len(zones) < mostKept {
			zones[name] = zone
		}
	}
	return zone
}

// occurrences returns the instants at which a zone's clocks show what they do at t.
func occurrences(t time.Time) (earlier, later int64) {
	earlier, later = t.UnixMilli(), t.UnixMilli()
	start, end := t.ZoneBounds()
	if back := clocksGoBack(start); back > 0 && t.Sub(start) < back {
		earlier -= back.Milliseconds()
	}
	if back := clocksGoBack(end); back > 0 && end.Sub(t) <= back {
		later += back.Milliseconds()
	}
	return earlier, later
}

func clocksGoBack(at time.Time) time.Duration {
	if at.IsZero() {
		return 0
	}
	_, before := at.Add(-time.Second).Zone()
	_, after := at.Zone()
	return time.Duration(before-after) * time.Second
}
