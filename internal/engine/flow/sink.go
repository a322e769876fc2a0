package flow

import (
	"errors"
	"fmt"

	"github.com/semel/semel/internal/engine"
)

// ResultsTopic stands for the results topic where an index of Plan.Sinks is expected.
const ResultsTopic = -1

// Encode appends a value's bytes to dst.
type Encode[T any] func(dst []byte, value T) ([]byte, error)

// Sink returns a receiver that writes to a sink. A nil encode passes on the source record's bytes.
func Sink[T any](t *Task, sink int, encode Encode[T]) Receiver[T] {
	var out engine.Record
	buffer := []byte{}
	return deferred(t, func(e *Element, value T) bool {
		out.Key, out.Value, out.Headers = e.Record.Key, e.Record.Value, e.Record.Headers
		if encode != nil {
			encoded, err := encode(buffer[:0], value)
			if err != nil {
				t.refuseEncoding(e, SinkRefused, err)
				return false
			}
			buffer, out.Value = encoded, encoded
		}
		var err error
		if sink == ResultsTopic {
			err = t.config.Output.Result(&out, e.Origin)
		} else {
			err = t.config.Output.Emit(sink, &out, e.Origin)
		}
		if err != nil {
			t.Refuse(e, TooLarge, err)
		}
		return err == nil
	})
}

// refuseEncoding ends the task if the encoder waits for a server: the record is not at fault, and
// it is too late to say that nothing has changed.
func (t *Task) refuseEncoding(e *Element, reason string, err error) {
	if errors.Is(err, engine.ErrUnavailable) {
		t.fail(fmt.Errorf("cannot encode a value: %s", err.Error()))
		return
	}
	t.Refuse(e, reason, err)
}
