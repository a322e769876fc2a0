package topology

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/semel/semel/internal/engine/statekey"
)

// TriggerResult is what a Trigger wants done with a window.
type TriggerResult int

const (
	// Continue does nothing.
	Continue TriggerResult = 0
	// Fire emits the window's result so far, unless the window is empty.
	Fire TriggerResult = 1
	// Purge empties the window's aggregates. A window that is empty when it closes gives no result.
	Purge TriggerResult = 2
	// FireAndPurge does both, in that order.
	FireAndPurge = Fire | Purge
)

// Trigger decides when an open window gives early results. It cannot stop the final one. One value
// serves every window, from many goroutines, so it keeps what it knows in TriggerContext.SetState.
type Trigger[T any] interface {
	// OnElement is called after a value was added to the window.
	OnElement(c *TriggerContext, value T) TriggerResult
	// OnEventTime and OnProcessingTime are called for the trigger's timers, while the window is open.
	OnEventTime(c *TriggerContext, at time.Time) TriggerResult
	OnProcessingTime(c *TriggerContext, at time.Time) TriggerResult
	// Clear is called when the window closes. The trigger's state and timers end by themselves.
	Clear(c *TriggerContext)
}

// TriggerContext is a trigger's view of one key's window, during one call.
type TriggerContext struct {
	window  *openWindow
	changed bool
	state   []byte
}

// Key returns the parts of the window's key.
func (c *TriggerContext) Key() []string { return statekey.Split(c.window.scope.Key) }

// Start is the window's first instant.
func (c *TriggerContext) Start() time.Time { return toTime(c.window.span.Start) }

// End is the first instant after the window.
func (c *TriggerContext) End() time.Time { return toTime(c.window.span.End) }

// StreamTime is as in [Context].
func (c *TriggerContext) StreamTime() time.Time { return streamTime(c.window.scope) }

// Now is the wall clock, read once for each batch.
func (c *TriggerContext) Now() time.Time { return toTime(c.window.scope.Now()) }

// Changed reports, in OnElement, whether the value changed one of the window's aggregates.
func (c *TriggerContext) Changed() bool { return c.changed }

// State returns what SetState last stored for the window. A purge leaves it alone. Do not change or
// keep the result.
func (c *TriggerContext) State() []byte { return c.window.triggerState }

// SetState stores a copy of a few bytes with the window.
func (c *TriggerContext) SetState(state []byte) {
	c.state = append(c.state[:0], state...)
	c.window.triggerState = c.state
}

// SetTimer asks for a call to OnEventTime or OnProcessingTime, as [Context.SetTimer] does.
func (c *TriggerContext) SetTimer(clock Clock, at time.Time) {
	c.window.scope.SetTimer(c.timer(clock, at).internal(), c.window.closes)
}

// CancelTimer undoes SetTimer.
func (c *TriggerContext) CancelTimer(clock Clock, at time.Time) {
	c.window.scope.CancelTimer(c.timer(clock, at).internal(), c.window.closes)
}

func (c *TriggerContext) timer(clock Clock, at time.Time) Timer {
	return Timer{clock, at, strconv.FormatInt(c.window.span.Start, 10) + triggerMark}
}

// OnClose is the default trigger, which asks for no early result. Embed it in one of your own, to
// write only the methods that you need.
func OnClose[T any]() Trigger[T] { return onClose[T]{} }

type onClose[T any] struct{}

func (onClose[T]) OnElement(*TriggerContext, T) TriggerResult                { return Continue }
func (onClose[T]) OnEventTime(*TriggerContext, time.Time) TriggerResult      { return Continue }
func (onClose[T]) OnProcessingTime(*TriggerContext, time.Time) TriggerResult { return Continue }
func (onClose[T]) Clear(*TriggerContext)                                     {}

// EachUpdate fires after each record that changes an aggregate.
func EachUpdate[T any]() Trigger[T] { return eachUpdate[T]{} }

type eachUpdate[T any] struct{ onClose[T] }

func (eachUpdate[T]) OnElement(c *TriggerContext, _ T) TriggerResult {
	if c.Changed() {
		return Fire
	}
	return Continue
}

// EveryCount fires after every n records of a window.
func EveryCount[T any](n int) Trigger[T] { return everyCount[T]{n: n} }

type everyCount[T any] struct {
	onClose[T]
	n int
}

func (t everyCount[T]) OnElement(c *TriggerContext, _ T) TriggerResult {
	seen, _ := binary.Uvarint(c.State())
	if seen+1 >= uint64(t.n) {
		c.SetState(nil)
		return Fire
	}
	var encoded [binary.MaxVarintLen64]byte
	c.SetState(binary.AppendUvarint(encoded[:0], seen+1))
	return Continue
}

// Every fires at each multiple of a period on the wall clock, if an aggregate has changed since the
// last time.
func Every[T any](period time.Duration) Trigger[T] { return every[T]{period: period} }

type every[T any] struct {
	onClose[T]
	period time.Duration
}

// timerIsSet is a state that no other built-in trigger leaves behind.
const timerIsSet = "\x00"

func (t every[T]) OnElement(c *TriggerContext, _ T) TriggerResult {
	if c.Changed() && string(c.State()) != timerIsSet {
		c.SetState([]byte(timerIsSet))
		period := t.period.Milliseconds()
		c.SetTimer(ProcessingTime, toTime((c.Now().UnixMilli()/period+1)*period))
	}
	return Continue
}

func (every[T]) OnProcessingTime(c *TriggerContext, _ time.Time) TriggerResult {
	c.SetState(nil)
	return Fire
}

// defineTrigger checks a trigger, and describes it in the node.
func defineTrigger[T any](b *Builder, n *node, trigger Trigger[T]) {
	switch t := trigger.(type) {
	case nil:
		b.require(false, n, "its trigger is nil")
	case onClose[T]:
	case eachUpdate[T]:
		n.details = append(n.details, "early results on each update")
	case everyCount[T]:
		b.require(t.n > 0, n, "EveryCount is %d; give a positive number", t.n)
		n.details = append(n.details, fmt.Sprintf("early results every %d records", t.n))
	case every[T]:
		b.millis(n, "the period of Every", t.period, time.Millisecond)
		n.details = append(n.details, "early results every "+formatDuration(t.period))
	default:
		n.details = append(n.details, "custom trigger")
	}
}
