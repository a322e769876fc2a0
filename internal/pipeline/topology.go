package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/pipeline/codec"
	"github.com/semel/semel/internal/pipeline/schema"
	"github.com/semel/semel/topology"
)

// FromFile returns a copy that reads JSON, whatever the source's format, and writes JSON.
func (p *Pipeline) FromFile() *Pipeline {
	v := *p
	v.jsonInput = true
	if v.Sink.Kafka != nil {
		v.Sink.Kafka = &KafkaSink{Topic: v.Sink.Kafka.Topic}
	}
	return &v
}

// Offline is FromFile for a run that reaches no server: records have no Kafka key, and each result
// comes once, whatever the sinks.
func (p *Pipeline) Offline() *Pipeline {
	v := p.FromFile()
	v.Source.Topics, v.Source.KeyedBy, v.Source.IdleAfter = []string{"input"}, "", 0
	v.Sink = Sink{Kafka: &KafkaSink{Topic: "output"}}
	return v
}

// Plan returns the engine's view of the topology.
func (p *Pipeline) Plan() (*engine.Plan, error) {
	t, err := p.Topology()
	if err != nil {
		return nil, err
	}
	return t.Plan(), nil
}

// Topology builds the pipeline's steps. It calls no server.
func (p *Pipeline) Topology() (*topology.Topology, error) {
	encoder, err := p.SinkEncoder()
	if err != nil {
		return nil, err
	}
	b := topology.New(p.Name).Sample(cmp.Or(p.Sample, 1))
	a := &assembly{Pipeline: p, layout: new(codec.Layout), encoder: encoder}
	if err := a.addSource(b); err != nil {
		return nil, err
	}
	for _, step := range p.Steps {
		switch {
		case step.Select != nil:
			err = a.addSelect(step.Select)
		case step.Dedup != nil:
			a.addDedup(step.Dedup)
		case step.Window != nil:
			err = a.addWindow(step.Window)
		default:
			err = a.addFilter(step.Filter)
		}
		if err != nil {
			return nil, err
		}
	}
	a.addSinks()
	return b.Build()
}

// assembly is a topology in the making.
type assembly struct {
	*Pipeline
	stream *topology.Stream[*row]
	// layout gathers the fields that steps read of the stream's rows.
	layout *codec.Layout
	// rewritten says that the rows are no longer the source's records.
	rewritten bool
	encoder   *schema.Encoder
}

func (a *assembly) field(name string, trim, lower bool) topology.Field[*row] {
	field := a.layout.Field(mustPath(name))
	return topology.Field[*row]{Name: name, Trim: trim, Lower: lower, Append: func(dst []byte, r *row) ([]byte, error) { return r.AppendText(dst, field) }}
}

func (a *assembly) addSource(b *topology.Builder) error {
	decode, err := a.sourceDecode()
	if err != nil {
		return err
	}
	streams := make([]*topology.Stream[*row], len(a.Source.Topics))
	for i, topic := range a.Source.Topics {
		streams[i] = topology.From(b, topic, topology.Codec[*row]{Decode: decode, Reuses: true})
		if err := a.configureSource(streams[i]); err != nil {
			return err
		}
	}
	a.stream = topology.Merge(streams...)
	return nil
}

func (a *assembly) configureSource(s *topology.Stream[*row]) error {
	source := &a.Source
	if hasSchema(source.Format) {
		s.Label(source.Format)
	}
	if source.Time != nil {
		format, err := a.timeFormat()
		if err != nil {
			return err
		}
		field := a.layout.Field(mustPath(source.Time.Field))
		s.EventTimeMillis(func(r *row) (int64, error) { return r.Time(field, &format) })
	}
	if source.KeyedBy != "" {
		s.KeyedBy(a.field(source.KeyedBy, false, false))
	}
	if source.TrustTime {
		s.TrustEventTimes()
	} else if source.MaxFuture != defaultMaxFuture {
		s.MaxFuture(source.MaxFuture)
	}
	if source.IdleAfter > 0 {
		s.IdleAfter(source.IdleAfter)
	}
	if size := cmp.Or(source.MaxRecordSize, defaultMaxRecordSize); size != defaultMaxRecordSize {
		s.MaxRecordSize(int(size))
	}
	return nil
}

