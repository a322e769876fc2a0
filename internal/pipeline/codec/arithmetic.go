package codec

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr/vm/runtime"

	"github.com/semel/semel/internal/base/decimal"
)

// In an expression, an exact number is an int or a decimal.Number. A float64 is one that has been
// rounded already, such as 1 / 3, and arithmetic on it stays that of floats. What is no number, such as a
// time, is left to expr-lang, whose operators panic on the wrong types. Its machine turns that into an error.

// exact returns an exact number, or the one that text spells.
func exact(value any) (decimal.Number, bool) {
	switch v := value.(type) {
	case int:
		return decimal.Int(int64(v)), true
	case int64:
		return decimal.Int(v), true
	case decimal.Number:
		return v, true
	case string:
		n, err := decimal.Parse(strings.TrimSpace(v))
		return n, err == nil
	}
	return decimal.Number{}, false
}

// numeric is exact, except that it takes a rounded number as it prints.
func numeric(value any) (decimal.Number, bool) {
	if f, rounded := value.(float64); rounded {
		n, err := decimal.Float(f)
		return n, err == nil
	}
	return exact(value)
}

// boxed makes a whole number an int, which expr-lang's own functions take.
func boxed(n decimal.Number) any {
	if whole, ok := n.Int64(); ok {
		return int(whole)
	}
	return n
}

// native gives expr-lang the nearest of its own numbers.
func native(value any) any {
	n, ok := exact(value)
	if !ok {
		return value
	}
	if whole, ok := n.Int64(); ok {
		return int(whole)
	}
	f, _ := n.Float64()
	return f
}

func isText(value any) bool {
	_, text := value.(string)
	return text
}

// operation is the function that stands in for an operator.
type operation func(a, b any) (any, error)

func arithmetic[Result any](exactly func(a, b decimal.Number) (decimal.Number, error), otherwise func(a, b any) Result) operation {
	return func(a, b any) (any, error) {
		x, okA := exact(a)
		y, okB := exact(b)
		if !okA || !okB {
			return otherwise(native(a), native(b)), nil
		}
		result, err := exactly(x, y)
		switch {
		case err == nil:
			return boxed(result), nil
		case errors.Is(err, decimal.ErrEndless):
			return otherwise(native(a), native(b)), nil
		case errors.Is(err, decimal.ErrDigits):
			return nil, fmt.Errorf("the result cannot be exact: %w", err)
		}
		return nil, err
	}
}

var (
	addNumbers = arithmetic(decimal.Number.Add, runtime.Add)
	multiply   = arithmetic(decimal.Number.Mul, runtime.Multiply)
	divide     = arithmetic(decimal.Number.Quo, runtime.Divide)
)

// operations lists the binary operators that give no truth value.
var operations = map[string]operation{
	"+": add, "*": multiply, "/": divide,
	"-":  arithmetic(decimal.Number.Sub, runtime.Subtract),
	"%":  arithmetic(decimal.Number.Rem, runtime.Modulo),
	"**": arithmetic(power, runtime.Exponent),
	"^":  arithmetic(power, runtime.Exponent),
}

// add joins two texts, whatever they spell.
func add(a, b any) (any, error) {
	if isText(a) && isText(b) {
		return runtime.Add(a, b), nil
	}
	return addNumbers(a, b)
}

// power is exact for a whole exponent. Like a quotient, a fraction that grows too long is rounded.
func power(base, exponent decimal.Number) (decimal.Number, error) {
	const mostFactors = 200
	factors, whole := exponent.Int64()
	if !whole || factors < -mostFactors || factors > mostFactors {
		return base, decimal.ErrEndless
	}
	result := decimal.Int(1)
	for range max(factors, -factors) {
		var err error
		if result, err = result.Mul(base); err != nil && (base.Places() > 0 || factors < 0) {
			return base, decimal.ErrEndless
		} else if err != nil {
			return base, err
		}
	}
	if factors < 0 {
		return decimal.Int(1).Quo(result)
	}
	return result, nil
}

// comparisons lists the binary operators that give true or false.
var comparisons = map[string]func(a, b any) bool{
	"==": equal,
	"!=": func(a, b any) bool { return !equal(a, b) },
	"<":  less,
	">":  ordering(func(order int) bool { return order > 0 }, runtime.More),
	"<=": ordering(func(order int) bool { return order <= 0 }, runtime.LessOrEqual),
	">=": ordering(func(order int) bool { return order >= 0 }, runtime.MoreOrEqual),
	"in": contains,
}

var less = ordering(func(order int) bool { return order < 0 }, runtime.Less)

func ordering(holds func(order int) bool, otherwise func(a, b any) bool) func(a, b any) bool {
	return func(a, b any) bool {
		x, okA := numeric(a)
		y, okB := numeric(b)
		switch {
		case okA && okB:
			return holds(x.Cmp(y))
		case isText(a) && isText(b):
			return otherwise(a, b)
		}
		return otherwise(native(a), native(b))
	}
}

// equal lets text equal the number or truth value that it spells. Two texts must be the same, so "007" is not "7".
func equal(a, b any) bool {
	if isText(b) {
		a, b = b, a
	}
	switch y := b.(type) {
	case string, nil:
		return runtime.Equal(a, b)
	case bool:
		text, spelled := a.(string)
		return a == b || spelled && strings.EqualFold(text, fmt.Sprint(y))
	case map[string]any:
		x, isObject := a.(map[string]any)
		return isObject && maps.EqualFunc(x, y, equal)
	}
	if x, ok := numeric(a); ok {
		if y, ok := numeric(b); ok {
			return x == y
		}
	}
	if x, ok := itemsOf(a); ok {
		y, ok := itemsOf(b)
		return ok && slices.EqualFunc(x, y, equal)
	}
	return runtime.Equal(a, b)
}

func contains(item, collection any) bool {
	if items, ok := itemsOf(collection); ok {
		return slices.ContainsFunc(items, func(other any) bool { return equal(item, other) })
	}
	if _, isObject := collection.(map[string]any); isObject && !isText(item) {
		if n, ok := numeric(item); ok {
			item = n.String()
		}
	}
	return runtime.In(item, collection)
}

// itemsOf returns an array's items, whatever its Go type.
func itemsOf(value any) ([]any, bool) {
	if items, ok := value.([]any); ok {
		return items, true
	}
	array := reflect.ValueOf(value)
	if array.Kind() != reflect.Slice {
		return nil, false
	}
	items := make([]any, array.Len())
	for i := range items {
		items[i] = array.Index(i).Interface()
	}
	return items, true
}

// inRange is "in" for a range, which need not be made.
func inRange(args ...any) (any, error) {
	n, ok := numeric(args[0])
	return ok && !less(n, args[1]) && !less(args[2], n), nil
}

// whole refuses a float whose digits would pass for exact ones.
func whole(value any, rounding decimal.Rounding) (any, error) {
	n, ok := numeric(value)
	if f, rounded := value.(float64); !ok || rounded && math.Abs(f) > 1<<53 {
		return nil, fmt.Errorf("%.40v is not a number that can be made whole", value)
	}
	return boxed(n.Round(rounding)), nil
}
