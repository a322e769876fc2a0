package statekey

import (
	"bytes"
	"strconv"
	"time"

	"github.com/semel/semel/state"
)

// Dedup is the rule of a dedup step.
type Dedup struct {
	// Within is negative if only Per applies, and Per is zero if only Within does.
	Within, Per int64
	// Weeks says that the buckets start on a Monday, and Months is as in Windows.
	Weeks, Months bool
	Grace         int64
	AnchorLast    bool
	// Zone aligns buckets and the days of history.
	Zone *time.Location
}

// Bucket returns the calendar bucket of an event time, or the zero Span if the rule has none.
func (d *Dedup) Bucket(t int64) Span {
	switch {
	case d.Per == 0:
		return Span{}
	case d.Weeks:
		return Windows{Size: d.Per, Every: d.Per, Offset: Monday, Zone: d.Zone}.Latest(t)
	case d.Months:
		return Windows{Size: d.Per, Every: d.Per, Months: true, Zone: d.Zone}.Latest(t)
	}
	return Bucket(t, d.Per, d.Zone)
}

// AppendEntry turns a state key's start, from AppendName, into the key of an episode.
func (d *Dedup) AppendEntry(name []byte, bucket Span) []byte {
	if d.Per == 0 {
		return name
	}
	return AppendNumber(name, bucket.Start)
}

// Observe judges an event against its key's episode, whose Count is zero if there is none. It
// returns the episode to store.
func (d *Dedup) Observe(known state.Episode, t int64) (next state.Episode, duplicate bool) {
	if known.Count == 0 || d.Within >= 0 && t-d.anchor(known) > d.Within {
		return state.Episode{FirstSeen: t, LastSeen: t, Count: 1}, false
	}
	return state.Episode{FirstSeen: known.FirstSeen, LastSeen: max(known.LastSeen, t), Count: known.Count + 1}, true
}

// Expiry is the stream time after which every event that the episode could match is late. Store
// the larger of this and the entry's earlier expiry.
func (d *Dedup) Expiry(e state.Episode, bucket Span) int64 {
	last := d.anchor(e) + max(d.Within, 0)
	if d.Per != 0 {
		last = max(last, bucket.End)
	}
	return last + d.Grace
}

// LastDuplicate is the latest event time that the episode makes a duplicate.
func (d *Dedup) LastDuplicate(e state.Episode, bucket Span) int64 {
	switch {
	case d.Per == 0:
		return d.anchor(e) + d.Within
	case d.Within < 0:
		return bucket.End - 1
	}
	return min(d.anchor(e)+d.Within, bucket.End-1)
}

func (d *Dedup) anchor(e state.Episode) int64 {
	if d.AnchorLast {
		return e.LastSeen
	}
	return e.FirstSeen
}

// Day returns the day of history that an event time belongs to, as 2006-01-02, and its span.
func (d *Dedup) Day(t int64) (string, Span) {
	span := Bucket(t, day, d.Zone)
	return time.UnixMilli(span.Start).In(d.Zone).Format(time.DateOnly), span
}

// AppendHistory adds to dst the key of the audit row for an episode that repeated on a day. The
// name is from AppendName. The row holds the episode, flagged IsEpisode, and expires BeforeTime.
func AppendHistory(dst []byte, day string, name []byte, firstSeen int64) []byte {
	dst = append(append(append(dst, state.HistoryPrefix), day...), Separator)
	return AppendNumber(append(dst, name...), firstSeen)
}

// HistoryRange bounds a scan of a step's audit rows for one day. A key's rows are adjacent.
func HistoryRange(day, step string) (from, to []byte) {
	prefix := string(state.HistoryPrefix) + day + string(Separator) + step
	return append([]byte(prefix), Separator), append([]byte(prefix), Separator+1)
}

// ParseHistory returns the parts of the record key in an audit row's key, or false if it is none.
func ParseHistory(key []byte) ([]string, bool) {
	first := bytes.IndexByte(key, Separator)
	if first < 0 || key[0] != state.HistoryPrefix {
		return nil, false
	}
	parts := Split(key[first:])
	if _, err := strconv.ParseInt(parts[len(parts)-1], 10, 64); err != nil || len(parts) < 2 {
		return nil, false
	}
	return parts[1 : len(parts)-1], true
}
