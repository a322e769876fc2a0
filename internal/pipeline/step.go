package pipeline

import "time"

// Step is one entry of the steps list. Exactly one of Filter, Select, Dedup and Window is set.
type Step struct {
	Filter string
	Select []Output
	Dedup  *Dedup
	Window *Window
}

// Output is one field of a select step.
type Output struct {
	Field, Expression string
}

// Keyed is what the stateful steps have in common.
type Keyed struct {
	Name string
	// Key lists dotted paths.
	Key []string
	// Trim and Lower normalize key parts and distinct values.
	Trim, Lower bool
	Grace       time.Duration
}

// Dedup is a dedup step.
type Dedup struct {
	Keyed
	// Within counts only if HasWithin: zero is a valid span.
	Within     time.Duration
	HasWithin  bool
	AnchorLast bool
	// Per is zero without a calendar bucket.
	Per  time.Duration
	Zone *time.Location
	// Mark passes every record, and sets Field.
	Mark  bool
	Field string
}

// Window is a window step.
type Window struct {
	Keyed
	Size, Every time.Duration
	Aggregates  []Aggregate
	// EmitUpdates and EmitEvery ask for early results.
	EmitUpdates bool
	EmitEvery   time.Duration
	Bounds      Bounds
}

// Aggregate is one field of a window's result.
type Aggregate struct {
	Field string
	// Kind is "distinct", "count", "sum", "min" or "max", and Of the path that it reads.
	Kind, Of string
	// Method is "exact", "bloom" or "hll" for a distinct count.
	Method   string
	Capacity int
	Error    float64
}

// Bounds says how a result names and writes its window.
type Bounds struct {
	Start, End, Format string
	Zone               *time.Location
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

// Early reports whether the window gives results before it closes. Those have a "final" field.
func (w *Window) Early() bool { return w.EmitUpdates || w.EmitEvery > 0 }

// fields lists the fields of a result, in order.
func (w *Window) fields() (names []string) {
	for _, field := range w.schema().Fields() {
		names = append(names, field.Name)
	}
	return names
}
