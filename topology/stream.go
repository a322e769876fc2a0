package topology

import (
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

// Stream is the values that a source or step gives. It may feed any number of steps and sinks,
// which then share each value.
type Stream[T any] struct {
	b         *Builder
	node      *node
	consumers []func(*flow.Task, flow.Place) flow.Receiver[T]
	meters    []string
	// source is set on the stream that From returns.
	source *flow.Source[T]

	// partitioning lists the fields that decide a value's partition. Inherited is what it was before
	// this step, which may have changed those fields.
	partitioning, inherited []engine.Field
	// decodeSource is set while the source record's bytes still give the value. It is by stage.
	decodeSource []flow.Decode[T]
	through      Codec[T]
	// hasSource says that each value stands for one source record.
	hasSource bool
	traits
}

// traits are what a stream takes over from the one before it.
type traits struct {
	// bySourceKey says that each value still has its source record's Kafka key, and is on that partition.
	bySourceKey bool
	// partitionedByRecord and decodesRecord say that partitioning, and decodeSource, read the key or headers.
	partitionedByRecord, decodesRecord bool
	hasTombstones                      bool
	stamp                              flow.Stamp
	// hasEarly says that the last window may give several results for one key and span.
	hasEarly bool
	// onlyEarly says that no value is known to be final, as with running totals.
	onlyEarly bool
	// timeFromValue says that the source's event time is not its Kafka timestamp.
	timeFromValue bool
	// sourceReuses is Codec.Reuses for decodeSource.
	sourceReuses bool
}

// derive adds a step that makes new values of a stream's.
func derive[In, Out any](s *Stream[In], kind, name string) *Stream[Out] {
	return &Stream[Out]{b: s.b, node: s.b.addNode(kind, name, s.node), inherited: s.partitioning, hasSource: s.hasSource, traits: s.traits}
}

// passes says that the step which gives out passes values of s on unchanged.
func (s *Stream[T]) passes(out *Stream[T]) *Stream[T] {
	out.partitioning, out.decodeSource, out.through, out.hasSource = out.inherited, s.decodeSource, s.through, s.hasSource
	return out
}

// dropSource says that the step makes values by itself, which have the step's key and no headers.
func (s *Stream[T]) dropSource() {
	s.hasSource = false
	s.forgetRecord()
}

func (s *Stream[T]) requireFinal(n *node) {
	s.b.require(!s.onlyEarly, n, "it counts only final results, and a running total has none, nor a join with early results as its second input; put it before that step, or give it final results")
}

func (s *Stream[T]) consume(attach func(*flow.Task, flow.Place) flow.Receiver[T]) {
	s.consumers = append(s.consumers, attach)
}

// attach adds all that follows the stream to a task.
func (s *Stream[T]) attach(t *flow.Task, at flow.Place) flow.Receiver[T] {
	next := flow.FanOut(t, at, s.consumers)
	for _, name := range s.meters {
		next = flow.Metered(t, name, next)
	}
	return next
}

// Meter has the stream's values counted under a name, in each processor.Commit.
func (s *Stream[T]) Meter(name string) *Stream[T] {
	s.b.checkOpen()
	s.meters = append(s.meters, name)
	return s
}

// Label adds text to the step's line in Describe and Mermaid.
func (s *Stream[T]) Label(text string) *Stream[T] {
	s.b.checkOpen()
	s.node.label = text
	return s
}

// Keeps says that the step left the fields with these names, and no others, as they were. If they
// include those that the stream is partitioned by, a later key that has them needs no repartition
// topic. Without it, a map, window or processor is taken to keep none. Semel cannot check this: a
// wrong name spreads one key's state over several partitions.
func (s *Stream[T]) Keeps(names ...string) *Stream[T] {
	s.b.checkOpen()
	s.b.require(s.source == nil && len(s.consumers) == 0, s.node, "call Keeps straight after the step that it describes")
	s.partitioning = s.inherited
	if slices.ContainsFunc(s.inherited, func(f engine.Field) bool { return !slices.Contains(names, f.Name) }) {
		s.partitioning = nil
	}
	return s
}

// Through gives the codec with which values that a step has made or changed cross a repartition
// topic. Unchanged values cross as their source records.
func (s *Stream[T]) Through(codec Codec[T]) *Stream[T] {
	s.b.checkOpen()
	s.b.require(codec.complete(), s.node, "Through needs a codec that both encodes and decodes")
	s.through = codec
	return s
}

// To writes the stream to a topic. A record keeps its source record's key and headers. The key of a
// window's result is the text of its key, or a JSON array if that has several parts.
func (s *Stream[T]) To(topic string, codec Codec[T]) {
	s.b.checkName("the sink topic", topic)
	n := s.b.addNode("sink", topic, s.node)
	if !slices.Contains(s.b.plan.Sinks, topic) {
		s.b.plan.Sinks = append(s.b.plan.Sinks, topic)
	}
	s.sink(n, slices.Index(s.b.plan.Sinks, topic), codec)
}

// ToResults writes the stream to the results topic, which the processor's database sinks follow.
func (s *Stream[T]) ToResults(codec Codec[T]) {
	n := s.b.addNode("results", s.b.plan.Name+".results", s.node)
	s.b.plan.HasResults, n.feedsRows = true, true
	s.sink(n, flow.ResultsTopic, codec)
}

func (s *Stream[T]) sink(n *node, index int, codec Codec[T]) {
	n.mayEnd, n.needsSource = true, codec.original
	s.b.require(codec.original || codec.Encode != nil, n, "its codec cannot encode")
	s.b.require(!codec.original || s.hasSource, n, "a window or timer gives values with no source record, so Original has nothing to write; use another codec")
	s.consume(func(t *flow.Task, _ flow.Place) flow.Receiver[T] {
		sink := flow.Sink[T]{Index: index, Encode: codec.Encode, Stamp: s.stamp}
		if codec.Deletes != nil {
			sink.Deletes = func(e *flow.Element, value T) (bool, error) { return codec.Deletes(infoOf(e, t.Now), value) }
		}
		return sink.Attach(t)
	})
}
