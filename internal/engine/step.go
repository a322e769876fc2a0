package engine

import (
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/semel/semel/internal/base/decimal"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

// StepKind starts a step's fingerprint, so the names are frozen.
type StepKind string

// The kinds of stateful step.
const (
	DedupStep    StepKind = "dedup"
	WindowStep   StepKind = "window"
	ProcessStep  StepKind = "process"
	SessionsStep StepKind = "sessions"
	RollingStep  StepKind = "rolling"
	RunningStep  StepKind = "running"
	LatestStep   StepKind = "latest"
	LookupStep   StepKind = "lookup"
	JoinStep     StepKind = "join"
	TableStep    StepKind = "table"
)

// Step describes a stateful step.
type Step struct {
	Name  string
	Kind  StepKind
	Stage int
	// Fingerprint is short readable text that changes when stored state would be misread: the
	// step's kind, key, windows and partitioning.
	Fingerprint string
	// Horizon is how long an entry can stay live, in stream time. It is zero if unknown.
	Horizon time.Duration
	// Grace and Aggregated are the parts of the Fingerprint that can change in place. An aggregate is
	// "name = what it computes". NeverNull says that the step's result has no room for a null.
	Grace      int64
	Aggregated []string
	NeverNull  bool
	// Span is, in milliseconds, how far apart the records of one window, session or rolling frame can be.
	// It is zero for any other step.
	Span int64
	// After names the stateful steps that the step's records may have passed.
	After []string
	// Sampled says that a shadow run leaves keys out here: no stateful step follows this one.
	Sampled bool

	// Lasting says that the step keeps entries under state.TablePrefix.
	Lasting bool
	// Global says that every partition has all keys, so PartitionedBy is empty.
	Global bool
	// Left and Right are the source stages behind the two inputs of a lookup or a join.
	Left, Right []int
	// Inspect is set for the kinds of TablesFormat. It returns nil if the key has no state.
	Inspect func(KeyQuery) (*KeyState, error)

	// Fields are the parts of the step's key. There are none if all records are one group.
	Fields []Field
	// PartitionedBy indexes the Fields that decide a key's partition. In a source stage that is the one
	// that the source's Kafka key holds.
	PartitionedBy []int
	// LinedUp says that the repartition topic places a key where Java's producer would, and so where the
	// step's inputs most likely have it already.
	LinedUp bool
	// Dedup is set for a dedup step, Windows for a window step, and neither for any other.
	Dedup   *statekey.Dedup
	Windows *statekey.Windows
	// Aggregates decodes the entry under a window's key into its results so far, by name.
	Aggregates func(value []byte, fit Fit) (map[string]json.RawMessage, error)
	// Sliced is set if windows may be stored as slices. It gives their results so far, by their start.
	Sliced func(SlicedQuery) (map[int64]map[string]json.RawMessage, error)
}

// SlicedQuery asks for one key's windows that are open at StreamTime, and start no later than Until.
type SlicedQuery struct {
	// Name is from statekey.AppendName.
	Name              []byte
	StreamTime, Until int64
	Fit               Fit
	// Get returns the entries that exist, by the index of their key.
	Get func(keys [][]byte) (map[int]state.Entry, error)
}

// KeyQuery asks what a step knows of a key at a stream time.
type KeyQuery struct {
	// Key is from Step.Key.
	Key []byte
	// StreamTime is the step's, and Latest that of the fastest partition that feeds it.
	StreamTime, Latest int64
	Fit                Fit
	// Get returns the entries that exist, by the index of their key.
	Get func(keys [][]byte) (map[int]state.Entry, error)
}

// KeyState answers a KeyQuery.
type KeyState struct {
	// State is a JSON object, and Meaning says in words what happens to the key's next record.
	State   json.RawMessage
	Meaning string
}

// Field is a part of a key.
type Field struct {
	// Name is empty for a key that the program did not name.
	Name        string
	Trim, Lower bool
	NFC, Number bool
	// IsKafkaKey says that the text is the record's Kafka key, as its format decodes it.
	IsKafkaKey bool
}

// Normalizes reports whether different texts can be one key.
func (f Field) Normalizes() bool { return f.Trim || f.Lower || f.NFC || f.Number }

// Normalize rewrites key[from:], which is text that is not yet escaped.
func (f Field) Normalize(key []byte, from int) []byte {
	key = statekey.Normalize(key, from, f.Trim, f.Lower)
	if f.NFC && !norm.NFC.IsNormal(key[from:]) {
		key = append(key[:from], norm.NFC.Bytes(key[from:])...)
	}
	if f.Number {
		key = decimal.Respell(key, from)
	}
	return key
}

// String is a part of fingerprints, so it is frozen.
func (f Field) String() string {
	text := f.Name
	if text == "" {
		text = "?"
	}
	if f.Trim {
		text = "trim(" + text + ")"
	}
	if f.Lower {
		text = "lower(" + text + ")"
	}
	if f.NFC {
		text = "nfc(" + text + ")"
	}
	if f.Number {
		text = "number(" + text + ")"
	}
	return text
}

// Key returns the record key for the text of the step's fields, normalized as the step does it.
func (s *Step) Key(texts []string) ([]byte, error) {
	if len(texts) != len(s.Fields) {
		return nil, fmt.Errorf("step %q has the key %v, so it needs %d values, not %d", s.Name, s.Fields, len(s.Fields), len(texts))
	}
	var key []byte
	for i, field := range s.Fields {
		text := field.Normalize([]byte(texts[i]), 0)
		if len(text) == 0 {
			return nil, fmt.Errorf("the value of %s is empty, and no key of step %q is", field, s.Name)
		}
		key = statekey.AppendPart(key, text)
	}
	return key, nil
}

// KafkaKey returns the source's Kafka key for a record key of a step in a source stage. The producer's
// partitioner decides its partition.
func (s *Step) KafkaKey(key []byte) []byte {
	return statekey.Part(key, s.PartitionedBy[0])
}

// Partition returns the partition of a record key of a step in a repartition stage, given the partition
// count of that stage's topic.
func (s *Step) Partition(key []byte, partitions int32) int32 {
	parts := statekey.Split(key)
	var deciding []byte
	for _, i := range s.PartitionedBy {
		deciding = statekey.AppendPart(deciding, parts[i])
	}
	return (&statekey.Partitioner{LinedUp: s.LinedUp}).Of(deciding, partitions)
}
