package topology

import (
	"fmt"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

const (
	defaultMaxFuture     = time.Hour
	defaultMaxRecordSize = 16 << 20
)

// From reads a topic. The methods that configure it come before any step, and apply to that topic
// alone. A topology may read several: see [Merge].
func From[T any](b *Builder, topic string, codec Codec[T]) *Stream[T] {
	n := b.addNode("source", topic)
	b.checkName("the source topic", topic)
	b.require(codec.decodes(), n, "its codec cannot decode")
	source := &flow.Source[T]{Decode: codec.decodeSource, MaxFuture: defaultMaxFuture.Milliseconds(), MaxRecordSize: defaultMaxRecordSize}
	b.require(b.plan.StageOf(topic) < 0, n, "the topology reads this topic already; use that stream twice")
	s := &Stream[T]{b: b, node: n, source: source, hasSource: true, traits: traits{bySourceKey: true, decodesRecord: codec.DecodeRecord != nil}}
	b.addStage(n, engine.Stage{Kind: engine.Source, Topic: topic}, func(t *flow.Task) {
		source.Attach(t, n.stage(), func(at flow.Place) flow.Receiver[T] { return s.attach(t, at) })
	})
	s.decodeSource, s.sourceReuses = append(make([]flow.Decode[T], n.stage()), source.Decode), codec.Reuses
	return s
}

// configure returns the source's settings, for the named method to change.
func (s *Stream[T]) configure(method, detail string) *flow.Source[T] {
	s.b.checkOpen()
	if s.source == nil || len(s.consumers) > 0 {
		s.b.require(false, s.node, "%s configures the source; call it straight after From", method)
		return &flow.Source[T]{}
	}
	s.node.details = append(s.node.details, detail)
	return s.source
}

// EventTime takes each record's time from its value. The default is its Kafka timestamp.
func (s *Stream[T]) EventTime(of func(T) time.Time) *Stream[T] {
	s.b.require(of != nil, s.node, "EventTime needs a function")
	return s.EventTimeMillis(func(value T) (int64, error) {
		at := of(value)
		if year := at.Year(); year < 1 || year > 9999 {
			return 0, fmt.Errorf("the event time is in the year %d, outside 1 to 9999", year)
		}
		return at.UnixMilli(), nil
	})
}

// EventTimeMillis is EventTime in Unix milliseconds, with a function that can fail.
func (s *Stream[T]) EventTimeMillis(of func(T) (int64, error)) *Stream[T] {
	s.b.require(of != nil, s.node, "EventTimeMillis needs a function")
	return s.EventTimeEither(func(value T) (int64, int64, error) {
		at, err := of(value)
		return at, at, err
	})
}

// EventTimeEither is EventTimeMillis for local times, which occur twice when clocks go back. Of the two
// readings, the one nearer to stream time counts, or the earlier if there is none yet.
func (s *Stream[T]) EventTimeEither(of func(T) (earlier, later int64, err error)) *Stream[T] {
	s.b.require(of != nil, s.node, "EventTimeEither needs a function")
	s.configure("EventTime", "time from the value").EventTime = of
	s.timeFromValue = true
	return s
}

// SkipTombstones leaves out records whose value is null. Otherwise they are Malformed dead letters.
func (s *Stream[T]) SkipTombstones() *Stream[T] {
	s.configure("SkipTombstones", "skips tombstones").Nulls = flow.SkipNulls
	return s
}

// PassTombstones sends records whose value is null past every step, in their key's order, to each sink.
// No function sees them, and no step may repartition. [FromMessages] lets steps see them.
func (s *Stream[T]) PassTombstones() *Stream[T] {
	s.configure("PassTombstones", "passes tombstones").Nulls = flow.PassNulls
	s.hasTombstones = true
	return s
}

// DecodeKey gives KeyedBy the text of a Kafka key that is not plain text. The function adds it to dst.
// SchemaID is the header in which Confluent's serializers may name the key's schema, or nil.
func (s *Stream[T]) DecodeKey(appendText func(dst, key, schemaID []byte) ([]byte, error)) *Stream[T] {
	s.configure("DecodeKey", "decodes keys").DecodeKey = appendText
	s.b.plan.Stages[s.node.stage()].DecodeKey = appendText
	return s
}

// KeyedBy says that each record's Kafka key is the text of this field, so a step whose key has a
// field of that name needs no repartition topic. A record that breaks the promise is a dead letter.
func (s *Stream[T]) KeyedBy(field Field[T]) *Stream[T] {
	s.b.require(field.Name != "" && field.Append != nil, s.node, "KeyedBy needs a field with a name and a function")
	s.b.require(!field.describe().Normalizes(), s.node, "a Kafka key is not normalized, so the field of KeyedBy cannot be")
	source := s.configure("KeyedBy", "keyed by "+field.Name)
	source.KeyName, source.KeyText = field.Name, field.Append
	s.b.plan.Stages[s.node.stage()].KeyedBy = field.Name
	s.partitioning = []engine.Field{{Name: field.Name}}
	return s
}

// MaxFuture refuses a record whose time is more than d ahead of its arrival, which is the earlier of
// its Kafka timestamp and now. The default is an hour. No record moves stream time past its arrival.
func (s *Stream[T]) MaxFuture(d time.Duration) *Stream[T] {
	s.configure("MaxFuture", "max future "+formatDuration(d)).MaxFuture = s.b.millis(s.node, "MaxFuture", d, 0)
	return s
}

// TrustEventTimes turns MaxFuture off, so that one fast clock can make all other records late.
func (s *Stream[T]) TrustEventTimes() *Stream[T] {
	s.configure("TrustEventTimes", "trusts event times").MaxFuture = -1
	return s
}

// IdleAfter lets a partition that is caught up and has been silent for d stop holding others back.
// Its stream time runs on with the silence, so that its last window closes.
func (s *Stream[T]) IdleAfter(d time.Duration) *Stream[T] {
	s.configure("IdleAfter", "idle after "+formatDuration(d))
	s.b.plan.Stages[s.node.stage()].IdleAfter = time.Duration(s.b.millis(s.node, "IdleAfter", d, time.Millisecond)) * time.Millisecond
	return s
}

// MaxRecordSize refuses a value of more bytes than this before it is decoded. The default is 16 MiB.
func (s *Stream[T]) MaxRecordSize(size int) *Stream[T] {
	s.b.require(size > 0, s.node, "MaxRecordSize is %d; give a positive number of bytes", size)
	s.configure("MaxRecordSize", fmt.Sprintf("at most %d bytes", size)).MaxRecordSize = size
	return s
}
