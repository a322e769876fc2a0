package flow

import "github.com/semel/semel/internal/engine/detach"

// FanOut attaches branches, and returns a receiver that gives each value to all of them, in order.
func FanOut[T any](t *Task, at Place, branches []func(*Task, Place) Receiver[T]) Receiver[T] {
	receivers := make([]Receiver[T], len(branches))
	shared := t.shared
	for i, attach := range branches {
		t.shared = shared || i < len(branches)-1
		receivers[i] = attach(t, at)
	}
	if t.shared = shared; len(receivers) == 1 {
		return receivers[0]
	}
	return func(e *Element, value T) {
		for _, receive := range receivers {
			receive(e, value)
		}
	}
}

// queueing wraps a receiver that keeps values for later. If another branch may change them in the
// meantime, it gets copies.
func queueing[T any](t *Task, receive Receiver[T]) Receiver[T] {
	if !t.shared {
		return receive
	}
	own := detach.Copier[T]()
	return func(e *Element, value T) { receive(e, own(value)) }
}
