package admin

import (
	"errors"
	"fmt"
)

// BadRequest is a question that cannot be answered as it was put. No server is at fault.
type BadRequest string

func (b BadRequest) Error() string { return string(b) }

func badRequest(format string, args ...any) error { return BadRequest(fmt.Sprintf(format, args...)) }

// ErrNoState says that a step knows nothing of a key.
var ErrNoState = errors.New("no state")
