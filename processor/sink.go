package processor

import "github.com/semel/semel/sink"

// The contract of a sink is in package sink. These are other names for its types.
type (
	// Sink is [sink.Sink].
	Sink = sink.Sink
	// SinkCheckpoint is [sink.Checkpoint].
	SinkCheckpoint = sink.Checkpoint
	// Result is [sink.Result].
	Result = sink.Result
	// Refusals is [sink.Refusals].
	Refusals = sink.Refusals
)
