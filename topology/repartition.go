package topology

import (
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

// repartition adds a stage, and returns the stream that comes out of its topic.
func repartition[T any](k Keyed[T], step string) *Stream[T] {
	s := k.stream
	out := s.passes(derive[T, T](s, "repartition", ""))
	s.requireCodec(out.node)
	s.requireNoTombstones(out.node)
	startStage(out, k, step, s.node.feeders, func(t *flow.Task, downstream func(flow.Place) flow.Receiver[T]) {
		crossingTo(out, out.node).AttachReceiver(t, nil, downstream)
	})
	return out
}

// startStage makes a stream the one that comes out of a step's repartition topic, spread by a key.
func startStage[T, K any](out *Stream[T], by Keyed[K], step string, parents []engine.Parent, receive func(*flow.Task, func(flow.Place) flow.Receiver[T])) {
	b, topic := out.b, out.b.plan.Name+"."+step+".repartition"
	out.node.name = topic
	b.require(len(topic) <= maxTopicLength, out.node, "Kafka allows %d characters; shorten the name of the topology or the step", maxTopicLength)
	out.partitioning, out.bySourceKey = by.describe(), false
	out.partitionedByRecord = slices.ContainsFunc(by.fields, func(f Field[K]) bool { return f.ofRecord != nil })
	b.addStage(out.node, engine.Stage{Kind: engine.Repartition, Topic: topic, Parents: parents}, func(t *flow.Task) {
		receive(t, func(at flow.Place) flow.Receiver[T] { return out.attach(t, at) })
	})
}

// requireCodec is for a node that sends the stream's values through a topic, or keeps them in its state.
func (s *Stream[T]) requireCodec(n *node) {
	s.b.require(s.decodeSource != nil || s.through.complete(), n,
		"the values that cross it are no longer the source's; call Through with their codec before KeyBy, or Keeps if the key has not changed")
}

func (s *Stream[T]) requireNoTombstones(n *node) {
	s.b.require(!s.hasTombstones, n, "a tombstone cannot follow its key's records through it; put KafkaKey or the field of KeyedBy in the step's key, or skip tombstones")
}

// crossingTo says how a stream's values reach the stage of a node, or that node's state.
func crossingTo[T any](s *Stream[T], to *node) flow.Crossing[T] {
	crossing := flow.Crossing[T]{To: to.stage(), DecodeSource: s.decodeSource, KeepSource: to.needsSource}
	crossing.Reuses = s.decodeSource == nil || s.sourceReuses
	if s.through.complete() {
		crossing.Decode, crossing.Reuses = s.through.decodeCrossed, crossing.Reuses && s.through.Reuses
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
		return stateful().AttachSender(t, at, crossingTo(to, to.node))
	})
}
