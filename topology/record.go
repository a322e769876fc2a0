package topology

import (
	"bytes"
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

// Message is a value with its Kafka key and headers.
type Message[T any] struct {
	Key   []byte
	Value T
	// Null marks a tombstone, whose Value is the zero one.
	Null    bool
	Headers []Header
}

// FromMessages is From for steps that want each record whole. A tombstone is a value like any other.
func FromMessages[T any](b *Builder, topic string, codec Codec[T]) *Stream[Message[T]] {
	var whole Codec[Message[T]]
	if codec.decodes() {
		whole.DecodeRecord = func(info Info, data []byte, into *Message[T]) error {
			if into.Key, into.Headers, into.Null = info.Key(), info.Headers(), data == nil; into.Null {
				return nil
			}
			return codec.decode(info, data, &into.Value)
		}
	}
	s := From(b, topic, whole)
	s.source.Nulls = flow.DecodeNulls
	return s
}

// ToMessages writes each message's key, headers and value, or a tombstone if it is Null.
func ToMessages[T any](s *Stream[Message[T]], topic string, codec Codec[T]) {
	whole := Codec[Message[T]]{original: codec.original, Deletes: func(_ Info, m Message[T]) (bool, error) { return m.Null, nil }}
	if codec.Encode != nil {
		whole.Encode = func(dst []byte, m Message[T]) ([]byte, error) { return codec.Encode(dst, m.Value) }
	}
	s.rewrite("with-message", flow.Expression, func(e *flow.Element, _ int64, m Message[T], r *engine.Record) error {
		if !e.Tombstone {
			r.Key, r.Headers = bytes.Clone(m.Key), ownHeaders(m.Headers)
		}
		return nil
	}).To(topic, whole)
}

func ownHeaders(headers []Header) []engine.Header {
	own := make([]engine.Header, len(headers))
	for i, h := range headers {
		own[i] = engine.Header{Key: h.Key, Value: bytes.Clone(h.Value)}
	}
	return own
}

// rewrite adds a step that changes the Kafka record, and not the value.
func (s *Stream[T]) rewrite(kind, reason string, change func(e *flow.Element, now int64, value T, r *engine.Record) error) *Stream[T] {
	out := s.passes(derive[T, T](s, kind, ""))
	s.consume(func(t *flow.Task, at flow.Place) flow.Receiver[T] {
		changeNow := func(e *flow.Element, value T, r *engine.Record) error { return change(e, t.Now, value, r) }
		return flow.Rewrite(t, siteOf(out.node, s.node), reason, changeNow, out.attach(t, at))
	})
	return out
}

// WithKey sets the Kafka key that sinks write: the text of one field, or a JSON array of several.
// Without it, what Process emits keeps the source record's key, and what OnTimer emits has the step's.
func (s *Stream[T]) WithKey(fields ...Field[T]) *Stream[T] {
	key := s.KeyBy(fields...)
	out := s.rewrite("with-key", flow.MissingKey, func(e *flow.Element, now int64, value T, r *engine.Record) error {
		parts, err := key.appendKey(nil, e, now, value)
		if err == nil {
			r.Key = flow.KafkaKey(parts)
		}
		return err
	})
	out.node.details = []string{joinFields(key.describe())}
	s.b.require(len(fields) > 0 && !slices.ContainsFunc(fields, Field[T].incomplete), out.node, "it needs a field, and each field a function")
	s.b.require(!s.hasTombstones || !slices.ContainsFunc(fields, func(f Field[T]) bool { return f.ofRecord == nil }), out.node,
		"a tombstone has no value to take a key from; make the key with RecordField")
	out.forgetRecord()
	return out
}

// WithHeaders replaces the headers that sinks write. [Info.Headers] has those so far. A tombstone that
// [Stream.PassTombstones] sent keeps its own.
func (s *Stream[T]) WithHeaders(headers func(Info, T) ([]Header, error)) *Stream[T] {
	out := s.rewrite("with-headers", flow.Expression, func(e *flow.Element, now int64, value T, r *engine.Record) error {
		if e.Tombstone {
			return nil
		}
		set, err := headers(infoOf(e, now), value)
		r.Headers = ownHeaders(set)
		return err
	})
	s.b.require(headers != nil, out.node, "it needs a function")
	out.forgetRecord()
	return out
}

// forgetRecord gives up what was known from the source's key and headers, which have changed.
func (s *Stream[T]) forgetRecord() {
	if s.bySourceKey = false; s.partitionedByRecord {
		s.partitioning, s.inherited = nil, nil
	}
	if s.decodesRecord {
		s.decodeSource = nil
	}
}

// Stamped makes the sinks after it write the event time as the Kafka timestamp. The default is the time of writing.
func (s *Stream[T]) Stamped() *Stream[T] { return s.stamped("event time", flow.StampEvent) }

// KeepTimestamps makes the sinks after it write the source record's Kafka timestamp, where there is one.
func (s *Stream[T]) KeepTimestamps() *Stream[T] { return s.stamped("source", flow.StampSource) }

func (s *Stream[T]) stamped(with string, stamp flow.Stamp) *Stream[T] {
	out := s.passes(derive[T, T](s, "timestamp", with))
	out.stamp = stamp
	s.consume(out.attach)
	return out
}

// KeepOriginal says that a function up to here reads [Info.Value]. Each value then takes the source
// record's bytes through repartition topics, even if FlatMap made many of one.
func (s *Stream[T]) KeepOriginal() *Stream[T] {
	s.b.checkOpen()
	s.node.needsSource = true
	return s
}
