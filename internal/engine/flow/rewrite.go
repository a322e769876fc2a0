package flow

import (
	"bytes"
	"slices"

	"github.com/semel/semel/internal/engine"
)

// Rewrite returns a receiver that passes values on with another Kafka key or other headers. Change
// gets a copy of the record, whose slices it may replace but not write to.
func Rewrite[T any](t *Task, site *Site, reason string, change func(*Element, T, *engine.Record) error, next Receiver[T]) Receiver[T] {
	records := NewSlots[engine.Record](t)
	var rewritten Element
	return func(e *Element, value T) {
		record := records.Next()
		err := t.Try(site, e, func() error {
			*record = *e.Record
			return change(e, value, record)
		})
		if err != nil {
			t.Refuse(e, reason, err)
			return
		}
		if !bytes.Equal(record.Key, e.Record.Key) {
			record.Headers = without(record.Headers, engine.KeySchemaHeader)
		}
		rewritten = *e
		if rewritten.Record = record; rewritten.original == nil {
			rewritten.original = e.Record
		}
		next(&rewritten, value)
	}
}

// without copies the headers only if they have the name.
func without(headers []engine.Header, name string) []engine.Header {
	named := func(h engine.Header) bool { return h.Key == name }
	if !slices.ContainsFunc(headers, named) {
		return headers
	}
	return slices.DeleteFunc(slices.Clone(headers), named)
}
