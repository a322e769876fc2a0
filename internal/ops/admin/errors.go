package admin

import "errors"

// BadRequest is a question that cannot be answered as it was put. No server is at fault.
type BadRequest string

func (b BadRequest) Error() string { return string(b) }

var (
	// ErrNoState says that a step knows nothing of a key.
	ErrNoState = errors.New("no state")
	// ErrNoTopic says that a topic does not exist.
	ErrNoTopic = errors.New("there is no topic")
	// ErrRunning says that the pipeline must be stopped first.
	ErrRunning = errors.New("running")
)
