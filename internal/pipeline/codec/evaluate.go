package codec

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/expr-lang/expr/vm"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

// The values here are `any` because expr-lang's are.

// Evaluator runs an expression on the records of one Layout. It is safe for concurrent use.
type Evaluator struct {
	*Expression
	fields    []Field
	variables []string
	machines  sync.Pool
	// formula is nil unless the expression is plain arithmetic.
	formula formula
}

type machine struct {
	vm  vm.VM
	env map[string]any
	// items and visits count the work on the current record.
	items, visits int
	fault         error
	kafka         Kafka
}

// Bind adds the expression's fields to the layout.
func (e *Expression) Bind(l *Layout) *Evaluator {
	bound := &Evaluator{Expression: e}
	bound.machines.New = func() any {
		m := &machine{}
		m.env = map[string]any{machineVariable: m, visitFunction: m.visitor(false), visitPairsFunction: m.visitor(true)}
		return m
	}
	for _, path := range e.Paths {
		bound.fields = append(bound.fields, l.Field(path))
		bound.variables = append(bound.variables, fieldVariable(path))
	}
	bound.formula = bound.formulaOf(e.program.Node())
	return bound
}

// Test runs a condition.
func (e *Evaluator) Test(r *Record, c Context) (bool, error) {
	result, err := e.run(r, c)
	if err != nil {
		return false, err
	}
	keep, ok := result.(bool)
	if !ok {
		return false, e.refusal(r, "the result is not true or false")
	}
	return keep, nil
}

// Append adds the expression's value to dst, as JSON. A plain field keeps its bytes.
func (e *Evaluator) Append(dst []byte, r *Record, c Context) ([]byte, error) {
	if e.Plain {
		if raw := r.Raw(e.fields[0]); len(raw) > 0 {
			return append(dst, raw...), nil
		}
		return append(dst, "null"...), nil
	}
	if e.formula != nil {
		if n, ok := e.formula(r); ok {
			return n.Append(dst), nil
		}
	}
	result, err := e.run(r, c)
	if err != nil {
		return dst, err
	}
	out, err := appendValue(dst, result)
	if err != nil {
		return dst, e.refusal(r, "the result cannot be written as JSON: "+err.Error())
	}
	return out, nil
}

// AppendText adds the expression's value to dst as a key, like Record.AppendText. An object or an array
// is given as JSON. Null adds nothing, and is not found.
func (e *Evaluator) AppendText(dst []byte, r *Record, c Context) (_ []byte, found bool, _ error) {
	result, err := e.run(r, c)
	if err != nil || result == nil {
		return dst, false, err
	}
	out, err := appendValueText(dst, result)
	if err != nil {
		return dst, false, e.refusal(r, "the result has no text: "+err.Error())
	}
	return out, true, nil
}

// Time reads the expression's value as an event time.
func (e *Evaluator) Time(r *Record, c Context, f *TimeFormat) (earlier, later int64, err error) {
	result, err := e.run(r, c)
	if t, ok := result.(time.Time); ok || err != nil {
		return t.UnixMilli(), t.UnixMilli(), err
	}
	raw, err := appendValue(nil, result)
	if err != nil {
		return 0, 0, err
	}
	return f.read(e.source, raw)
}

func (e *Evaluator) run(r *Record, c Context) (any, error) {
	m := e.machines.Get().(*machine)
	defer e.machines.Put(m)
	m.items, m.visits, m.fault, m.kafka = 0, 0, nil, c.Kafka
	for i, field := range e.fields {
		m.env[e.variables[i]] = m.decodeRaw(r.Raw(field))
	}
	if m.items > maxItems {
		return nil, flow.Because(flow.TooLarge, fmt.Errorf("%s: %w", excerpt([]byte(e.source), 200), errTooManyItems))
	}
	if m.fault != nil {
		return nil, e.refusal(r, m.fault.Error())
	}
	if e.ReadsNow {
		m.env[nowVariable] = time.UnixMilli(c.Now).UTC()
	}
	result, err := m.vm.Run(e.program, m.env)
	if errors.Is(err, engine.ErrUnavailable) {
		return nil, errors.Unwrap(err)
	} else if err != nil {
		return nil, e.refusal(r, plainMessage(err))
	}
	return result, nil
}

var mixesTextAndNumber = regexp.MustCompile(`invalid operation: (string \S+ (int|float64)|(int|float64) \S+ string)`)

func (e *Evaluator) refusal(r *Record, cause string) error {
	var absent, texts []string
	for _, field := range e.fields {
		if r.Lacks(field) {
			absent = append(absent, field.name)
		} else if raw := r.Raw(field); raw[0] == '"' {
			if _, isNumber := exact(string(unquote(raw))); !isNumber {
				texts = append(texts, field.name+" is "+excerpt(raw, 40))
			}
		}
	}
	detail := fmt.Sprintf("%s: %s", excerpt([]byte(e.source), 200), excerpt([]byte(cause), 200))
	if len(absent) > 0 {
		detail += fmt.Sprintf(" (no value in %s; ?? gives a default)", strings.Join(absent, ", "))
	}
	if len(texts) > 0 && mixesTextAndNumber.MatchString(cause) {
		detail += fmt.Sprintf(" (%s: text counts as a number only when written like 1250.10; replace() can clean it)", strings.Join(texts, ", "))
	}
	return flow.Refusef(flow.Expression, "%s", detail)
}
