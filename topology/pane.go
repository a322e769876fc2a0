package topology

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/engine/wire"
	"github.com/semel/semel/state"
)

// pane is the entry of one key's window.
type pane struct {
	// generation counts purges. A cell of an earlier generation is absent, so a purge is one write.
	generation int64
	// filled says that a record was added since the last purge.
	filled       bool
	triggerState []byte
	accumulators [][]byte
}

// parse decodes a value, and points into it. An empty value is a new pane.
func (p *pane) parse(value []byte, aggregates int) bool {
	if len(value) == 0 || len(p.accumulators) != aggregates {
		*p = pane{accumulators: append(p.accumulators[:0], make([][]byte, aggregates)...)}
	}
	if len(value) == 0 {
		return true
	}
	r := wire.NewReader(value)
	p.generation, p.filled, p.triggerState = r.Int(), r.Byte() == 1, r.Bytes()
	for i := range p.accumulators {
		p.accumulators[i] = r.Bytes()
	}
	return r.Done()
}

func (p *pane) append(dst []byte) []byte {
	dst = append(binary.AppendVarint(dst, p.generation), 0)
	if p.filled {
		dst[len(dst)-1] = 1
	}
	dst = wire.AppendPresent(dst, p.triggerState)
	for _, accumulator := range p.accumulators {
		dst = wire.AppendPresent(dst, accumulator)
	}
	return dst
}

func (p *pane) purge() {
	if p.filled {
		p.generation, p.filled = p.generation+1, false
		clear(p.accumulators)
	}
}

// openWindow is the window that a processor is working on. It implements aggregate.Cells for one of
// its aggregates at a time.
type openWindow struct {
	pane
	scope  *flow.Scope
	span   statekey.Span
	closes int64
	// key ends in spanPart.
	key, spanPart []byte
	// stored is the entry's value as it was found.
	stored []byte

	step, aggregateName string
	aggregateIndex      int
	cellKey, value      []byte
}

func (w *openWindow) locate(s *flow.Scope, span statekey.Span, grace int64) {
	if span != w.span {
		w.span, w.closes, w.spanPart = span, span.End+grace, statekey.AppendWindow(w.spanPart[:0], span)
	}
	w.scope, w.key = s, append(append(w.key[:0], s.Name...), w.spanPart...)
}

func (w *openWindow) load(aggregates int) (found bool, err error) {
	e, found := w.scope.Get(w.key)
	if w.stored = append(w.stored[:0], e.Value...); !w.parse(w.stored, aggregates) {
		return false, w.scope.Damaged(w.key)
	}
	return found, nil
}

func (w *openWindow) save() {
	if w.value = w.append(w.value[:0]); !bytes.Equal(w.value, w.stored) {
		w.scope.Put(state.Entry{Key: w.key, Value: w.value, Expiry: w.closes, Flags: state.FixedExpiry})
	}
}

func (w *openWindow) keyOf(id []byte) []byte {
	// It goes in the room after the window's key, which saves copying that.
	w.cellKey = append(statekey.AppendNumber(w.key, int64(w.aggregateIndex)), id...)
	w.key = w.cellKey[:len(w.key)]
	return w.cellKey
}

func (w *openWindow) Want(id []byte) { w.scope.Want(w.keyOf(id)) }

func (w *openWindow) Get(id []byte) ([]byte, bool) {
	e, found := w.scope.Get(w.keyOf(id))
	if !found {
		return nil, false
	}
	generation, size := binary.Varint(e.Value)
	if size <= 0 {
		_ = w.scope.Damaged(w.cellKey) // That ends the task.
		return nil, false
	}
	if generation != w.generation {
		return nil, false
	}
	return e.Value[size:], true
}

func (w *openWindow) Put(id, value []byte) {
	w.value = append(binary.AppendVarint(w.value[:0], w.generation), value...)
	w.scope.Put(state.Entry{Key: w.keyOf(id), Value: w.value, Expiry: w.closes, Flags: state.FixedExpiry})
}

func (w *openWindow) Warn(problem string) {
	w.scope.Warn(fmt.Sprintf("step %q, aggregate %q, in a window from %s: %s", w.step, w.aggregateName, flow.FormatTime(w.span.Start), problem))
}
