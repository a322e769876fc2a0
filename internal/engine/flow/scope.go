package flow

import (
	"bytes"
	"slices"

	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

// Scope is what an operator sees during one call. What it writes takes effect only if the call
// succeeds, so a refused record leaves no trace.
type Scope struct {
	task *Task
	// step is nil on the sending side of a repartition topic.
	step *step

	// Element is the current record's, or stands in for one while a timer fires.
	Element *Element
	// Key is the record's key, and Name the start of its state keys. Do not append to either.
	Key, Name []byte
	// Memo is what Prepare appended to it, for Process.
	Memo []byte
	// Admitting says that Process will not follow here, so Prepare must judge lateness.
	Admitting bool

	preparing bool
	inTimer   bool
	// time is the stream time by which entries expire.
	time    int64
	writes  []write
	written []byte
	id      []byte
	key     []byte
	refusal error
}

type write struct {
	entry state.Entry
	// timers is set if the entry is a timer's.
	timers *timerQueue
}

// Now is the wall clock.
func (s *Scope) Now() int64 { return s.task.Now }

// StreamTime is the time by which the current record is late or not.
func (s *Scope) StreamTime() int64 { return max(s.time, s.Element.Seen) }

// Expired reports whether an entry with the expiry would read as absent.
func (s *Scope) Expired(expiry int64) bool { return expiry < s.time }

// Refuse undoes the call, as if it had returned the error.
func (s *Scope) Refuse(err error) {
	if !s.preparing {
		s.refusal = err
	}
}

// Want announces a state key that Process or OnTimer will read.
func (s *Scope) Want(key []byte) {
	if s.preparing && !s.Admitting {
		s.task.config.State.Want(key)
	}
}

// Get returns a live entry as it was before this call. Its value is valid during the call.
func (s *Scope) Get(key []byte) (state.Entry, bool) {
	if s.preparing {
		return state.Entry{}, false
	}
	e, found, err := s.task.config.State.Get(key)
	if err != nil {
		s.task.fail(err)
	}
	if err != nil || !found || !e.Live(s.time) {
		return state.Entry{}, false
	}
	return e, true
}

// Written returns what this call last wrote under a key.
func (s *Scope) Written(key []byte) (state.Entry, bool) {
	for _, w := range slices.Backward(s.writes) {
		if bytes.Equal(w.entry.Key, key) {
			return w.entry, true
		}
	}
	return state.Entry{}, false
}

// Put writes an entry.
func (s *Scope) Put(e state.Entry) { s.put(e, nil) }

func (s *Scope) put(e state.Entry, timers *timerQueue) {
	if s.preparing {
		return
	}
	if len(e.Value) > state.MaxValueSize {
		s.refusal = Refusef(TooLarge, "step %q would store %d bytes under one key, and the limit is %d", s.step.name, len(e.Value), state.MaxValueSize)
		return
	}
	from := len(s.written)
	s.written = append(append(s.written, e.Key...), e.Value...)
	e.Key, e.Value = s.written[from:from+len(e.Key)], s.written[from+len(e.Key):]
	s.writes = append(s.writes, write{e, timers})
}

// SetTimer sets a timer for the current key. A time that has passed becomes the next millisecond.
// An event-time timer expires when it has fired. One on the wall clock needs an expiry, which must
// be the same whenever the tag is.
func (s *Scope) SetTimer(timer Timer, wallExpiry int64) { s.writeTimer(timer, wallExpiry, 0) }

// CancelTimer undoes a SetTimer with the same arguments.
func (s *Scope) CancelTimer(timer Timer, wallExpiry int64) {
	s.writeTimer(timer, wallExpiry, state.Removed)
}

func (s *Scope) writeTimer(timer Timer, expiry int64, flags state.Flags) {
	// Once the input has ended, timers that set timers would run for ever.
	if s.preparing || s.inTimer && s.ending() && flags == 0 {
		return
	}
	q, passed := &s.step.wall, s.step.wall.lastTime
	if timer.Clock == EventTime {
		q, passed = &s.step.event, max(s.step.time, s.step.event.lastTime)
	}
	if flags == 0 {
		timer.At = min(max(timer.At, passed+1), noTimer-1)
	}
	if timer.Clock == EventTime {
		expiry = timer.At
	}
	s.id = statekey.AppendPart(append(s.id[:0], s.Key...), timer.Tag)
	s.key = statekey.AppendShortened(q.appendTime(s.key[:0], timer.At), s.id)
	e := state.Entry{Key: s.key, Expiry: expiry, Flags: flags | state.FixedExpiry}
	if flags == 0 && !bytes.HasSuffix(s.key, s.id) {
		e.Value = s.id
	}
	s.put(e, q)
}

func (s *Scope) ending() bool { return s.step.stage.time >= endOfTime/2 }

// Damaged ends the task because an entry cannot be decoded.
func (s *Scope) Damaged(key []byte) error {
	err := damaged(string(key))
	s.task.fail(err)
	return err
}

// CountDuplicate adds to the task's report.
func (s *Scope) CountDuplicate() { s.task.duplicates++ }

// Warn adds a line for the log to the task's report.
func (s *Scope) Warn(line string) {
	if len(s.task.warnings) < maxWarnings {
		s.task.warnings = append(s.task.warnings, line)
	}
}

// finish applies the call's writes if it succeeded, and returns why not otherwise.
func (s *Scope) finish(err error) error {
	if err == nil {
		err = s.refusal
	}
	if err == nil {
		for i := range s.writes {
			if w := &s.writes[i]; w.timers != nil {
				w.timers.write(w.entry)
			} else {
				s.task.config.State.Put(w.entry)
			}
		}
	}
	s.writes, s.written, s.refusal = s.writes[:0], s.written[:0], nil
	return err
}
