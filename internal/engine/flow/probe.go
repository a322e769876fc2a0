package flow

import (
	"slices"

	"github.com/semel/semel/internal/engine"
)

// NewProbe returns an engine.Probe. Attach adds what follows the source, without repartitioning, to a task.
func NewProbe(plan *engine.Plan, source int, attach func(*Task)) engine.Probe {
	config := engine.TaskConfig{Partitions: slices.Repeat([]int32{1}, len(plan.Stages))}
	t, err := NewTask(plan, config, DefaultLimits)
	if err != nil {
		return func(engine.Record, int64, func(string, []byte, int64)) error { return err }
	}
	var refusal error
	t.refuse = func(_ *Element, r *engine.Refusal) { refusal = r }
	t.probe = func(string, []byte, int64) {}
	attach(t)
	batch := make([]engine.Record, 1)
	return func(r engine.Record, now int64, found func(string, []byte, int64)) error {
		defer t.endBatch()
		batch[0], t.Now, t.probe, t.err, refusal = r, now, found, nil, nil
		if err := t.collect(t.stages[source], batch); err != nil {
			return err
		}
		return refusal
	}
}

// Probing reports that the task only finds keys, so that nothing is repartitioned.
func (t *Task) Probing() bool { return t.probe != nil }

func (r *runner[In, Out]) probe(e *Element, value In) {
	if r.passes(e) {
		return
	}
	r.clear()
	q := extend(&r.queue)
	q.element, q.value = *e, value
	if err := r.call.task.Try(&r.site, e, func() error { return r.identify(q) }); err != nil {
		r.call.task.Refuse(e, MissingKey, err)
	} else if !q.sampledOut {
		r.call.task.probe(r.Name, q.key, e.Time)
	}
}
