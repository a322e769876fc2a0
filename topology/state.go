package topology

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/engine/wire"
	"github.com/semel/semel/state"
)

// maxUsualStates bounds the names that are read ahead for every record.
const maxUsualStates = 8

// Scope is any [Context].
type Scope interface{ keyStates() *keyStates }

// State is a value that a Processor keeps for each key, in the same transaction as its output.
type State[V any] struct {
	// Name tells a step's states apart. It is stored.
	Name  string
	Codec Codec[V]
	// TTL is how long the value lasts, in stream time, after the later of the event time and the
	// stream time at which it was set. It must be positive, and shorter than the state's retention.
	// Otherwise the run ends at the state's first use, or does not start if a [StateUser] lists it.
	TTL time.Duration

	item string
}

// AnyState is a [State] of any type.
type AnyState interface {
	lifetime() time.Duration
	check(retention time.Duration) error
}

// StateUser is what a Processor may also implement, to have its states checked before any record.
type StateUser interface{ States() []AnyState }

// Item returns one of many values under the state's name, as in a map. Read items ahead with
// Prefetch, or each may cost a call to the store.
func (s State[V]) Item(id string) State[V] {
	s.item += string(statekey.Join(id))
	return s
}

// Prefetch, called in Prepare, has the value read together with those of the whole batch. States
// that are not items need no call: they are read ahead from their first use on.
func (s State[V]) Prefetch(c Scope) {
	k := c.keyStates()
	k.scope.Want(k.keyOf(s.Name, s.item))
}

// Get returns the key's value, and whether it has one.
func (s State[V]) Get(c Scope) (value V, found bool, err error) {
	k := c.keyStates()
	if err := s.check(k.scope.Retention()); err != nil {
		return value, false, k.scope.Mistake(err)
	}
	data, _ := k.read(s.Name, s.item)
	if data == nil {
		return value, false, nil
	}
	// The codec may point into its input, and the value may be emitted.
	if err := s.Codec.decodeOwn(bytes.Clone(data), &value); err != nil {
		return value, false, k.codecFailed("decode", s.Name, err)
	}
	return value, true, nil
}

// Set stores the key's value.
func (s State[V]) Set(c Scope, value V) error {
	k := c.keyStates()
	if err := s.check(k.scope.Retention()); err != nil {
		return k.scope.Mistake(err)
	}
	data, err := s.Codec.Encode(k.scratch.Lend(), value)
	if err != nil {
		return k.codecFailed("encode", s.Name, err)
	}
	if k.scratch.Fit(len(data)); data == nil {
		data = []byte{}
	}
	_, stored := k.read(s.Name, s.item)
	k.write(data, max(k.scope.Element.Time, k.scope.StreamTime())+s.TTL.Milliseconds(), stored)
	return nil
}

// Clear removes the key's value.
func (s State[V]) Clear(c Scope) {
	k := c.keyStates()
	if data, stored := k.read(s.Name, s.item); data != nil {
		k.write(nil, stored, stored)
	}
}

func (s State[V]) lifetime() time.Duration { return s.TTL }

// check takes a zero retention for one that is not known.
func (s State[V]) check(retention time.Duration) error {
	switch {
	case !s.Codec.complete():
		return fmt.Errorf("the state %q needs a codec that both encodes and decodes", s.Name)
	case s.TTL < time.Millisecond:
		return fmt.Errorf("the state %q needs a TTL of a millisecond or more", s.Name)
	case retention > 0 && s.TTL >= retention:
		return fmt.Errorf("the state %q has a TTL of %s, and retention is %s; raise the retention", s.Name, s.TTL, retention)
	}
	return nil
}

// keyStates reads and writes the entries of States. An entry's expiry may never decrease, so a
// cleared value stays as an entry, and each entry holds its value's own expiry.
type keyStates struct {
	scope      *flow.Scope
	usual      []string
	key, value []byte
	scratch    flow.Scratch
}

// codecFailed makes the task wait for an absent server even if the processor drops the error.
func (k *keyStates) codecFailed(doing, name string, err error) error {
	if err = fmt.Errorf("cannot %s the state %q: %w", doing, name, err); errors.Is(err, ErrUnavailable) {
		k.scope.Refuse(err)
	}
	return err
}

func (k *keyStates) keyOf(name, item string) []byte {
	k.value = append(statekey.AppendPart(k.value[:0], name), item...)
	k.key = statekey.AppendShortened(append(k.key[:0], k.scope.Name...), k.value)
	return k.key
}

func (k *keyStates) prefetchUsual() {
	for _, name := range k.usual {
		k.scope.Want(k.keyOf(name, ""))
	}
}

// read returns a value, which is nil if there is none, and its entry's expiry.
func (k *keyStates) read(name, item string) (data []byte, stored int64) {
	if item == "" && len(k.usual) < maxUsualStates && !slices.Contains(k.usual, name) {
		k.usual = append(k.usual, name)
	}
	key := k.keyOf(name, item)
	if len(key) > state.MaxKeySize {
		k.scope.Refuse(flow.Refusef(flow.TooLarge, "the key of the state %q has %d bytes, and the limit is %d", name, len(key), state.MaxKeySize))
		return nil, state.BeforeTime
	}
	e, found := k.scope.Latest(key)
	if !found {
		return nil, state.BeforeTime
	}
	r := wire.NewReader(e.Value)
	expiry, data := e.Expiry-r.Int(), r.Bytes()
	if !r.Done() {
		_ = k.scope.Damaged(key) // That ends the task.
	}
	if k.scope.Expired(expiry) {
		data = nil
	}
	return data, e.Expiry
}

// write replaces the entry that was read last.
func (k *keyStates) write(data []byte, expiry, stored int64) {
	stored = max(stored, expiry)
	k.value = wire.AppendBytes(binary.AppendVarint(k.value[:0], stored-expiry), data)
	k.scope.Put(state.Entry{Key: k.key, Value: k.value, Expiry: stored})
}
