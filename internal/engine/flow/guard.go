package flow

import (
	"cmp"
	"errors"
	"runtime/debug"

	"github.com/semel/semel/internal/engine"
)

// Site names the source, step or sink that a user's function belongs to.
type Site struct{ Name string }

// Try runs a user's function for an element. Every such call goes through here, so that all steps
// treat a panic or an absent server alike.
//
// While the function returns ErrUnavailable, Try waits and calls it again, so it must start afresh
// each time. Any error that Try returns is for Refuse, which ignores it if the task has ended.
func (t *Task) Try(site *Site, e *Element, call func() error) (err error) {
	if t.err != nil {
		return t.err
	}
	returned := false
	defer func() {
		// Even a recover that finds nothing takes time, and this runs several times for each record.
		if t.setRunning(nil); returned {
			return
		}
		if value := recover(); value != nil {
			err = t.recovered(site, e, value)
		}
	}()
	t.setRunning(site)
	if err = call(); err != nil && errors.Is(err, engine.ErrUnavailable) {
		err = t.await(err, call)
	}
	returned = true
	return err
}

func (t *Task) await(err error, call func() error) error {
	if t.config.Await == nil {
		t.fail(err)
		return err
	}
	defer t.pace.resume(t.pace.now())
	pause, done := t.config.Await(err)
	defer done()
	for errors.Is(err, engine.ErrUnavailable) {
		if err = pause(); err != nil {
			t.fail(err)
			return err
		}
		err = call()
	}
	return err
}

func (t *Task) recovered(site *Site, e *Element, value any) error {
	p := &engine.PanicError{
		Step: site.Name, Topic: cmp.Or(e.Origin.Topic, t.stages[0].topic), Partition: e.Origin.Partition, Offset: e.Origin.Offset,
		Value: value, Stack: debug.Stack(),
	}
	if !t.plan.RefusePanics {
		t.fail(p)
		return p
	}
	t.Warn(p.Summary() + "\n" + string(p.Stack))
	refusal := &engine.Refusal{Reason: Panic, Err: errors.New(p.Summary())}
	if t.collecting && t.panicked == nil {
		t.panicked = refusal
		t.panickedOn = *e
	}
	return refusal
}

// dropIfPanicked takes back the actions from the given one on, if a function panicked while they
// were queued, and returns that panic.
func (t *Task) dropIfPanicked(from int) (refusal *engine.Refusal) {
	if refusal, t.panicked = t.panicked, nil; refusal != nil {
		t.actions = t.actions[:from]
	}
	return refusal
}

// setRunning is a plain store, since an atomic one for each call slows a dedup measurably. A reader
// on another goroutine gets some recent pointer, which is all that Running promises.
//
//go:norace
func (t *Task) setRunning(site *Site) { t.running = site }

// Running implements engine.Task.
//
//go:norace
func (t *Task) Running() string {
	if site := t.running; site != nil {
		return site.Name
	}
	return ""
}
