package topology

import (
	"slices"
	"strconv"

	"github.com/semel/semel/internal/engine/flow"
)

// Merge returns one stream with the values of all the given ones, of which there must be at least one.
// Each partition of each source keeps its order and its own stream time; there is no order among them.
//
// The sources may differ in partition count and partitioner, so the next stateful step gets a
// repartition topic, and its time waits for the slowest partition of them all. Only streams that
// parted with no stateful step since stay where they are. If a step has made or changed the values of
// any of the streams, call Through on the result.
func Merge[T any](streams ...*Stream[T]) *Stream[T] {
	if len(streams) == 0 {
		panic("topology: Merge needs a stream")
	}
	if len(streams) == 1 {
		return streams[0]
	}
	b, first := streams[0].b, streams[0]
	parents := make([]*node, len(streams))
	for i, s := range streams {
		parents[i] = s.node
	}
	b.merges++
	number := b.merges
	out := &Stream[T]{b: b, node: b.addNode("merge", strconv.Itoa(number), parents...)}
	out.hasSource = !slices.ContainsFunc(streams, func(s *Stream[T]) bool { return !s.hasSource })
	out.decodeSource = sourceDecoders(streams)
	out.sourceReuses = !slices.ContainsFunc(streams, func(s *Stream[T]) bool { return !s.sourceReuses })
	if len(out.node.feeders) == 1 && !slices.ContainsFunc(streams, func(s *Stream[T]) bool { return !slices.Equal(s.partitioning, first.partitioning) }) {
		out.partitioning, out.inherited = first.partitioning, first.partitioning
	}
	out.bySourceKey, out.stamp = len(out.node.feeders) == 1, first.stamp
	for i, s := range streams {
		out.bySourceKey, out.hasTombstones = out.bySourceKey && s.bySourceKey, out.hasTombstones || s.hasTombstones
		out.partitionedByRecord, out.decodesRecord = out.partitionedByRecord || s.partitionedByRecord, out.decodesRecord || s.decodesRecord
		out.onlyEarly, out.timeFromValue = out.onlyEarly || s.onlyEarly, out.timeFromValue || s.timeFromValue
		b.require(s.stamp == first.stamp, out.node, "its streams differ in the timestamp that sinks write; choose that after the merge")
		b.require(s.b == b, out.node, "stream %d belongs to another topology", i+1)
		b.require(!slices.Contains(streams[:i], s), out.node, "stream %d is given twice, which would double its records", i+1)
		s.consume(func(t *flow.Task, at flow.Place) flow.Receiver[T] {
			return flow.Join(t, number, at, func() flow.Receiver[T] { return out.attach(t, at) })
		})
	}
	return out
}

// sourceDecoders joins the streams' decodeSource. It is nil unless each has one.
func sourceDecoders[T any](streams []*Stream[T]) (byStage []flow.Decode[T]) {
	for _, s := range streams {
		if s.decodeSource == nil {
			return nil
		}
		for stage, decode := range s.decodeSource {
			if stage == len(byStage) {
				byStage = append(byStage, nil)
			}
			if decode != nil {
				byStage[stage] = decode
			}
		}
	}
	return byStage
}
