package topology

import (
	"encoding/binary"

	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/engine/wire"
)

type join[L, R any] struct {
	joinState
	call   *flow.Call[Pair[L, R]]
	lefts  *flow.Keeper[L]
	rights *flow.Keeper[R]
	buffer []byte
}

// walk is a record's way through its partners. It may take many calls.
type walk struct {
	side byte
	// t and n are the record's time and number.
	t, n int64
	// bucket and next are those of the next partner to look at.
	bucket, next int64
}

// half is one side of a Pair, with its record.
type half[L, R any] struct {
	Pair[L, R]
	element *flow.Element
}

func (j *join[L, R]) current() (side byte, t int64) {
	if j.scope.Element.Right {
		return rightSide, j.scope.Element.Time
	}
	return leftSide, j.scope.Element.Time
}

func (j *join[L, R]) Prepare(sides[L, R]) error {
	side, t := j.current()
	j.scope.Want(j.headerKey(side, j.bucket(t)))
	j.wantPartners(side, t)
	return nil
}

func (j *join[L, R]) Peek(sides[L, R]) {
	side, t := j.current()
	first, last := j.partners(side, t)
	for bucket, end := j.buckets(first, last); bucket <= end && j.kind != Unmatched; bucket++ {
		if h := j.header(opposite(side), bucket); h.overlaps(first, last) {
			j.fetch(opposite(side), bucket, &h, 0, min(h.count, perCall(h.largest)))
		}
	}
}

func (j *join[L, R]) Process(value sides[L, R]) error {
	s := j.scope
	if err := checkGrace(s, j.grace); err != nil {
		return err
	}
	side, t := j.current()
	bucket, matched := j.firstPartner(side, t)
	waits := !matched && j.givesAlone(side)
	var record []byte
	if j.kind != Unmatched || waits {
		var err error
		if record, err = j.encode(side, value); err != nil {
			return err
		}
	}
	n := j.add(side, t, record)
	switch {
	case waits:
		s.Hold(j.settles(side, t), side, binary.AppendVarint(j.buffer[:0], n))
		s.CountWaiting(1)
	case matched && j.kind != Unmatched:
		own := half[L, R]{element: s.Element}
		if side == leftSide {
			own.Left = new(value.left)
		} else {
			own.Right = new(value.right)
		}
		return j.pairUp(own, walk{side: side, t: t, n: n, bucket: bucket})
	case matched && side == leftSide:
		s.CountMatches(1, 0)
	}
	return nil
}

func (j *join[L, R]) encode(side byte, value sides[L, R]) (_ []byte, err error) {
	if side == leftSide {
		j.buffer, err = j.lefts.Append(j.buffer[:0], value.left)
	} else {
		j.buffer, err = j.rights.Append(j.buffer[:0], value.right)
	}
	return j.buffer, err
}

// decode gives no element if the record has become a dead letter.
func (j *join[L, R]) decode(side byte, record []byte) (h half[L, R], err error) {
	if side == leftSide {
		h.Left, h.element, err = unpack(j.call, j.lefts, record)
	} else {
		h.Right, h.element, err = unpack(j.call, j.rights, record)
	}
	return h, err
}

// pairUp emits a record's pairs, as many as one call may, and leaves the rest to the next.
func (j *join[L, R]) pairUp(own half[L, R], w walk) error {
	other := opposite(w.side)
	first, last := j.partners(w.side, w.t)
	for lastBucket := j.bucket(last); w.bucket <= lastBucket; w.bucket, w.next = w.bucket+1, 0 {
		h := j.header(other, w.bucket)
		if !h.overlaps(first, last) {
			continue
		}
		end := min(h.count, w.next+perCall(h.largest))
		for j.fetch(other, w.bucket, &h, w.next, end); w.next < end; w.next++ {
			if t, record := j.record(other, w.bucket, &h, w.next); len(record) > 0 && first <= t && t <= last {
				partner, err := j.decode(other, record)
				if err != nil {
					return err
				}
				j.emit(own, partner, max(t, w.t))
			}
		}
		if end < h.count {
			j.scope.Continue(binary.AppendVarint(binary.AppendVarint(binary.AppendVarint([]byte{w.side}, w.n), w.bucket), w.next))
			break
		}
	}
	return nil
}

func (j *join[L, R]) emit(left, right half[L, R], eventTime int64) {
	if left.element == nil || right.element == nil {
		return
	}
	if left.Left == nil {
		left, right = right, left
	}
	if left.element.Quiet && !right.element.Quiet {
		left.element = new(*left.element)
		left.element.Quiet = false
	}
	j.scope.CountMatches(1, 0)
	j.call.EmitFor(left.element, Pair[L, R]{Left: left.Left, Right: right.Right}, eventTime)
}

// settling tells which record a timer is for.
func (j *join[L, R]) settling(timer flow.Timer) (side byte, t, n int64) {
	held, _ := j.scope.Held(timer) // So few bytes are in the timer itself.
	n, _ = binary.Varint(held)
	return timer.Tag[0], timer.At - j.settles(timer.Tag[0], 0), n
}

func (j *join[L, R]) PrepareTimer(timer flow.Timer) {
	side, t, n := j.settling(timer)
	j.wantPartners(side, t)
	if j.scope.Want(j.recordKey(side, j.bucket(t), n)); n == 0 {
		j.scope.Want(j.headerKey(side, j.bucket(t)))
	}
}

func (j *join[L, R]) OnTimer(timer flow.Timer) error {
	if timer.Clock == flow.AtOnce {
		r := wire.NewReader([]byte(timer.Tag))
		w := walk{side: r.Byte(), t: timer.At, n: r.Int(), bucket: r.Int(), next: r.Int()}
		own, err := j.load(w.side, w.t, w.n)
		if err != nil {
			return err
		}
		return j.pairUp(own, w)
	}
	side, t, n := j.settling(timer)
	j.scope.CountWaiting(-1)
	if _, matched := j.firstPartner(side, t); matched {
		if j.kind == Unmatched {
			j.scope.CountMatches(1, 0)
		}
		return nil
	}
	alone, err := j.load(side, t, n)
	if alone.element == nil {
		return err
	}
	if side == rightSide {
		alone.Key = statekey.Split(j.scope.Key)
	}
	j.scope.CountMatches(0, 1)
	j.call.EmitFor(alone.element, alone.Pair, t)
	return nil
}

// load reads a record that has yet to settle.
func (j *join[L, R]) load(side byte, t, n int64) (half[L, R], error) {
	var h joinHeader
	if n == 0 {
		h = j.header(side, j.bucket(t))
	}
	_, record := j.record(side, j.bucket(t), &h, n)
	if len(record) == 0 {
		return half[L, R]{}, j.scope.Damaged(j.key)
	}
	return j.decode(side, record)
}
