package shadow

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/runtime/kafka"
)

// recordMatcher compares results by the source record that caused them. It reads the source, which
// alone says what a sample that wrote nothing should have written.
type recordMatcher struct {
	*comparison
	inputs map[uint64]input
	// answered is, by side and source partition, the offset after the last record with a result.
	answered [2][]int64
}

// input is the source records that have one id.
type input struct {
	outcome
	first, last int64
	partition   int32
	warmingUp   bool
}

// examine returns a record's event time, if it reaches a step with state, and whether the shadow took it.
func (c *comparison) examine(probe engine.Probe, r *engine.Record) (eventTime int64, taken bool, err error) {
	eventTime, taken = math.MinInt64, true
	err = probe(*r, time.Now().UnixMilli(), func(name string, key []byte, t int64) {
		eventTime = t
		if slices.ContainsFunc(c.live.Plan.Steps, func(s engine.Step) bool { return s.Sampled && s.Name == name }) {
			taken = statekey.Sampled(key, c.trial.Rules.Share)
		}
	})
	if errors.As(err, new(*engine.Refusal)) {
		err = nil
	}
	return eventTime, taken, err
}

func (m *recordMatcher) prepare(ctx context.Context) (time.Time, error) {
	source, err := m.live.Source(ctx)
	if err != nil {
		return time.Time{}, err
	}
	decoder, err := m.live.Pipeline.SourceDecoder()
	if err != nil {
		return time.Time{}, err
	}
	m.answered = [2][]int64{make([]int64, source.Partitions), make([]int64, source.Partitions)}
	var decoded []byte
	probe, oldest := m.live.Plan.NewProbe(0), time.Now().UnixMilli()
	for partition := range source.Partitions {
		start, end, err := kafka.Bounds(ctx, m.live.Cluster, source.Name, partition)
		if err != nil {
			return time.Time{}, err
		}
		share := maxCompared / int64(source.Partitions)
		reached := m.progress(shadowSide, partition)
		start, end = max(start, at(m.trial.Source, partition), reached-share), min(end, reached+share/4)
		latest := int64(math.MinInt64)
		err = kafka.Read(ctx, m.live.Cluster, source, partition, start, end, func(r *engine.Record) error {
			t, taken, err := m.examine(probe, r)
			if latest = max(latest, t); err != nil || !taken {
				return err
			}
			if t == math.MinInt64 {
				t = latest
			} else {
				oldest = min(oldest, t, r.Timestamp)
			}
			id := fmt.Sprintf("%s/%d/%d", source.Name, partition, r.Offset)
			if len(m.ID) > 0 {
				value, err := decode(decoder, &decoded, r.Value)
				if id = m.fieldID(value); err != nil || id == "" {
					return err
				}
			}
			m.expect(id, partition, r.Offset, t < m.warmEnd)
			return nil
		})
		if err != nil {
			return time.Time{}, err
		}
	}
	return time.UnixMilli(oldest), nil
}

func (m *recordMatcher) progress(side int, partition int32) int64 {
	if partitions := m.sides[side].progress; int(partition) < len(partitions) {
		return partitions[partition].Offset()
	}
	return 0
}

func (m *recordMatcher) expect(id string, partition int32, offset int64, warmingUp bool) {
	hash := xxhash.Sum64String(id)
	in, known := m.inputs[hash]
	if !known || in.partition != partition {
		in.partition, in.first = partition, offset
	}
	in.last, in.warmingUp = offset, in.warmingUp || warmingUp
	m.inputs[hash] = in
}

func (m *recordMatcher) fieldID(value []byte) string {
	if texts, missing := textsAt(value, m.ID); missing == "" {
		return fmt.Sprintf("%q", texts)
	}
	return ""
}

func (m *recordMatcher) identify(r *engine.Record, value []byte) (string, error) {
	if len(m.ID) > 0 {
		return m.fieldID(value), nil
	}
	for _, header := range r.Headers {
		if header.Key == engine.SourceHeader {
			return string(header.Value), nil
		}
	}
	return "", errors.New("this result has no " + engine.SourceHeader + " header; name the fields that identify a record with --id")
}

func (m *recordMatcher) add(id string, side int, hash uint64, _ []byte) error {
	key := xxhash.Sum64String(id)
	if in, expected := m.inputs[key]; expected {
		in.sum[side] += hash
		in.count[side]++
		m.inputs[key] = in
		m.answered[side][in.partition] = max(m.answered[side][in.partition], in.first+1)
	}
	return nil
}

// reached is the source offset below which a side has written all that it will.
func (m *recordMatcher) reached(side int, partition int32) int64 {
	switch {
	case m.sides[side].progress == nil:
		return m.answered[side][partition]
	case len(m.live.Plan.Stages) > 1:
		// Records that have been read may still be on their way to the next step.
		return min(m.progress(side, partition), m.answered[side][partition])
	}
	return m.progress(side, partition)
}

func (m *recordMatcher) settled(report *Report, visit func(uint64, outcome)) {
	for id, in := range m.inputs {
		switch {
		case in.count == [2]int32{}:
		case in.warmingUp:
			report.WarmingUp++
		case in.last >= min(m.reached(liveSide, in.partition), m.reached(shadowSide, in.partition)):
			report.Pending++
		default:
			visit(id, in.outcome)
		}
	}
}
