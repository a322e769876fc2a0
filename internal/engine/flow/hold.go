package flow

import (
	"errors"
	"strings"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

// A step that must see records in the order of their event times holds each in a timer. Timers fire in
// the order of their keys, so that is the same however the records arrived. One that fires within the
// transaction that set it never reaches the changelog.
const (
	// holdMark starts the value of a timer that holds bytes. No record key does.
	holdMark = 0
	// mostInTimer keeps a page of timers small. More bytes get an entry of their own, and apartMark in the tag.
	mostInTimer = 256
	apartMark   = "*"
)

// Hold keeps bytes for the current record until stream time reaches a time. Of one key and time, they come
// back by turn, which starts the timer's tag, and then in the order of the source's partitions and offsets.
func (s *Scope) Hold(until int64, turn byte, held []byte) {
	s.step.sequence++
	tag := append(s.value[:0], turn)
	for _, n := range [...]int64{int64(s.Element.Origin.Partition), s.Element.Origin.Offset + 1, s.step.sequence} {
		tag = appendSortable(tag, max(n, 0))
	}
	s.value = tag
	timer := Timer{Clock: EventTime, At: until, Tag: string(tag)}
	if len(held) > mostInTimer {
		timer.Tag += apartMark
		_, passed := s.step.timers(EventTime)
		s.Put(state.Entry{Key: s.heldKey(timer), Value: held, Expiry: max(until, passed+1), Flags: state.FixedExpiry})
	} else if len(held) > 0 {
		timer.held = held
	}
	s.SetNextTimer(timer, 0)
}

// HoldsRecord reports whether a timer's key is that of a record that counts as waiting.
func HoldsRecord(entryKey []byte) bool {
	_, tag := TimerOwner(entryKey)
	return len(tag) > 1 && tag[0] != RowTurn
}

// RowTurn is the turn of what is held beside the records that wait: a table's rows, or a record's inputs.
const RowTurn = 'a'

// appendSortable writes a number so that text sorts as numbers do: a letter for its length, and its digits.
func appendSortable(dst []byte, n int64) []byte {
	// strconv divides by a variable for this base, which was half of Hold's time.
	const digits, base = "0123456789abcdefghijklmnopqrstuvwxyz", 36
	var text [14]byte
	from := len(text)
	for rest := uint64(n); rest > 0 || from == len(text); rest /= base {
		from--
		text[from] = digits[rest%base]
	}
	return append(append(dst, 'A'+byte(len(text)-from-1)), text[from:]...)
}

func (s *Scope) heldKey(timer Timer) []byte {
	s.key = append(append(append(s.key[:0], s.Name...), statekey.Separator, '~'), timer.Tag...)
	return s.key
}

// WantHeld announces what Held will read.
func (s *Scope) WantHeld(timer Timer) {
	if strings.HasSuffix(timer.Tag, apartMark) {
		s.Want(s.heldKey(timer))
	}
}

// Held returns what Hold was given. It is valid during the call.
func (s *Scope) Held(timer Timer) ([]byte, error) {
	if !strings.HasSuffix(timer.Tag, apartMark) {
		return timer.held, nil
	}
	e, found := s.Get(s.heldKey(timer))
	if !found {
		return nil, s.Damaged(s.key)
	}
	return e.Value, nil
}

// Keeper writes records into a step's state, and reads them back, in the form in which they cross a
// repartition topic.
type Keeper[T any] struct {
	crossing Crossing[T]
	scope    *Scope
	scratch  Scratch
	envelope envelope
	lender   Lender[Kept[T]]
}

// Kept is a record that has come back from the state. It shares no memory with that.
type Kept[T any] struct {
	Element Element
	Value   T
	// Refusal is set if the value can no longer be decoded. The Element is still whole.
	Refusal error
	record  engine.Record
}

// Keeper returns one for a step's scope.
func (c Crossing[T]) Keeper(s *Scope) *Keeper[T] {
	return &Keeper[T]{crossing: c, scope: s, lender: NewLender[Kept[T]](s, c.Reuses)}
}

// Append adds the current record to dst.
func (k *Keeper[T]) Append(dst []byte, value T) (_ []byte, err error) {
	v, e := &k.envelope, k.scope.Element
	*v = envelope{format: engine.TablesFormat, kind: sourceValue, element: *e}
	v.element.Seen, v.element.Watermark = e.Time, e.Time
	if k.crossing.Encode != nil {
		if v.value, err = k.crossing.Encode(k.scratch.Lend(), value); err != nil {
			return nil, err
		}
		k.scratch.Fit(len(v.value))
		v.kind = madeValue
		e.record()
	}
	return v.append(dst), nil
}

// Parse is the inverse of Append. Its error is for the call to return.
func (k *Keeper[T]) Parse(stored []byte) (*Kept[T], error) {
	v, t := &k.envelope, k.scope.task
	kept, copied := k.lender.Next(stored)
	if v.parse(copied, &kept.record) != nil || v.kind < sourceValue {
		return nil, k.scope.Damaged(k.scope.Name)
	}
	t.pace.count(2 * len(stored))
	if kept.Refusal = k.crossing.decode(t, v, &kept.Value); errors.Is(kept.Refusal, engine.ErrUnavailable) {
		return nil, kept.Refusal
	}
	kept.Element = v.element
	return kept, nil
}
