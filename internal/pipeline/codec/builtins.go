package codec

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"

	"github.com/semel/semel/internal/base/decimal"
)

// function is one that expressions call. Its arguments have been counted.
type function struct {
	least, most int
	call        func(args ...any) (any, error)
}

const anyNumber = 1 << 20

func unary(call func(any) (any, error)) function {
	return function{1, 1, func(args ...any) (any, error) { return call(args[0]) }}
}

func rounding(to decimal.Rounding) function {
	return unary(func(value any) (any, error) { return whole(value, to) })
}

// replacedBuiltins are those of expr-lang's functions that would round a number, or not know an exact one.
var replacedBuiltins = map[string]function{
	"int": rounding(decimal.TowardZero), "round": rounding(decimal.Nearest), "floor": rounding(decimal.Floor), "ceil": rounding(decimal.Ceiling),
	"float": unary(func(value any) (any, error) {
		if n, ok := exact(value); ok {
			return n, nil
		}
		return builtin.Float(value), nil
	}),
	"abs": unary(func(value any) (any, error) {
		if less(value, 0) {
			return multiply(value, -1)
		}
		return multiply(value, 1)
	}),
	"type": unary(func(value any) (any, error) {
		if _, ok := value.(decimal.Number); ok {
			return "float", nil
		}
		return builtin.Type(value), nil
	}),
	"min":    ofNumbers(func(numbers []any) (any, error) { return extreme(numbers, slices.MinFunc) }),
	"max":    ofNumbers(func(numbers []any) (any, error) { return extreme(numbers, slices.MaxFunc) }),
	"sum":    {1, 1, func(args ...any) (any, error) { return overItems(args[0], sum) }},
	"mean":   ofNumbers(mean),
	"median": ofNumbers(median),
	"uniq":   unary(func(value any) (any, error) { return overItems(value, uniq) }),
	"sort":   sorting(func(item any) (any, any) { return item, item }),
	// The patcher has paired each item with what it is sorted by.
	"sortBy": sorting(func(pair any) (any, any) { return runtime.Fetch(pair, 0), runtime.Fetch(pair, 1) }),
}

func overItems(array any, use func([]any) (any, error)) (any, error) {
	items, ok := itemsOf(array)
	if !ok {
		return nil, fmt.Errorf("%.40v is not an array", array)
	}
	return use(items)
}

// ofNumbers makes a function of numbers, which may lie in arrays.
func ofNumbers(use func([]any) (any, error)) function {
	return function{1, anyNumber, func(args ...any) (any, error) {
		numbers, err := appendNumbers(nil, args)
		if err != nil {
			return nil, err
		}
		return use(numbers)
	}}
}

func appendNumbers(numbers, values []any) (_ []any, err error) {
	for _, value := range values {
		if n, ok := exact(value); ok {
			numbers = append(numbers, boxed(n))
		} else if _, ok := numeric(value); ok {
			numbers = append(numbers, value)
		} else if items, ok := itemsOf(value); !ok {
			return nil, fmt.Errorf("%.40v is not a number", value)
		} else if numbers, err = appendNumbers(numbers, items); err != nil {
			return nil, err
		}
	}
	return numbers, nil
}

func order(a, b any) int {
	switch {
	case less(a, b):
		return -1
	case less(b, a):
		return 1
	}
	return 0
}

func extreme(numbers []any, pick func([]any, func(a, b any) int) any) (any, error) {
	if len(numbers) == 0 {
		return nil, nil
	}
	return pick(numbers, order), nil
}

func sum(items []any) (total any, err error) {
	total = 0
	for i := 0; i < len(items) && err == nil; i++ {
		total, err = addNumbers(total, items[i])
	}
	return total, err
}

func mean(numbers []any) (any, error) {
	total, err := sum(numbers)
	if err != nil || len(numbers) == 0 {
		return total, err
	}
	return divide(total, len(numbers))
}

func median(numbers []any) (any, error) {
	slices.SortFunc(numbers, order)
	return mean(numbers[max(len(numbers)-1, 0)/2 : min(len(numbers)/2+1, len(numbers))])
}

// uniq leaves the work to expr-lang, once equal numbers have one type.
func uniq(items []any) (any, error) {
	items = slices.Clone(items)
	for i, item := range items {
		if n, ok := numeric(item); ok && !isText(item) {
			items[i] = boxed(n)
		}
	}
	return builtin.Builtins[builtin.Index["uniq"]].Func(items)
}

func sorting(split func(any) (by, item any)) function {
	return function{1, 2, func(args ...any) (any, error) {
		sign := 1
		if len(args) == 2 && args[1] == "desc" {
			sign = -1
		} else if len(args) == 2 && args[1] != "asc" {
			return nil, errors.New(`the order is neither "asc" nor "desc"`)
		}
		items, _ := itemsOf(args[0])
		pairs := make([][2]any, len(items))
		// Texts sort as numbers only if all are, since a mix of the two orders is no order.
		compare := order
		for i, item := range items {
			pairs[i][0], pairs[i][1] = split(item)
			if _, ok := exact(pairs[i][0]); !ok && isText(pairs[i][0]) {
				compare = func(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
			}
		}
		slices.SortStableFunc(pairs, func(a, b [2]any) int { return sign * compare(a[0], b[0]) })
		sorted := make([]any, len(pairs))
		for i := range pairs {
			sorted[i] = pairs[i][1]
		}
		return sorted, nil
	}}
}
