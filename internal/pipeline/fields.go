package pipeline

import (
	"slices"
	"strings"
)

// ResultWindow returns the last stateful step if that is a window, and otherwise nil.
func (p *Pipeline) ResultWindow() *Window {
	for _, step := range slices.Backward(p.Steps) {
		if step.Keyed() != nil {
			return step.Window
		}
	}
	return nil
}

// WrittenFields returns the top-level fields that the steps put in each result.
func (p *Pipeline) WrittenFields() []string {
	var fields []string
	for _, step := range p.Steps {
		switch {
		case step.Select != nil:
			fields = nil
			for _, output := range step.Select {
				fields = append(fields, output.Field)
			}
		case step.Window != nil:
			fields = step.Window.fields()
		case step.Dedup != nil && step.Dedup.Mark:
			fields = append(fields, step.Dedup.Field)
		}
	}
	for i, field := range fields {
		fields[i] = mustPath(field)[0]
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// NeededFields returns the fields without which no source record gets past the first stateful step.
func (p *Pipeline) NeededFields() (fields []string) {
	if p.Source.Time != nil {
		fields = append(fields, p.Source.Time.Field)
	}
	if i := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Filter == "" }); i >= 0 && p.Steps[i].Keyed() != nil {
		fields = append(fields, p.Steps[i].Keyed().Key...)
		if w := p.Steps[i].Window; w != nil {
			for _, a := range w.Aggregates {
				if a.Kind == "distinct" {
					fields = append(fields, a.Of)
				}
			}
		}
	}
	for i, field := range fields {
		fields[i] = strings.Join(mustPath(field), ".")
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}