// timeFormat reads the source's event times.
func (p *Pipeline) timeFormat() (codec.TimeFormat, error) {
	format, err := codec.NewTimeFormat(p.Source.Time.Format, p.Source.Time.Zone)
	format.OrRFC3339 = hasSchema(p.Source.Format)
	return format, err
}

func (a *assembly) sourceDecode() (func([]byte, **row) error, error) {
	layout := a.layout
	decode := func(data []byte, into **row) error { return layout.Scan(&reuse(into).Record, data) }
	decoder, err := a.SourceDecoder()
	if decoder != nil {
		decode = func(data []byte, into **row) error {
			r := reuse(into)
			object, err := decoder.Decode(r.room(), data)
			if err != nil {
				return withSizeReason(err)
			}
			return r.set(object, layout)
		}
	}
	if a.encoder == nil {
		return decode, err
	}
	// A sink's schema that will not do shows at the first record, and not when the first window closes.
	ready := a.encoderReadiness()
	return func(data []byte, into **row) error {
		if err := ready(); err != nil {
			return err
		}
		return decode(data, into)
	}, err
}

func withSizeReason(err error) error {
	if errors.Is(err, schema.ErrTooLarge) {
		return topology.Refuse(topology.TooLarge, err)
	}
	return err
}

// continueWith goes on from a step that writes new rows for the given layout, and leaves as they were
// the fields for which kept is true.
func (a *assembly) continueWith(s *topology.Stream[*row], layout *codec.Layout, kept func(field string) bool) {
	keys := []string{a.Source.KeyedBy}
	for _, step := range a.Steps {
		if keyed := step.Keyed(); keyed != nil {
			keys = append(keys, keyed.Key...)
		}
	}
	keys = slices.DeleteFunc(keys, func(field string) bool { return field == "" || !kept(field) })
	a.layout, a.rewritten = layout, true
	a.stream = s.Keeps(keys...).Through(topology.Codec[*row]{
		Reuses: true,
		Encode: appendRow,
		Decode: func(data []byte, into **row) error { return layout.Scan(&reuse(into).Record, data) },
	})
}

func (a *assembly) addSinks() {
	s, asJSON := a.stream, topology.Codec[*row]{Encode: appendRow}
	if a.NoOutput {
		s = s.Filter(func(*row) bool { return false }).Label("no output")
	}
	switch k := a.Sink.Kafka; {
	case k == nil:
	case a.encoder != nil:
		ready := a.encoderReadiness()
		s.To(k.Topic, topology.Codec[*row]{Encode: func(dst []byte, r *row) ([]byte, error) {
			if err := ready(); err != nil {
				return dst, err
			}
			dst, err := a.encoder.Encode(dst, r.JSON)
			return dst, withSizeReason(err)
		}})
	case k.Format == "" && !a.rewritten:
		s.To(k.Topic, topology.Original[*row]())
	default:
		s.To(k.Topic, asJSON)
	}
	if a.Sink.MySQL != nil || a.Sink.Redis != nil {
		s.ToResults(asJSON)
	}
}

// encoderReadiness returns a check that the sink's schema is at hand, and would lose no field that
// the steps write.
func (a *assembly) encoderReadiness() func() error {
	lacking := sync.OnceValue(func() error {
		if fields := a.encoder.Lacks(a.WrittenFields()...); len(fields) > 0 {
			return fmt.Errorf("the sink's schema is %w: it has no place for %s; register one that has, and restart", topology.ErrUnavailable, strings.Join(fields, ", "))
		}
		return nil
	})
	return func() error {
		if err := a.encoder.Prepare(); err != nil {
			return err
		}
		return lacking()
	}
}
