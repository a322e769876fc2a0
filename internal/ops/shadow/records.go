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
	answered [2]map[place]int64
}

// input is the source records that have one id.
type input struct {
	outcome
	first, last int64
	place       place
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
	decoder, err := m.live.Pipeline.SourceDecoder()
	if err != nil {
		return time.Time{}, err
	}
	m.answered = [2]map[place]int64{{}, {}}
	var decoded []byte
	oldest := time.Now().UnixMilli()
	err = m.eachSourcePartition(ctx, func(s sourcePartition) error {
		share, reached := maxCompared/int64(s.among), m.progress(shadowSide, s.place)
		latest := int64(math.MinInt64)
		return kafka.Read(ctx, m.live.Cluster, s.Topic, s.partition, max(s.start, reached-share), min(s.end, reached+share/4), func(r *engine.Record) error {
			t, taken, err := m.examine(s.probe, r)
			if latest = max(latest, t); err != nil || !taken {
				return err
			}
			if t == math.MinInt64 {
				t = latest
			} else {
				oldest = min(oldest, t, r.Timestamp)
			}
			id := fmt.Sprintf("%s/%d/%d", s.topic, s.partition, r.Offset)
			if len(m.ID) > 0 {
				value, err := decode(decoder, &decoded, r)
				if id = m.fieldID(value); err != nil || id == "" {
					return err
				}
			}
			m.expect(id, s.place, r.Offset, t < m.warmEnd)
			return nil
		})
	})
	return time.UnixMilli(oldest), err
}

func (m *recordMatcher) progress(side int, p place) int64 {
	if partitions := m.sides[side].progress; int(p.partition) < len(partitions) {
		return partitions[p.partition].Offset(p.topic)
	}
	return 0
}

func (m *recordMatcher) expect(id string, p place, offset int64, warmingUp bool) {
	hash := xxhash.Sum64String(id)
	in, known := m.inputs[hash]
	if !known || in.place != p {
		in.place, in.first = p, offset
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
		m.answered[side][in.place] = max(m.answered[side][in.place], in.first+1)
	}
	return nil
}

// reached is the source offset below which a side has written all that it will.
func (m *recordMatcher) reached(side int, p place) int64 {
	switch {
	case m.sides[side].progress == nil:
		return m.answered[side][p]
	case slices.ContainsFunc(m.live.Plan.Stages, func(s engine.Stage) bool { return s.Kind == engine.Repartition }):
		// Records that have been read may still be on their way to the next step.
		return min(m.progress(side, p), m.answered[side][p])
	}
	return m.progress(side, p)
}

func (m *recordMatcher) settled(report *Report, visit func(uint64, outcome)) {
	for id, in := range m.inputs {
		switch {
		case in.count == [2]int32{}:
		case in.warmingUp:
			report.WarmingUp++
		case in.last >= min(m.reached(liveSide, in.place), m.reached(shadowSide, in.place)):
			report.Pending++
		default:
			visit(id, in.outcome)
		}
	}
}
