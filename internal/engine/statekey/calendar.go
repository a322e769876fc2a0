package statekey

import "time"

const (
	hour = int64(time.Hour / time.Millisecond)
	day  = 24 * hour
)

// Span is the time from Start up to, and without, End.
type Span struct {
	Start, End int64
}

// Contains reports whether t is in the span.
func (s Span) Contains(t int64) bool { return s.Start <= t && t < s.End }

// LongestMonth stands for a month where a length is needed.
const LongestMonth = 31 * day

// Monday is the Offset of weeks: the Unix epoch was on a Thursday.
const Monday = 4 * day

// Windows is the shape of a step's windows.
type Windows struct {
	Size, Every, Grace int64
	// Months says that Size and Every count months, each as a LongestMonth.
	Months bool
	// Offset shifts every window on the wall clock.
	Offset int64
	// Zone aligns the windows if Size and Every are whole days, or Local is set. Others count from the Unix epoch.
	Zone  *time.Location
	Local bool
}

// Aligned reports whether the zone decides where windows start.
func (w Windows) Aligned() bool { return w.Local || w.Size%day == 0 && w.Every%day == 0 }

// Localized returns windows that follow the zone, however short they are. If a change of the clocks
// moves them by whole steps, they are only shifted, so that the hour that repeats gets windows of its own.
func (w Windows) Localized() Windows {
	const aJanuary, aJuly = 1736899200000, 1752537600000
	winter, summer := offsetAt(aJanuary, w.Zone), offsetAt(aJuly, w.Zone)
	if hour%w.Every == 0 && (summer-winter)%w.Every == 0 && !w.Aligned() {
		w.Offset = modulo(w.Offset-winter, w.Every)
	} else {
		w.Local = true
	}
	return w
}

func (w Windows) grid() grid {
	g := grid{step: w.Every, offset: w.Offset, months: w.Months, zone: time.UTC}
	if w.Aligned() {
		g.zone = w.Zone
	}
	return g
}

// Containing adds to dst the windows that contain t, oldest first. It also returns the times around
// t that have the same windows.
func (w Windows) Containing(dst []Span, t int64) ([]Span, Span) {
	g := w.grid()
	newest := g.floor(t)
	oldest := newest
	for g.instant(oldest-w.Every+w.Size) > t {
		oldest -= w.Every
	}
	for line := oldest; line <= newest; line += w.Every {
		// Two windows start together where a zone skipped a day. The later one stands for both.
		if start := g.instant(line); start != g.instant(line+w.Every) {
			dst = append(dst, Span{start, g.instant(line + w.Size)})
		}
	}
	return dst, Span{
		Start: max(g.instant(newest), g.instant(oldest-w.Every+w.Size)),
		End:   min(g.instant(newest+w.Every), g.instant(oldest+w.Size)),
	}
}

// Latest returns the last window that starts at or before t.
func (w Windows) Latest(t int64) Span {
	g := w.grid()
	line := g.floor(t)
	return Span{g.instant(line), g.instant(line + w.Size)}
}

// Open returns the windows that are open at a stream time and start no later than until, oldest
// first, and at most limit of them.
func (w Windows) Open(streamTime, until int64, limit int) []Span {
	open, same := w.Containing(nil, streamTime-w.Grace)
	for len(open) < limit && same.End <= until {
		if next := w.Latest(same.End); next.Start > open[len(open)-1].Start {
			open = append(open, next)
		}
		_, same = w.Containing(nil, same.End)
	}
	return open[:min(limit, len(open))]
}

// AppendWindow turns a state key's start, from AppendName, into the key of a window's aggregates.
func AppendWindow(name []byte, window Span) []byte { return AppendNumber(name, window.Start) }

// Bucket returns the calendar bucket of the given length that contains t.
func Bucket(t, length int64, zone *time.Location) Span {
	if length <= hour {
		// The hour that repeats when clocks go back is a new hour.
		offset := offsetAt(t, zone)
		start := floorTo(t+offset, length) - offset
		return Span{start, start + length}
	}
	g := grid{step: length, zone: zone}
	wall := g.floor(t)
	return Span{g.instant(wall), g.instant(wall + length)}
}

// grid is the multiples of step on a zone's wall clock, shifted by an offset. A line is named by that
// multiple, as if the calendar had only months of one length.
type grid struct {
	step, offset int64
	months       bool
	zone         *time.Location
}

// floor returns the last line that was reached at or before t.
func (g grid) floor(t int64) int64 {
	reading := t + offsetAt(t, g.zone) - g.offset
	if g.months {
		year, month, _ := time.UnixMilli(reading).UTC().Date()
		reading = int64((year-1970)*12+int(month-time.January)) * LongestMonth
	}
	line := floorTo(reading, g.step)
	for g.instant(line+g.step) <= t {
		line += g.step
	}
	return line
}

// instant returns when the wall clock first showed a line's reading, or jumped past it.
func (g grid) instant(line int64) int64 {
	wall := line + g.offset
	if g.months {
		wall = time.Date(1970, time.January+time.Month(line/LongestMonth), 1, 0, 0, 0, 0, time.UTC).UnixMilli() + g.offset
	}
	if g.zone == time.UTC {
		return wall
	}
	before, after := offsetAt(wall-day, g.zone), offsetAt(wall+day, g.zone)
	for _, offset := range [...]int64{before, after} {
		if offsetAt(wall-offset, g.zone) == offset {
			return wall - offset
		}
	}
	jump, _ := time.UnixMilli(wall - before).In(g.zone).ZoneBounds()
	return jump.UnixMilli()
}

func offsetAt(t int64, zone *time.Location) int64 {
	_, seconds := time.UnixMilli(t).In(zone).Zone()
	return int64(seconds) * 1000
}

func modulo(t, step int64) int64 { return (t%step + step) % step }

func floorTo(t, step int64) int64 { return t - modulo(t, step) }
