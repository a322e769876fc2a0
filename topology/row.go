package topology

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/engine/wire"
	"github.com/semel/semel/state"
)

// forgetTag is that of the timer that removes a silent key.
const forgetTag = "f"

// storedRow is what a step keeps for good under a key.
type storedRow struct {
	// time is the row's own, or when its key was last heard of. ForgetAt is that of its timer, or zero.
	time, forgetAt int64
	// key is set only if the state key is shortened. Value is nil in a row that stands for a deletion.
	key, value []byte
	// notes are the step's own.
	notes []byte
}

func (r *storedRow) append(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, r.time), r.forgetAt)
	return wire.AppendPresent(wire.AppendBytes(wire.AppendBytes(dst, r.key), r.value), r.notes)
}

// parse points into the entry's value.
func (r *storedRow) parse(stored []byte) bool {
	in := wire.NewReader(stored)
	*r = storedRow{in.Int(), in.Int(), in.Bytes(), in.Bytes(), in.Bytes()}
	return in.Done()
}

func damagedRow(step string) error {
	return fmt.Errorf("%w: a row of step %q is damaged; empty the store, and it is rebuilt from Kafka", state.ErrUnusable, step)
}

// rowKeeper reads and writes the row of the current key.
type rowKeeper struct {
	storedRow
	scope *flow.Scope
	step  string
	// forgetAfter is zero if keys are kept for ever.
	forgetAfter      int64
	stateKey, buffer []byte
	scratch          flow.Scratch
}

func (k *rowKeeper) locate() []byte {
	k.stateKey = statekey.AppendRow(k.stateKey[:0], k.step, k.scope.Key)
	return k.stateKey
}

func (k *rowKeeper) want() { k.scope.Want(k.locate()) }

// load leaves an empty row if there is none.
func (k *rowKeeper) load() (found bool, err error) {
	e, found := k.scope.Get(k.locate())
	if !found {
		k.storedRow = storedRow{time: state.BeforeTime}
	} else if !k.parse(e.Value) {
		return false, k.scope.Damaged(k.stateKey)
	}
	return found, nil
}

func (k *rowKeeper) save() {
	if k.key = nil; statekey.MayShorten(k.scope.Key) {
		k.key = k.scope.Key
	}
	k.buffer = k.append(k.buffer[:0])
	putLasting(k.scope, k.locate(), k.buffer)
}

func (k *rowKeeper) remove() { removeLasting(k.scope, k.locate()) }

func putLasting(s *flow.Scope, key, value []byte) {
	s.Put(state.Entry{Key: key, Value: value, Expiry: state.Never})
}

func removeLasting(s *flow.Scope, key []byte) {
	s.Put(state.Entry{Key: key, Expiry: state.Never, Flags: state.Removed})
}

// hear notes that the current record has come, and reports whether the key had been silent for too long.
// That is judged by the record's own partition, so it does not depend on when the timer fires.
func (k *rowKeeper) hear() (forgotten bool) {
	now := max(k.scope.Element.Time, k.scope.StreamTime())
	forgotten = k.forgetAfter > 0 && k.time != state.BeforeTime && now >= k.time+k.forgetAfter
	if k.time = max(k.time, now); k.forgetAfter > 0 && (k.forgetAt == 0 || k.forgetAt <= k.scope.StepTime()) {
		k.setTimer(k.time + k.forgetAfter)
	}
	return forgotten
}

func (k *rowKeeper) setTimer(at int64) {
	k.forgetAt = at
	k.scope.SetNextTimer(flow.Timer{Clock: flow.EventTime, At: k.forgetAt, Tag: forgetTag}, 0)
}

// isSilent answers a key's one timer. If a record has come since that was set, it sets the next.
func (k *rowKeeper) isSilent(timer flow.Timer) (bool, error) {
	if found, err := k.load(); !found || k.forgetAfter == 0 || k.forgetAt != timer.At {
		return false, err
	}
	if k.time+k.forgetAfter <= timer.At {
		return true, nil
	}
	k.setTimer(k.time + k.forgetAfter)
	k.save()
	return false, nil
}

// encodeRow returns bytes that are never nil, and last until the next call.
func encodeRow[V any](k *rowKeeper, codec *Codec[V], value V) ([]byte, error) {
	encoded, err := codec.Encode(k.scratch.Lend(), value)
	if k.scratch.Fit(len(encoded)); encoded == nil {
		encoded = []byte{}
	}
	return encoded, err
}

// decodeRow returns nil for nil, and otherwise a value that shares no memory with the state.
func decodeRow[V any](codec *Codec[V], stored []byte) (*V, error) {
	return decodeLentRow(codec, flow.Lender[V]{}, stored)
}

func decodeLentRow[V any](codec *Codec[V], lender flow.Lender[V], stored []byte) (*V, error) {
	if stored == nil {
		return nil, nil
	}
	value, copied := lender.Next(stored)
	if err := codec.decodeOwn(copied, value); err != nil {
		return nil, fmt.Errorf("cannot decode a table's row: %w", err)
	}
	return value, nil
}

// inspectRow returns the Inspect of a step that keeps a row for each key.
func inspectRow(step string, forgetAfter int64, show func(*storedRow) (facts Values, meaning string, err error)) func(engine.KeyQuery) (*engine.KeyState, error) {
	return func(q engine.KeyQuery) (*engine.KeyState, error) {
		entries, err := q.Get([][]byte{statekey.AppendRow(nil, step, q.Key)})
		e, found := entries[0]
		var row storedRow
		switch {
		case err != nil || !found:
			return nil, err
		case !row.parse(e.Value):
			return nil, damagedRow(step)
		case row.value == nil || forgetAfter > 0 && row.time+forgetAfter <= q.StreamTime:
			return nil, nil
		}
		facts, meaning, err := show(&row)
		if forgetAfter > 0 {
			meaning += " The key is forgotten at " + flow.FormatTime(row.time+forgetAfter) + ", unless a record comes."
		}
		return keyState(facts, meaning, err)
	}
}

func keyState(facts Values, meaning string, err error) (*engine.KeyState, error) {
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(facts)
	return &engine.KeyState{State: encoded, Meaning: meaning}, err
}

// shown is a value as it is if that is JSON, and else as a string in base64.
func shown(value []byte) json.RawMessage {
	if json.Valid(value) {
		return value
	}
	return asJSON(value)
}

// asJSON is for types that always encode.
func asJSON[V int64 | []byte | Values](value V) json.RawMessage {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // Results are valid JSON.
	return encoded
}

func (b *Builder) forgetAfter(n *node, d time.Duration) int64 {
	if d == 0 {
		return 0
	}
	n.details = append(n.details, "forgets after "+formatDuration(d))
	return b.millis(n, "ForgetAfter", d, time.Millisecond)
}
