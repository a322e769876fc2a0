package topology

import (
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
)

// stepDefinition is all that differs between kinds of stateful step.
type stepDefinition[In, Out any] struct {
	// step needs no Name, Stage, Fields or PartitionedBy. Its Fingerprint is the kind's own part.
	step         engine.Step
	newProcessor func() Processor[In, Out]
	hasTimers    bool
	// hold is how far the step's results may lie behind its stream time.
	hold int64
	// skipsEarly leaves out the early results of a window before it, which would count twice.
	skipsEarly bool
}

// addStep adds a stateful step, after a repartition topic if its key needs one. Define checks the
// step's own settings.
func addStep[In, Out any](k Keyed[In], kind, name string, define func(*node) stepDefinition[In, Out]) *Stream[Out] {
	in, b := k.stream, k.stream.b
	fields, partitionedBy := k.describe(), k.partitionedBy()
	if partitionedBy == nil {
		in = repartition(k, name)
		for i := range fields {
			partitionedBy = append(partitionedBy, i)
		}
	}
	out := derive[In, Out](in, kind, name)
	n := out.node
	k.check(n)
	n.details = []string{"key " + joinFields(fields)}
	d := define(n)
	d.step.Name, d.step.Stage, d.step.Fields, d.step.PartitionedBy = name, n.stage(), fields, partitionedBy
	var deciding []engine.Field
	for _, i := range partitionedBy {
		deciding = append(deciding, fields[i])
	}
	d.step.Fingerprint = fingerprint(kind, fields, b.plan.Stages[n.stage()].Kind, deciding) + d.step.Fingerprint
	n.step, n.feeders = len(b.plan.Steps), []engine.Parent{{Stage: n.stage(), Name: engine.StepParent(name)}}
	b.plan.Steps = append(b.plan.Steps, d.step)

	stateful := func() flow.Stateful[In, Out] {
		s := flow.Stateful[In, Out]{Name: name, AppendKey: k.appendKey, HasTimers: d.hasTimers, SkipsEarly: d.skipsEarly, Hold: d.hold, Share: 1}
		s.NewOperator = func(call *flow.Call[Out]) flow.Operator[In] { return newOperator(d.newProcessor(), call) }
		if b.plan.Steps[n.step].Sampled {
			s.Share = b.share
		}
		return s
	}
	in.consume(func(t *flow.Task, at flow.Place) flow.Receiver[In] {
		return stateful().Attach(t, at, func(at flow.Place) flow.Receiver[Out] { return out.attach(t, at) })
	})
	if in != k.stream {
		sendAcross(k.stream, in, stateful)
	}
	return out
}

func (k Keyed[T]) check(n *node) {
	b := k.stream.b
	b.checkName("the name of a "+n.kind+" step", n.name)
	b.require(!slices.ContainsFunc(b.plan.Steps, func(s engine.Step) bool { return s.Name == n.name }), n,
		"another step has that name, and they would share their state; rename one")
	b.require(len(k.fields) > 0 && len(k.fields) <= statekey.MaxParts, n, "its key has %d parts; give 1 to %d", len(k.fields), statekey.MaxParts)
	for i, field := range k.fields {
		b.require(!field.incomplete(), n, "part %d of its key needs a function", i+1)
	}
}

// repartition adds a stage, and returns the stream that comes out of its topic.
func repartition[T any](k Keyed[T], step string) *Stream[T] {
	s, b := k.stream, k.stream.b
	topic := b.plan.Name + "." + step + ".repartition"
	out := s.passes(derive[T, T](s, "repartition", topic))
	b.require(len(topic) <= maxTopicLength, out.node, "Kafka allows %d characters; shorten the name of the topology or the step", maxTopicLength)
	b.require(s.decodeSource != nil || s.through.complete(), out.node,
		"the values that cross it are no longer the source's; call Through with their codec before KeyBy, or Keeps if the key has not changed")
	b.require(!s.hasTombstones, out.node, "a tombstone cannot follow its key's records through it; put KafkaKey or the field of KeyedBy in the step's key, or skip tombstones")
	out.partitioning, out.bySourceKey = k.describe(), false
	out.partitionedByRecord = slices.ContainsFunc(k.fields, func(f Field[T]) bool { return f.ofRecord != nil })
	b.addStage(out.node, engine.Stage{Kind: engine.Repartition, Topic: topic, Parents: s.node.feeders}, func(t *flow.Task) {
		crossingTo(out).AttachReceiver(t, func(at flow.Place) flow.Receiver[T] { return out.attach(t, at) })
	})
	return out
}

// crossingTo says how values reach the stream that comes out of a repartition topic.
func crossingTo[T any](s *Stream[T]) flow.Crossing[T] {
	crossing := flow.Crossing[T]{To: s.node.stage(), DecodeSource: s.decodeSource, KeepSource: s.node.needsSource}
	if s.through.complete() {
		crossing.Decode = s.through.decodeCrossed
	}
	if s.decodeSource == nil {
		crossing.Encode = s.through.Encode
	}
	return crossing
}

// sendAcross adds the writing side of a repartition topic.
func sendAcross[In, Out any](from, to *Stream[In], stateful func() flow.Stateful[In, Out]) {
	from.consume(func(t *flow.Task, at flow.Place) flow.Receiver[In] {
		if t.Probing() {
			return to.attach(t, at)
		}
		return stateful().AttachSender(t, at, crossingTo(to))
	})
}
