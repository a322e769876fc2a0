package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/expr-lang/expr/vm"
	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/engine/flow"
)

// The values here are `any` because expr-lang's are.

// Evaluator runs an expression on the records of one Layout. It is safe for concurrent use.
type Evaluator struct {
	*Expression
	fields    []Field
	variables []string
	machines  sync.Pool
}

type machine struct {
	vm  vm.VM
	env map[string]any
	// items and visits count the work on the current record.
	items, visits int
}

// Bind adds the expression's fields to the layout.
func (e *Expression) Bind(l *Layout) *Evaluator {
	bound := &Evaluator{Expression: e}
	bound.machines.New = func() any {
		m := &machine{}
		m.env = map[string]any{visitFunction: m.visitor(false), visitPairsFunction: m.visitor(true)}
		return m
	}
	for _, path := range e.Paths {
		bound.fields = append(bound.fields, l.Field(path))
		bound.variables = append(bound.variables, fieldVariable(path))
	}
	return bound
}

// Test runs a condition. The time is what now() gives.
func (e *Evaluator) Test(r *Record, now int64) (bool, error) {
	result, err := e.run(r, now)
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
func (e *Evaluator) Append(dst []byte, r *Record, now int64) ([]byte, error) {
	if e.Plain {
		if raw := r.Raw(e.fields[0]); len(raw) > 0 {
			return append(dst, raw...), nil
		}
		return append(dst, "null"...), nil
	}
	result, err := e.run(r, now)
	if err != nil {
		return dst, err
	}
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(result); err != nil {
		return dst, e.refusal(r, "the result cannot be written as JSON: "+rootCause(err).Error())
	}
	return out.Bytes()[:out.Len()-1], nil
}

func (e *Evaluator) run(r *Record, now int64) (any, error) {
	m := e.machines.Get().(*machine)
	defer e.machines.Put(m)
	m.items, m.visits = 0, 0
	for i, field := range e.fields {
		m.env[e.variables[i]] = m.decodeRaw(r.Raw(field))
	}
	if m.items > maxItems {
		return nil, flow.Because(flow.TooLarge, fmt.Errorf("%s: %w", excerpt([]byte(e.source), 200), errTooManyItems))
	}
	if e.readsNow {
		m.env[nowVariable] = time.UnixMilli(now).UTC()
	}
	result, err := m.vm.Run(e.program, m.env)
	if err != nil {
		return nil, e.refusal(r, plainMessage(err))
	}
	return result, nil
}

func (e *Evaluator) refusal(r *Record, cause string) error {
	var absent []string
	for _, field := range e.fields {
		if raw := r.Raw(field); len(raw) == 0 || raw[0] == 'n' {
			absent = append(absent, field.name)
		}
	}
	detail := fmt.Sprintf("%s: %s", excerpt([]byte(e.source), 200), excerpt([]byte(cause), 200))
	if len(absent) > 0 {
		detail += fmt.Sprintf(" (no value in %s; ?? gives a default)", strings.Join(absent, ", "))
	}
	return flow.Refusef(flow.Expression, "%s", detail)
}

// wideNumber is a number that neither an int nor a float64 holds exactly enough. It can be copied,
// compared for equality and made a string. Arithmetic on it fails, and so never rounds an id.
type wideNumber string

func (n wideNumber) MarshalJSON() ([]byte, error) { return []byte(n), nil }

// decodeRaw decodes JSON that Scan has validated, so it has no errors to report. It gives up past maxItems.
func (m *machine) decodeRaw(raw []byte) any {
	if len(raw) == 0 {
		return nil
	}
	switch raw[0] {
	case 'n':
		return nil
	case 't', 'f':
		return raw[0] == 't'
	case '"':
		text := unquote(raw)
		return string(text)
	case '[', '{':
		return m.decodeNext(jx.DecodeBytes(raw))
	}
	switch n, ok := ParseNumber(raw); {
	case n.Whole:
		return int(n.Int)
	case ok && bytes.ContainsAny(raw, ".eE"):
		return n.Float
	}
	return wideNumber(raw)
}

func (m *machine) decodeNext(d *jx.Decoder) any {
	switch d.Next() {
	case jx.Array:
		items := []any{}
		_ = d.Arr(func(d *jx.Decoder) error {
			items = append(items, m.decodeNext(d))
			return m.countItem()
		})
		return items
	case jx.Object:
		fields := map[string]any{}
		_ = d.Obj(func(d *jx.Decoder, name string) error {
			fields[name] = m.decodeNext(d)
			return m.countItem()
		})
		return fields
	}
	raw, _ := d.Raw()
	return m.decodeRaw(raw)
}

func (m *machine) countItem() error {
	if m.items++; m.items > maxItems {
		return errTooManyItems
	}
	return nil
}

func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
