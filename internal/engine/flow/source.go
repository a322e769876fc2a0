package flow

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/state"
)

// Event times lie in the years 1 to 9999, so that they can be printed, and added to.
const (
	minEventTime = -62135596800000 + 1
	maxEventTime = 253402300800000 - 1
)

// Source says how a source topic's records become values.
type Source[T any] struct {
	Decode func(data []byte, into *T) error
	// EventTime is nil for the Kafka timestamp.
	EventTime func(T) (int64, error)
	// KeyText, if set, appends the field that the Kafka key must equal.
	KeyText func(dst []byte, value T) ([]byte, error)
	KeyName string
	// MaxFuture is negative if every event time is trusted.
	MaxFuture     int64
	MaxRecordSize int
}

type sourceReader[T any] struct {
	Source[T]
	task    *Task
	element Element
	keyText []byte
}

// Attach makes the source the input of a stage. Downstream attaches what follows it.
func (s Source[T]) Attach(t *Task, stage int, downstream func(Place) Receiver[T]) {
	at := t.stages[stage]
	next, slots := downstream(Place{stage: at}), NewSlots[T](t)
	reader := &sourceReader[T]{Source: s, task: t}
	site := &Site{"source " + at.topic}
	at.read = func(r *engine.Record) (input, error) {
		e, value := &reader.element, slots.Next()
		*e = Element{Record: r, Origin: engine.Origin{Topic: at.topic, Partition: t.config.Partition, Offset: r.Offset}, Seen: state.BeforeTime}
		var movesTo int64
		err := t.Try(site, e, func() (err error) {
			movesTo, err = reader.read(r, value)
			return err
		})
		if err != nil {
			t.Refuse(e, Malformed, err)
		} else {
			next(e, *value)
		}
		return input{time: movesTo}, nil
	}
}

// read decodes and checks a record, and returns the stream time that it vouches for.
func (s *sourceReader[T]) read(r *engine.Record, value *T) (int64, error) {
	if r.Value == nil {
		return 0, errors.New("the value is null")
	}
	if len(r.Value) > s.MaxRecordSize {
		return 0, Refusef(TooLarge, "the value has %d bytes, and max_record_size is %d", len(r.Value), s.MaxRecordSize)
	}
	if err := s.Decode(r.Value, value); err != nil {
		return 0, err
	}
	eventTime, arrival := s.task.Now, s.task.Now
	if r.Timestamp >= 0 {
		eventTime, arrival = r.Timestamp, min(r.Timestamp, arrival)
	}
	if s.EventTime != nil {
		var err error
		if eventTime, err = s.EventTime(*value); err != nil {
			return 0, Because(BadTime, err)
		}
	}
	switch {
	case eventTime < minEventTime || eventTime > maxEventTime:
		return 0, Refusef(BadTime, "the event time, %d in Unix milliseconds, is unset or outside the years 1 to 9999", eventTime)
	case s.MaxFuture < 0:
		arrival = eventTime
	case eventTime-arrival > s.MaxFuture:
		return 0, Refusef(Future, "the event time %s is more than max_future (%s) ahead of the record's arrival at %s",
			FormatTime(eventTime), time.Duration(s.MaxFuture)*time.Millisecond, FormatTime(arrival))
	}
	s.element.Time = eventTime
	return min(eventTime, arrival), s.checkKey(r.Key, *value)
}

// checkKey lets a record without the field pass: a filter may drop it, and any step that relies on
// the field refuses it.
func (s *sourceReader[T]) checkKey(key []byte, value T) error {
	if s.KeyText == nil || s.task.Probing() {
		return nil
	}
	text, err := s.KeyText(s.keyText[:0], value)
	if errors.Is(err, engine.ErrUnavailable) {
		return err
	}
	if present := err == nil && len(text) > 0; !present {
		return nil
	}
	if s.keyText = text; bytes.Equal(key, text) {
		return nil
	}
	shown := "null"
	if key != nil {
		shown = fmt.Sprintf("%.100q", key)
	}
	return Refusef(KeyMismatch, "the Kafka key is %s, and %s is %.100q; key the topic by that field, or remove keyed_by", shown, s.KeyName, text)
}

// FormatTime renders Unix milliseconds for a message.
func FormatTime(t int64) string { return time.UnixMilli(t).UTC().Format(time.RFC3339Nano) }
