package pipeline

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"
)

func (r *reader) readWindow(m *mapping) *Window {
	w := &Window{Keyed: r.readKeyed(m, true)}
	w.Size = m.need("size", "10m").period(Period{})
	switch w.Every = m.get("every").period(w.Size); {
	case w.Size.Duration == 0:
	case w.Every.Duration > w.Size.Duration:
		m.get("every").fail("use a step no longer than size", "is longer than size, so some records would be in no window")
	case (w.Size.Months == 0) != (w.Every.Months == 0):
		m.get("every").fail("give both in months, or neither", "is %s, and size is %s", w.Every, w.Size)
	}
	w.Grace = m.need("grace", "5s, which is how long to wait for late records").duration(0)
	r.checkHorizon(m, w.Size.Duration+w.Grace)
	w.EmitEvery = parsed(m.get("emit"), 0, "use close, update, or a duration such as 10s", func(text string) (time.Duration, error) {
		if w.EmitUpdates = strings.EqualFold(text, "update"); w.EmitUpdates || strings.EqualFold(text, "close") {
			return 0, nil
		}
		return positiveDuration(text)
	})

	var fields outputs
	for _, field := range w.Key {
		fields.add(m.get("key"), field.Output())
	}
	w.Bounds = Bounds{Start: "window_start", End: "window_end", Format: "rfc3339", Zone: time.UTC}
	bounds := m.get("bounds")
	bounds.mapping("bounds: {start: from, end: to, format: datetime, zone: UTC}", func(m *mapping) {
		b := &w.Bounds
		b.Start, b.End = cmp.Or(m.get("start").field(), b.Start), cmp.Or(m.get("end").field(), b.End)
		b.Format, _ = readTimeFormat(m.get("format"), b.Format)
		b.Zone = cmp.Or(m.get("zone").zone(), b.Zone)
		b.Offset = parsed(m.get("offset"), 0, durationHint+", with or without a minus sign", parseOffset)
		if b.Local = m.get("align").oneOf("epoch", "local") == "local"; b.Local && !m.get("zone").present() {
			m.get("align").fail("add zone beside it", "is local, and no zone is named")
		}
	})
	fields.add(bounds, w.Bounds.Start)
	fields.add(bounds, w.Bounds.End)
	const example = "{cars: {distinct: plate}}"
	for _, e := range m.need("aggregate", example).named("aggregate: " + example) {
		fields.add(e.value, e.key)
		e.value.mapping(e.key+": {distinct: plate}", func(m *mapping) { w.Aggregates = append(w.Aggregates, r.readAggregate(m, e.key)) })
	}
	if w.Early() {
		fields.add(m.get("emit"), finalField)
	}
	r.fields = fields
	m.verify("see the limits of a window in docs/pipeline.md", func() error {
		alone := Pipeline{Name: "p", Source: Source{Key: KeyFormat{Format: keyFormats[0]}}, Steps: []Step{{Window: w}}}
		return errorOf(alone.Offline().Topology())
	})
	return w
}

func (r *reader) readAggregate(m *mapping, field string) Aggregate {
	method, missing, capacity, errorRate := m.get("method"), m.get("missing"), m.get("capacity"), m.get("error")
	a := Aggregate{Field: field, Kind: m.exactlyOne("distinct", "count", "sum", "min", "max")}
	switch a.Kind {
	case "":
		return a
	case "count":
		if text := m.need("count", "true").text(); text != "" && !strings.EqualFold(text, "true") {
			m.get("count").fail("write count: true to count records, or distinct: to count a field's values", "must be true")
		}
	default:
		a.Of = r.readField(m.need(a.Kind, "speed"), false)
	}
	if a.Kind == "distinct" {
		a.Method = method.oneOf("exact", "bloom", "hll")
		a.SkipMissing = missing.oneOf("dead_letter", "skip") == "skip"
	} else {
		missing.forbid("remove it: the others always skip a missing value", "belongs to distinct only")
		method.forbid("remove it", "belongs to distinct only")
	}
	if a.Method == "bloom" {
		a.Capacity = m.need("capacity", "1000000, the most distinct values expected in a window").integer(1, 1<<31-1)
		a.Error = parsed(m.need("error", "0.01"), 0, "use a fraction between 0 and 1, such as 0.01", parseFraction)
	} else if !method.present() || strings.EqualFold(method.text(), a.Method) {
		for _, v := range []value{capacity, errorRate} {
			v.forbid("use method: bloom, or remove it", "belongs to a Bloom filter only")
		}
	}
	return a
}

func parseOffset(text string) (time.Duration, error) {
	size, negative := strings.CutPrefix(text, "-")
	d, err := ParseDuration(size)
	if negative {
		d = -d
	}
	return d, err
}

func parseFraction(text string) (float64, error) {
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil || !(0 < fraction && fraction < 1) {
		return 0, errors.New("that is not a fraction between 0 and 1")
	}
	return fraction, nil
}
