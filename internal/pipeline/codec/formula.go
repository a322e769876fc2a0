package codec

import (
	"slices"

	"github.com/expr-lang/expr/ast"

	"github.com/semel/semel/internal/base/decimal"
)

// formula computes plain arithmetic, such as amount * 100, without expr-lang's machine, which allocates
// for every value. It gives up on all but exact JSON numbers, and the machine then has the last word.
type formula func(*Record) (_ decimal.Number, ok bool)

var formulaOperations = map[string]func(a, b decimal.Number) (decimal.Number, error){
	"$+": decimal.Number.Add, "$-": decimal.Number.Sub, "$*": decimal.Number.Mul, "$/": decimal.Number.Quo,
}

// formulaOf returns nil unless the node has only fields, numbers and those operations.
func (e *Evaluator) formulaOf(node ast.Node) formula {
	switch n := node.(type) {
	case *ast.IntegerNode:
		return constantFormula(decimal.Int(int64(n.Value)))
	case *ast.ConstantNode:
		if number, ok := n.Value.(decimal.Number); ok {
			return constantFormula(number)
		}
	case *ast.IdentifierNode:
		if i := slices.Index(e.variables, n.Value); i >= 0 {
			return fieldFormula(e.fields[i])
		}
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok && formulaOperations[callee.Value] != nil {
			return joinedFormula(formulaOperations[callee.Value], e.formulaOf(n.Arguments[0]), e.formulaOf(n.Arguments[1]))
		}
	}
	return nil
}

func constantFormula(n decimal.Number) formula {
	return func(*Record) (decimal.Number, bool) { return n, true }
}

func fieldFormula(f Field) formula {
	return func(r *Record) (decimal.Number, bool) {
		raw := r.Raw(f)
		if c := byteAt(raw, 0); c != '-' && c-'0' > 9 {
			return decimal.Number{}, false
		}
		n, err := decimal.Parse(raw)
		return n, err == nil
	}
}

func joinedFormula(operate func(a, b decimal.Number) (decimal.Number, error), left, right formula) formula {
	if left == nil || right == nil {
		return nil
	}
	return func(r *Record) (decimal.Number, bool) {
		a, okA := left(r)
		b, okB := right(r)
		if !okA || !okB {
			return decimal.Number{}, false
		}
		result, err := operate(a, b)
		return result, err == nil
	}
}
