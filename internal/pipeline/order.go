package pipeline

import (
	"fmt"
	"slices"

	"github.com/semel/semel/internal/engine"
)

const keepOrderHint = "put {expr: kafka_key()} in its key, or the field of source.keyed_by, and read one topic"

// repartitioned lists the stateful steps that records reach through a repartition topic.
func (p *Pipeline) repartitioned() (steps []engine.Step) {
	v := p.FromFile()
	v.Source.Tombstones, v.Sink = "skip", Sink{Kafka: []KafkaSink{{Topic: p.Name + ".checked"}}}
	plan, err := v.Plan()
	if err != nil {
		return nil // Whoever builds the pipeline reports it.
	}
	return slices.DeleteFunc(slices.Clone(plan.Steps), func(s engine.Step) bool { return plan.Stages[s.Stage].Kind == engine.Source })
}

// Warnings lists what is valid, and may yet surprise.
func (p *Pipeline) Warnings() (warnings []string) {
	for _, step := range p.repartitioned() {
		if step.Dedup == nil {
			break
		}
		warnings = append(warnings, fmt.Sprintf("the dedup %q passes records through a repartition topic, so those of one Kafka key may change order; if that matters, %s", step.Name, keepOrderHint))
	}
	return warnings
}

// checkPassing refuses what would keep a tombstone from deleting its key's last record.
func (r *reader) checkPassing() {
	if steps := r.repartitioned(); len(steps) > 0 {
		r.tombstones.fail("use skip; or for that step, "+keepOrderHint, "is pass, and step %q repartitions, so a tombstone could overtake its key's records", steps[0].Name)
	}
	if r.Sink.hasDatabase() {
		r.tombstones.fail("use skip", "is pass, and a tombstone names no window, so it has no row to delete in MySQL or Redis")
	}
	for _, sink := range r.Sink.Kafka {
		if len(sink.Key.reads()) > 0 && !r.isKeyedBy(sink.Key) {
			r.tombstones.fail("make the key of kafka_key() or kafka_header(), or use skip and delete_when", "is pass, and a tombstone has no fields for the key of the sink %s", sink.Topic)
		}
	}
}

// isKeyedBy reports whether a field of the results still is the one that the Kafka key holds.
func (p *Pipeline) isKeyedBy(f Field) bool {
	return f.Path != "" && f.Path == p.Source.KeyedBy &&
		!slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Window != nil || !s.keeps(mustPath(f.Path)) })
}
