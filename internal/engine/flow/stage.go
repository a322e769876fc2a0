package flow

import (
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/state"
)

// stage is one input of a task, with its stream time.
type stage struct {
	index int
	topic string
	time  int64
	// read is the first pass over one record.
	read   func(*engine.Record) (input, error)
	inputs []input
	// roots are the stateful steps with no other between them and the input.
	roots []*step
	// upstream has an item for each partition that writes this stage's repartition topic.
	upstream []upstream
}

// input is what the first pass found out about a record.
type input struct {
	// time is where a source record moves stream time to, or the stream time of an envelope's sender.
	time       int64
	sender     int32
	idle       bool
	actionsEnd int
}

type upstream struct {
	time int64
	idle bool
}

// advance moves stream time, and reports whether the timers that fell due have all fired.
func (s *stage) advance(to int64) bool {
	if to <= s.time {
		return true
	}
	s.time = to
	for _, root := range s.roots {
		if !root.advance(to, true) {
			return false
		}
	}
	return true
}

// hear notes a sender's stream time, and returns the stage's.
func (s *stage) hear(in *input) int64 {
	if in.sender < 0 {
		return s.time
	}
	u := &s.upstream[in.sender]
	// Only a sender that may have been the slowest can move the minimum.
	mayMove := u.time <= s.time || u.idle || in.idle
	u.time, u.idle = max(u.time, in.time), in.idle
	if !mayMove {
		return s.time
	}
	_, t := s.slowest()
	return t
}

// slowest returns the sender that the stage's time depends on: the slowest that is not idle, or
// the fastest if all are.
func (s *stage) slowest() (partition int32, t int64) {
	best := 0
	for i, u := range s.upstream {
		b := s.upstream[best]
		if b.idle && (!u.idle || u.time > b.time) || !b.idle && !u.idle && u.time < b.time {
			best = i
		}
	}
	return int32(best), s.upstream[best].time
}

// idleness runs the source's stream time on while its partition is silent.
type idleness struct {
	after time.Duration
	// from is the stream time when the present silence began.
	from   int64
	silent time.Duration
	// lastActive is the stream time after the last record.
	lastActive int64
}

func (i *idleness) idle() bool { return i.after > 0 && i.silent >= i.after }

func (i *idleness) interrupt(streamTime int64) {
	i.from, i.lastActive, i.silent = streamTime, streamTime, 0
}

func (i *idleness) runOn(streamTime int64, silent time.Duration) int64 {
	if silent < i.silent {
		i.from = streamTime
	}
	i.silent = silent
	if !i.idle() || i.from == state.BeforeTime {
		return streamTime
	}
	return max(streamTime, i.from+silent.Milliseconds())
}
