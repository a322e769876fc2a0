package engine

import (
	"encoding/json"
	"fmt"

	"github.com/semel/semel/state"
)

// SnapshotFormat numbers the snapshot, and with it the layout of state keys and values.
const SnapshotFormat = 1

// Snapshot is the content of Task.Snapshot. A time that is not yet known is state.BeforeTime.
type Snapshot struct {
	Format int `json:"format"`
	// StreamTime is that of the source partition.
	StreamTime int64                   `json:"stream_time"`
	Horizon    int64                   `json:"horizon"`
	Steps      map[string]StepSnapshot `json:"steps,omitempty"`
	// Senders holds, for each repartition topic, the stream time of each partition that writes it.
	Senders map[string][]int64 `json:"senders,omitempty"`
}

// StepSnapshot is how far a step's time has run.
type StepSnapshot struct {
	// Time is the stream time through which event-time timers have fired. An entry with a lower
	// expiry is absent.
	Time int64 `json:"time"`
	// EventTimer is the key of the last one fired, if that is later than Time. WallTimer is the key
	// of the last processing-time timer fired.
	EventTimer string `json:"event_timer,omitempty"`
	WallTimer  string `json:"wall_timer,omitempty"`
}

// ParseSnapshot decodes a snapshot. An empty one, or null, is that of a task that has seen nothing.
func ParseSnapshot(encoded json.RawMessage) (Snapshot, error) {
	s := Snapshot{Format: SnapshotFormat, StreamTime: state.BeforeTime, Horizon: state.BeforeTime}
	if len(encoded) == 0 {
		return s, nil
	}
	err := json.Unmarshal(encoded, &s)
	if s.Format != SnapshotFormat {
		return s, fmt.Errorf("%w: the stored state has format %d, and this release reads format %d; upgrade semel", state.ErrUnusable, s.Format, SnapshotFormat)
	}
	if err != nil {
		return s, fmt.Errorf("%w: the stored stream times are damaged (%w); reset the pipeline", state.ErrUnusable, err)
	}
	return s, nil
}
