package flow

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/wire"
	"github.com/semel/semel/state"
)

const (
	envelopeFormat = 1
	maxSenders     = 1 << 20
	// signature follows the format byte in every format after the first. It tells an envelope of a
	// newer release, which must not be lost, from a stranger's record, which must not stop the pipeline.
	signature = "\xf5sml"
)

type envelopeKind byte

const (
	// timeOnly and idleTimeOnly carry just the sender's stream time.
	timeOnly envelopeKind = iota
	idleTimeOnly
	// sourceValue is a record whose value is decoded from its own bytes, and madeValue one that
	// carries the value that steps made of it.
	sourceValue
	madeValue
)

// envelope is a record of a repartition topic.
type envelope struct {
	kind   envelopeKind
	sender int32
	// sentAt is the sender's wall clock, in an idleTimeOnly.
	sentAt int64
	// element has only its Watermark unless the envelope carries a record.
	element Element
	value   []byte
}

func (v *envelope) append(dst []byte) []byte {
	e := &v.element
	dst = append(dst, envelopeFormat, byte(v.kind))
	dst = binary.AppendVarint(dst, int64(v.sender))
	dst = binary.AppendVarint(dst, e.Watermark)
	switch v.kind {
	case timeOnly:
		return dst
	case idleTimeOnly:
		return binary.AppendVarint(dst, v.sentAt)
	}
	// Differences are short. They may wrap around, and then wrap back.
	for _, n := range [...]int64{e.Seen - e.Watermark, e.Time - e.Watermark, int64(e.Origin.Partition), e.Origin.Offset, e.Record.Timestamp - e.Time} {
		dst = binary.AppendVarint(dst, n)
	}
	dst = wire.AppendBytes(dst, e.Record.Key)
	dst = wire.AppendBytes(dst, e.Record.Value)
	dst = binary.AppendVarint(dst, int64(len(e.Record.Headers)))
	for _, h := range e.Record.Headers {
		dst = wire.AppendBytes(wire.AppendPresent(dst, h.Key), h.Value)
	}
	if v.kind == madeValue {
		dst = wire.AppendBytes(dst, v.value)
	}
	return dst
}

// parse decodes an envelope, and its record into the given storage. Both point into data.
func (v *envelope) parse(data []byte, into *engine.Record) error {
	r := wire.NewReader(data)
	if format := r.Byte(); format > envelopeFormat && bytes.HasPrefix(data[1:], []byte(signature)) {
		return fmt.Errorf("%w: it has format %d, and this release reads format %d; upgrade semel", state.ErrUnusable, format, envelopeFormat)
	} else if format != envelopeFormat {
		return errNoEnvelope
	}
	*v = envelope{kind: envelopeKind(r.Byte()), sender: int32(r.Int())}
	e := &v.element
	e.Watermark = r.Int()
	switch v.kind {
	case timeOnly:
	case idleTimeOnly:
		v.sentAt = r.Int()
	case sourceValue, madeValue:
		e.Record, e.Seen, e.Time = into, e.Watermark+r.Int(), e.Watermark+r.Int()
		e.Origin = engine.Origin{Partition: int32(r.Int()), Offset: r.Int()}
		into.Offset, into.Timestamp = e.Origin.Offset, e.Time+r.Int()
		into.Key, into.Value = r.Bytes(), r.Bytes()
		parseHeaders(&r, into)
		if v.value = into.Value; v.kind == madeValue {
			v.value = r.Bytes()
		}
	default:
		r.Fail()
	}
	if !r.Done() || v.sender < 0 || v.sender >= maxSenders {
		return errNoEnvelope
	}
	return nil
}

var errNoEnvelope = Refusef(Malformed, "semel did not write this record; let nothing else write to its repartition topics")

func parseHeaders(r *wire.Reader, into *engine.Record) {
	earlier := into.Headers
	into.Headers = into.Headers[:0]
	for i := range r.Count() {
		name := r.Bytes()
		// Header names seldom change, so the one last in this slot saves an allocation.
		if i < len(earlier) && earlier[i].Key == string(name) {
			into.Headers = append(into.Headers, engine.Header{Key: earlier[i].Key, Value: r.Bytes()})
		} else {
			into.Headers = append(into.Headers, engine.Header{Key: string(name), Value: r.Bytes()})
		}
	}
}
