package codec

import (
	"fmt"
	"slices"

	"github.com/expr-lang/expr/ast"
)

// An expression such as any(a, # in a) visits the square of an array's size. These limits refuse a
// record for which that would take minutes. They count work and not time, so a replay agrees.
const (
	// maxItems bounds the items of the arrays and objects that an expression reads of one record.
	maxItems = 1_000_000
	// maxVisits bounds the items that it searches through.
	maxVisits = 100_000_000
	// bytesPerVisit is about how much text is searched in the time of one item.
	bytesPerVisit = 16

	visitFunction      = "$visit"
	visitPairsFunction = "$visitPairs"
)

var (
	errTooManyItems  = fmt.Errorf("it reads more than %d items of arrays and objects", maxItems)
	errTooManyVisits = fmt.Errorf("it would search through more than %d items", maxVisits)
)

// meter makes an expression count its searches where they can repeat: inside a predicate, and in uniq.
type meter struct {
	inPredicate bool
}

func (m meter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.PredicateNode:
		if !m.inPredicate {
			ast.Walk(&n.Node, meter{inPredicate: true})
		}
	case *ast.BuiltinNode:
		switch {
		case len(n.Arguments) == 0:
		case n.Name == "uniq":
			m.count(&n.Arguments[0], visitPairsFunction)
		case m.inPredicate && !slices.Contains([]string{"len", "get", "first", "last", "type"}, n.Name):
			m.count(&n.Arguments[0], visitFunction)
		}
	case *ast.BinaryNode:
		switch {
		case !m.inPredicate:
		case n.Operator == "in":
			m.count(&n.Right, visitFunction)
		case n.Operator == "contains", n.Operator == "matches":
			m.count(&n.Left, visitFunction)
		}
	}
}

// count wraps a value in a call. It leaves alone what is written out in the expression, or wrapped already.
func (m meter) count(node *ast.Node, function string) {
	switch (*node).(type) {
	case *ast.IdentifierNode, *ast.MemberNode, *ast.ChainNode, *ast.SliceNode, *ast.PointerNode, *ast.BuiltinNode:
		ast.Patch(node, &ast.CallNode{Callee: &ast.IdentifierNode{Value: function}, Arguments: []ast.Node{*node}})
	}
}

// visitor returns the function that a meter calls. It passes its argument on.
func (m *machine) visitor(pairs bool) func(any) (any, error) {
	return func(value any) (any, error) {
		var size int
		switch v := value.(type) {
		case []any:
			size = len(v)
		case []string:
			size = len(v)
		case string:
			size = len(v) / bytesPerVisit
		}
		if pairs {
			size = size * size / 2
		}
		if m.visits += size; m.visits > maxVisits {
			return nil, errTooManyVisits
		}
		return value, nil
	}
}
