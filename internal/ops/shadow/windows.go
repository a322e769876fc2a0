package shadow

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/semel/semel/internal/base/jsonvalue"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/ops/admin"
	"github.com/semel/semel/internal/pipeline"
	"github.com/semel/semel/internal/pipeline/codec"
)

// windowMatcher compares the final results of each key's windows.
type windowMatcher struct {
	*comparison
	step *engine.Step
	// fields are the key's, then the window's start.
	fields  []codec.Path
	format  codec.TimeFormat
	windows map[uint64]window
	// latest is the last window start that each side has written: overall, and for each key.
	latest      [2]int64
	latestOfKey map[uint64][2]int64
}

type window struct {
	outcome
	key   uint64
	start int64
}

func newWindowMatcher(c *comparison, w *pipeline.Window) (_ *windowMatcher, err error) {
	m := &windowMatcher{comparison: c, fields: c.ID, windows: map[uint64]window{}, latestOfKey: map[uint64][2]int64{}}
	m.step = &c.live.Plan.Steps[slices.IndexFunc(c.live.Plan.Steps, func(s engine.Step) bool { return s.Name == w.Name })]
	if len(c.ID) == 0 {
		for _, field := range append(w.KeyFields(), w.Bounds.Start) {
			path, err := codec.ParsePath(field)
			if err != nil {
				return nil, err
			}
			m.fields = append(m.fields, path)
		}
	} else if len(c.ID) != len(m.step.Fields)+1 {
		return nil, admin.BadRequest(fmt.Sprintf("for windows, --id names the results' fields for the key %v, and then the window's start", m.step.Fields))
	}
	m.format, err = codec.NewTimeFormat(w.Bounds.Format, w.Bounds.Zone)
	return m, err
}

func (m *windowMatcher) prepare(context.Context) (time.Time, error) {
	return time.UnixMilli(max(m.warmEnd, 0)), nil
}

func (m *windowMatcher) parse(value []byte) (texts []string, key []byte, start int64, err error) {
	texts, missing := textsAt(value, m.fields)
	if missing != "" {
		return nil, nil, 0, fmt.Errorf("this result has no %s; name the fields for the key and the window's start with --id", missing)
	}
	last := len(texts) - 1
	start, ok := m.format.Parse([]byte(texts[last]))
	if !ok {
		return nil, nil, 0, fmt.Errorf("the window's start %q is not in the format of the step's bounds; set bounds.format as the live job writes it", texts[last])
	}
	key, err = m.step.Key(texts[:last])
	return texts[:last], key, start, err
}

func (m *windowMatcher) identify(_ *engine.Record, value []byte) (string, error) {
	if value == nil || string(jsonvalue.Parse(value).At("final").Raw()) == "false" {
		return "", nil
	}
	texts, key, start, err := m.parse(value)
	if err != nil || !statekey.Sampled(key, m.trial.Rules.Share) {
		return "", err
	}
	return fmt.Sprintf("%q from %s", texts, time.UnixMilli(start).UTC().Format(time.RFC3339Nano)), nil
}

func (m *windowMatcher) add(id string, side int, hash uint64, value []byte) error {
	if len(m.windows) == maxCompared {
		return fmt.Errorf("there are more than %d windows to compare; leave out the older ones with a longer --warm-up", maxCompared)
	}
	_, key, start, err := m.parse(value)
	w := m.windows[xxhash.Sum64String(id)]
	// The last one counts, as another system may write a running value.
	w.key, w.start, w.sum[side], w.count[side] = xxhash.Sum64(key), start, hash, 1
	m.windows[xxhash.Sum64String(id)] = w
	ofKey := m.latestOfKey[w.key]
	ofKey[side], m.latest[side] = max(ofKey[side], start), max(m.latest[side], start)
	m.latestOfKey[w.key] = ofKey
	return err
}

// closedThrough is the stream time that all of a side's partitions have reached, if that is known.
func (m *windowMatcher) closedThrough(side int) int64 {
	if m.sides[side].progress == nil {
		return math.MinInt64
	}
	through := int64(math.MaxInt64)
	for _, p := range m.sides[side].progress {
		through = min(through, p.StepTime(m.step.Name))
	}
	return through
}

func (m *windowMatcher) settled(report *Report, visit func(uint64, outcome)) {
	closed := [2]int64{m.closedThrough(liveSide), m.closedThrough(shadowSide)}
	for id, w := range m.windows {
		closes := m.step.Windows.Latest(w.start).End + m.step.Windows.Grace
		done := func(side int) bool {
			return w.count[side] > 0 || closed[side] >= closes || m.latestOfKey[w.key][side] > w.start || m.latest[side] > closes
		}
		switch {
		case w.start < m.warmEnd:
			report.WarmingUp++
		case done(liveSide) && done(shadowSide):
			visit(id, w.outcome)
		default:
			report.Pending++
		}
	}
}
