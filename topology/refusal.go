package topology

import (
	"errors"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

// Reason says why a record is a dead letter. It goes in the semel-reason header.
type Reason string

// The reasons that semel gives.
const (
	Malformed   Reason = flow.Malformed
	BadTime     Reason = flow.BadTime
	Future      Reason = flow.Future
	MissingKey  Reason = flow.MissingKey
	Late        Reason = flow.Late
	KeyMismatch Reason = flow.KeyMismatch
	Expression  Reason = flow.Expression
	TooLarge    Reason = flow.TooLarge
	SinkRefused Reason = flow.SinkRefused
)

// Refuse gives an error a reason of your choice. Without it, the reason is Malformed for an error
// from a decoder, BadTime from an event time, MissingKey from a Field, SinkRefused from a sink's
// encoder, and Expression from any other function.
func Refuse(reason Reason, err error) error {
	if err == nil {
		err = errors.New(string(reason))
	}
	return &engine.Refusal{Reason: string(reason), Err: err}
}

// ErrUnavailable is what a codec wraps when it waits for a server, such as a schema registry. The
// record is then tried again, and is no dead letter.
var ErrUnavailable = engine.ErrUnavailable
