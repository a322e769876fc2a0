package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/semel/semel/internal/pipeline/codec"
)

const (
	defaultDedupGrace = 24 * time.Hour
	defaultMarkField  = "is_deduplicated"
	finalField        = "final"

	maxSteps     = 100
	maxFields    = 1000
	maxKeyFields = 32
)

func (r *reader) readSteps(v value) {
	if v.present() && isNull(v.node) {
		return
	}
	before, items := len(v.doc.problems), v.list()
	if len(items) > maxSteps {
		v.fail("split the pipeline in two", "has more than %d steps", maxSteps)
		items = nil
	}
	for _, item := range items {
		var step Step
		clean := len(v.doc.problems)
		item.mapping("- dedup: {name: seen, key: id, within: 1h}", func(m *mapping) { step = r.readStep(m) })
		if len(v.doc.problems) > clean {
			r.fields = nil
		}
		r.Steps = append(r.Steps, step)
	}
	r.stepsBroken = len(v.doc.problems) > before
}

func (r *reader) readStep(m *mapping) (step Step) {
	switch m.exactlyOne("filter", "select", "dedup", "window") {
	case "filter":
		step.Filter = r.readExpression(m.need("filter", `type != "ping"`), codec.CompileCondition)
	case "select":
		step.Select = r.readSelect(m.get("select"))
	case "dedup":
		m.get("dedup").mapping("dedup: {name: seen, key: id, within: 1h}", func(m *mapping) { step.Dedup = r.readDedup(m) })
	case "window":
		const example = "window: {name: cars, key: area, size: 10m, grace: 5s, aggregate: {cars: {distinct: plate}}}"
		m.get("window").mapping(example, func(m *mapping) { step.Window = r.readWindow(m) })
	}
	return step
}

func (r *reader) readExpression(v value, compile func(string) (*codec.Expression, error)) string {
	source := v.text()
	if source == "" {
		return ""
	}
	expression, err := compile(source)
	if err != nil {
		hint := `write an expr-lang expression, such as type != "ping" && amount > 0`
		if unknown, ok := errors.AsType[*codec.UnknownFunction](err); ok {
			hint = didYouMean(unknown.Name, unknown.Known, "use a function of expr-lang, such as lower, trim, string or now")
		}
		v.fail(hint, "is not a valid expression: %v", err)
		return source
	}
	for _, path := range expression.Paths {
		r.checkKnown(v, path.String())
	}
	return source
}

// checkKnown reports a field that an earlier select or window has left out.
func (r *reader) checkKnown(v value, field string) {
	path, err := codec.ParsePath(field)
	if err != nil || r.fields == nil || slices.ContainsFunc(r.fields, func(p codec.Path) bool { return overlap(p, path) }) {
		return
	}
	names := make([]string, len(r.fields))
	for i, p := range r.fields {
		names[i] = p.String()
	}
	v.fail(didYouMean(field, names, "the fields here are "+strings.Join(names, ", ")), "reads %q, which the steps before it do not give", field)
}

func overlap(a, b codec.Path) bool { return a.Covers(b) || b.Covers(a) }

func (r *reader) readInput(v value) string {
	field := v.field()
	r.checkKnown(v, field)
	return field
}

// outputs gathers the fields of the record that a step writes.
type outputs []codec.Path

func (o *outputs) add(v value, field string) {
	path, err := codec.ParsePath(field)
	if err != nil {
		v.fail("use a name, or a dotted path such as user.id", "cannot name a field: %v", err)
		return
	}
	if i := slices.IndexFunc(*o, func(p codec.Path) bool { return overlap(p, path) }); i >= 0 {
		v.fail("rename one of them", "gives the field %q, which clashes with %q", field, (*o)[i])
	}
	*o = append(*o, path)
}

// named reads a mapping whose keys are the user's own field names.
func (v value) named(example string) []entry {
	if !v.present() {
		return nil
	}
	entries, _ := v.entries()
	if len(entries) == 0 || len(entries) > maxFields {
		v.fail("write it like "+example, "must be a mapping of 1 to %d fields", maxFields)
		return nil
	}
	return entries
}

func (r *reader) readSelect(v value) (selected []Output) {
	var fields outputs
	for _, e := range v.named("select: {id: user.id, seen_at: now()}") {
		fields.add(e.value, e.key)
		e.value.example = e.key + ": user.id"
		selected = append(selected, Output{Field: e.key, Expression: r.readExpression(e.value, codec.Compile)})
	}
	r.fields = fields
	return selected
}

func (r *reader) readKeyed(m *mapping) Keyed {
	name := m.need("name", "seen")
	k := Keyed{Name: name.identifier(64)}
	if k.Name != "" && slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Keyed() != nil && s.Keyed().Name == k.Name }) {
		name.fail("give each step a name of its own: its state is stored under it", "is %q, as an earlier step's is", k.Name)
	}
	for _, item := range m.need("key", "[user_id]").list() {
		switch field := r.readInput(item); {
		case strings.Contains(field, ", "):
			item.fail("put a list in brackets: ["+field+"]", "is one name with a comma in it")
		case slices.Contains(k.Key, field):
			item.fail("list each field once", "repeats %q", field)
		case len(k.Key) == maxKeyFields:
			m.get("key").fail("use fewer", "has more than %d fields", maxKeyFields)
		case field != "":
			k.Key = append(k.Key, field)
		}
	}
	for _, item := range m.get("normalize").list() {
		item.example = "normalize: [trim, lower]"
		word := item.oneOf("trim", "lower")
		k.Trim, k.Lower = k.Trim || word == "trim", k.Lower || word == "lower"
	}
	return k
}

