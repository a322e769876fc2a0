package topology

import (
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

// Info tells a function about the record that it is called for. It, and the bytes that it gives, last
// until the batch ends and must not be changed.
//
// A value that a window or a timer made has no source record. It has the step's key, and nothing else.
type Info struct {
	time, now int64
	record    *engine.Record
	origin    engine.Origin
	hasValue  bool
}

func infoOf(e *flow.Element, now int64) Info {
	return Info{time: e.Time, now: now, record: e.Record, origin: e.Origin, hasValue: e.Source() != nil}
}

// Time is the record's event time. While a source record is decoded, that is still its Kafka timestamp.
func (i Info) Time() time.Time { return toTime(i.time) }

// Now is the wall clock, read once for each batch.
func (i Info) Now() time.Time { return toTime(i.now) }

// Key is the Kafka key, or nil.
func (i Info) Key() []byte {
	if i.record == nil {
		return nil
	}
	return i.record.Key
}

// Header is the value of the last header with the name, or nil.
func (i Info) Header(name string) []byte {
	if i.record == nil {
		return nil
	}
	return i.record.Header(name)
}

// Headers lists all headers, in order.
func (i Info) Headers() (headers []Header) {
	for n := 0; i.record != nil && n < len(i.record.Headers); n++ {
		headers = append(headers, Header(i.record.Headers[n]))
	}
	return headers
}

// Value is the source record's bytes. It is nil if they were left behind: see [Stream.KeepOriginal].
func (i Info) Value() []byte {
	if !i.hasValue {
		return nil
	}
	return i.record.Value
}

// Timestamp is the source record's Kafka timestamp, or the zero Time.
func (i Info) Timestamp() time.Time {
	if _, _, _, found := i.Source(); !found || i.record.Timestamp < 0 {
		return time.Time{}
	}
	return toTime(i.record.Timestamp)
}

// Source says where the source record is, if there is one.
func (i Info) Source() (topic string, partition int32, offset int64, found bool) {
	return i.origin.Topic, i.origin.Partition, i.origin.Offset, i.record != nil && i.origin.Offset >= 0
}

func toTime(millis int64) time.Time { return time.UnixMilli(millis).UTC() }
