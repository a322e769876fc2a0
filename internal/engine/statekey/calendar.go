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

// Windows is the shape of a step's windows.
type Windows struct {
	Size, Every, Grace int64
	// Zone aligns the windows if Size and Every are whole days. Others count from the Unix epoch.
	Zone *time.Location
}

// Aligned reports whether the zone decides where windows start.
func (w Windows) Aligned() bool { return w.Size%day == 0 && w.Every%day == 0 }

func (w Windows) grid() grid {
	if w.Aligned() {
		return grid{step: w.Every, zone: w.Zone}
	}
	return grid{step: w.Every, zone: time.UTC}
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
	for wall := oldest; wall <= newest; wall += w.Every {
		// Two windows start together where a zone skipped a day. The later one stands for both.
		if start := g.instant(wall); start != g.instant(wall+w.Every) {
			dst = append(dst, Span{start, g.instant(wall + w.Size)})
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
	wall := g.floor(t)
	return Span{g.instant(wall), g.instant(wall + w.Size)}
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

// grid is the multiples of step on a zone's wall clock.
type grid struct {
	step int64
	zone *time.Location
}

// floor returns the last grid line, as a wall-clock reading, that was reached at or before t.
func (g grid) floor(t int64) int64 {
	wall := floorTo(t+offsetAt(t, g.zone), g.step)
	for g.instant(wall+g.step) <= t {
		wall += g.step
	}
	return wall
}

// instant returns when the wall clock first showed the reading, or jumped past it.
func (g grid) instant(wall int64) int64 {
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

func floorTo(t, step int64) int64 { return t - (t%step+step)%step }