func (r *reader) readDedup(m *mapping) *Dedup {
	d := &Dedup{Keyed: r.readKeyed(m)}
	within, per := m.get("within"), m.get("per")
	if within.present() || !per.present() {
		within = m.need("within", "1h, or per: 1d, or both")
	} else {
		per = m.need("per", "1d")
	}
	d.Within, d.HasWithin = within.duration(0), within.present()
	d.AnchorLast = m.get("anchor").oneOf("first", "last") == "last"
	if d.AnchorLast && !d.HasWithin && per.present() {
		m.get("anchor").fail("add within, or remove anchor", "has no use without within")
	}
	d.Per, d.Zone = per.positiveDuration(0), cmp.Or(m.get("zone").zone(), time.UTC)
	if !per.present() {
		m.get("zone").forbid("add per, or remove zone", "has no use without per")
	}
	mode := m.get("mode")
	d.Mark = mode.oneOf("drop", "mark") == "mark"
	d.Field = cmp.Or(m.get("field").field(), defaultMarkField)
	if !mode.present() || mode.text() == "drop" {
		m.get("field").forbid("add mode: mark, or remove field", "has no use when duplicates are dropped")
	}
	if d.Mark && r.fields != nil {
		r.fields = append(r.fields, mustPath(d.Field))
	}
	d.Grace = m.get("grace").duration(defaultDedupGrace)
	r.checkHorizon(m, max(d.Within, d.Per)+d.Grace)
	return d
}

func (r *reader) checkHorizon(m *mapping, horizon time.Duration) {
	if horizon >= r.State.Retention && !r.offline {
		hint := fmt.Sprintf("set state.retention to %dd or more", horizon/day+2)
		m.fail(hint, "keeps state for %s, grace included, and state.retention is %s", FormatDuration(horizon), FormatDuration(r.State.Retention))
	}
}

func (r *reader) readWindow(m *mapping) *Window {
	w := &Window{Keyed: r.readKeyed(m)}
	w.Size = m.need("size", "10m").positiveDuration(0)
	w.Every = m.get("every").positiveDuration(w.Size)
	if w.Size > 0 && w.Every > w.Size {
		m.get("every").fail("use a step no longer than size", "is longer than size, so some records would be in no window")
	}
	w.Grace = m.need("grace", "5s, which is how long to wait for late records").duration(0)
	r.checkHorizon(m, w.Size+w.Grace)
	w.EmitEvery = parsed(m.get("emit"), 0, "use close, update, or a duration such as 10s", func(text string) (time.Duration, error) {
		if w.EmitUpdates = strings.EqualFold(text, "update"); w.EmitUpdates || strings.EqualFold(text, "close") {
			return 0, nil
		}
		return positiveDuration(text)
	})

	var fields outputs
	for _, field := range w.Key {
		fields.add(m.get("key"), field)
	}
	w.Bounds = Bounds{Start: "window_start", End: "window_end", Format: "rfc3339", Zone: time.UTC}
	bounds := m.get("bounds")
	bounds.mapping("bounds: {start: from, end: to, format: datetime, zone: UTC}", func(m *mapping) {
		b := &w.Bounds
		b.Start, b.End = cmp.Or(m.get("start").field(), b.Start), cmp.Or(m.get("end").field(), b.End)
		b.Format, _ = readTimeFormat(m.get("format"), b.Format)
		b.Zone = cmp.Or(m.get("zone").zone(), b.Zone)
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
		alone := Pipeline{Name: "p", Steps: []Step{{Window: w}}}
		return errorOf(alone.Offline().Topology())
	})
	return w
}

func (r *reader) readAggregate(m *mapping, field string) Aggregate {
	method, capacity, errorRate := m.get("method"), m.get("capacity"), m.get("error")
	a := Aggregate{Field: field, Kind: m.exactlyOne("distinct", "count", "sum", "min", "max")}
	switch a.Kind {
	case "":
		return a
	case "count":
		if text := m.need("count", "true").text(); text != "" && !strings.EqualFold(text, "true") {
			m.get("count").fail("write count: true to count records, or distinct: to count a field's values", "must be true")
		}
	default:
		a.Of = r.readInput(m.need(a.Kind, "speed"))
	}
	if a.Kind == "distinct" {
		a.Method = method.oneOf("exact", "bloom", "hll")
	} else {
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

func parseFraction(text string) (float64, error) {
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil || !(0 < fraction && fraction < 1) {
		return 0, errors.New("that is not a fraction between 0 and 1")
	}
	return fraction, nil
}

// mustPath splits a path that the reader has checked.
func mustPath(field string) codec.Path {
	path, err := codec.ParsePath(field)
	if err != nil {
		panic(fmt.Sprintf("unchecked path %q: %v", field, err))
	}
	return path
}
