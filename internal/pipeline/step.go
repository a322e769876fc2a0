package pipeline

import (
	"slices"
	"time"

	"github.com/semel/semel/internal/pipeline/codec"
)

// Step is one entry of the steps list. Exactly one of its fields is set.
type Step struct {
	Filter      string
	Select, Set []Output
	// Remove lists paths.
	Remove []string
	// Explode is an array, and As the field for each of its elements.
	Explode *Field
	Dedup   *Dedup
	Window  *Window
}

// Output is one field of a select or set step.
type Output struct {
	Field, Expression string
}

// Keyed is what the stateful steps have in common.
type Keyed struct {
	Name string
	Key  []Field
	// These normalize key parts and distinct values.
	Trim, Lower, NFC, Number bool
	Grace                    time.Duration
}

// Period is a length of time, or of the calendar.
type Period struct {
	// Duration is the most that it lasts. Months is zero unless it is counted in those.
	Duration time.Duration
	Months   int
	// Weeks says that it is counted from a Monday.
	Weeks bool
}

// Dedup is a dedup step.
type Dedup struct {
	Keyed
	// Within counts only if HasWithin: zero is a valid span.
	Within     time.Duration
	HasWithin  bool
	AnchorLast bool
	// Per is zero without a calendar bucket.
	Per  Period
	Zone *time.Location
	// Mark passes every record, and sets Field.
	Mark  bool
	Field string
}

// Window is a window step.
type Window struct {
	Keyed
	Size, Every Period
	Aggregates  []Aggregate
	// EmitUpdates and EmitEvery ask for early results.
	EmitUpdates bool
	EmitEvery   time.Duration
	Bounds      Bounds
}

// Aggregate is one field of a window's result.
type Aggregate struct {
	Field string
	// Kind is "distinct", "count", "sum", "min" or "max", and Of what it reads.
	Kind string
	Of   Field
	// SkipMissing keeps a record that has no value to count.
	SkipMissing bool
	// Method is "exact", "bloom" or "hll" for a distinct count.
	Method   string
	Capacity int
	Error    float64
}

// Bounds says how a result names and writes its window.
type Bounds struct {
	Start, End, Format string
	Zone               *time.Location
	Offset             time.Duration
	// Local makes windows shorter than a day follow the zone.
	Local bool
}

// Keyed returns the name and key of a stateful step, and nil for any other.
func (s Step) Keyed() *Keyed {
	switch {
	case s.Dedup != nil:
		return &s.Dedup.Keyed
	case s.Window != nil:
		return &s.Window.Keyed
	}
	return nil
}

// reads lists the step's fields and expressions.
func (s Step) reads() (fields []Field) {
	for _, output := range slices.Concat(s.Select, s.Set) {
		fields = append(fields, Field{Expr: output.Expression})
	}
	switch {
	case s.Filter != "":
		fields = append(fields, Field{Expr: s.Filter})
	case s.Explode != nil:
		fields = append(fields, *s.Explode)
	case s.Keyed() != nil:
		fields = append(fields, s.Keyed().Key...)
	}
	for i := 0; s.Window != nil && i < len(s.Window.Aggregates); i++ {
		fields = append(fields, s.Window.Aggregates[i].Of)
	}
	return fields
}

// adds lists the fields that a step puts in a record whose other fields it keeps.
func (s Step) adds() (fields []string) {
	for _, output := range s.Set {
		fields = append(fields, output.Field)
	}
	switch {
	case s.Explode != nil:
		return []string{s.Explode.Output()}
	case s.Dedup != nil && s.Dedup.Mark:
		return []string{s.Dedup.Field}
	}
	return fields
}

// removes lists the fields that a step takes out.
func (s Step) removes() []string {
	if s.Explode != nil && s.Explode.Path != "" && s.Explode.Path != s.Explode.Output() {
		return []string{s.Explode.Path}
	}
	return s.Remove
}

// keeps reports whether the step leaves a path's value as it was.
func (s Step) keeps(path codec.Path) bool {
	switch {
	case s.Select != nil:
		return slices.ContainsFunc(s.Select, func(o Output) bool { return o.copies() == o.Field && mustPath(o.Field).Covers(path) })
	case s.Window != nil:
		return slices.ContainsFunc(s.Window.Key, func(f Field) bool { return f.Path == path.String() && f.Output() == f.Path })
	}
	return !slices.ContainsFunc(slices.Concat(s.adds(), s.removes()), func(field string) bool {
		changed := mustPath(field)
		// Taking out an element moves those after it.
		return overlap(changed, path) || changed.HasIndex() && path.HasIndex()
	})
}

// rewrites reports whether the step's records are new ones.
func (s Step) rewrites() bool {
	return s.Select != nil || s.Window != nil || s.adds() != nil || s.Remove != nil
}

// Early reports whether the window gives results before it closes. Those have a "final" field.
func (w *Window) Early() bool { return w.EmitUpdates || w.EmitEvery > 0 }

// fields lists the fields of a result, in order.
func (w *Window) fields() (names []string) {
	for _, field := range w.schema().Fields() {
		names = append(names, field.Name)
	}
	return names
}
