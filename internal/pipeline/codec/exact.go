package codec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser/lexer"

	"github.com/semel/semel/internal/base/decimal"
)

// functionOptions gives expr-lang all that the patcher calls. A dollar sign keeps each name apart from users'.
var functionOptions = func() (options []expr.Option) {
	for name, operate := range operations {
		options = append(options, expr.Function("$"+name, func(args ...any) (any, error) { return operate(args[0], args[1]) }))
	}
	for name, holds := range comparisons {
		options = append(options, expr.Function("$"+name, func(args ...any) (any, error) { return holds(args[0], args[1]), nil }, new(func(a, b any) bool)))
	}
	for _, functions := range []map[string]function{replacedBuiltins, methods} {
		for name, f := range functions {
			options = append(options, expr.Function("$"+name, f.call))
		}
	}
	return append(options,
		expr.Function("$inRange", inRange, new(func(n, from, to any) bool)),
		expr.Function("$native", func(args ...any) (any, error) {
			if isText(args[0]) {
				return args[0], nil
			}
			return native(args[0]), nil
		}))
}()

// widenIntegers gives a point to each integer that expr-lang's parser would refuse for its size.
func widenIntegers(source string) string {
	tokens, _ := lexer.Lex(file.NewSource(source)) // Compile reports any error.
	runes := []rune(source)
	for _, token := range slices.Backward(tokens) {
		n, err := decimal.Parse(strings.ReplaceAll(token.Value, "_", ""))
		if _, fits := n.Int64(); token.Kind == lexer.Number && err == nil && !fits && !strings.ContainsAny(token.Value, ".eE") {
			runes = slices.Insert(runes, token.To, '.', '0')
		}
	}
	return string(runes)
}

// patcher replaces expr-lang's numbers, operators and functions with exact ones.
type patcher struct {
	source []rune
	err    error
}

func call(name string, arguments ...ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: "$" + name}, Arguments: arguments}
}

func (p *patcher) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.FloatNode:
		// The node's own value is rounded.
		number, err := decimal.Parse(strings.ReplaceAll(string(p.source[n.Location().From:n.Location().To]), "_", ""))
		if ast.Patch(node, &ast.ConstantNode{Value: number}); err != nil {
			p.err = fmt.Errorf("a number cannot be used: %w", err)
		}
	case *ast.UnaryNode:
		if _, plain := n.Node.(*ast.IntegerNode); !plain && (n.Operator == "-" || n.Operator == "+") {
			sign := map[string]int{"-": -1, "+": 1}[n.Operator]
			ast.Patch(node, call("*", n.Node, &ast.IntegerNode{Value: sign}))
		}
	case *ast.BinaryNode:
		p.visitBinary(node, n)
	case *ast.BuiltinNode:
		p.visitBuiltin(node, n)
	case *ast.MemberNode:
		makeNative(&n.Property)
	case *ast.SliceNode:
		makeNative(&n.From)
		makeNative(&n.To)
	}
}

// makeNative is for places where expr-lang needs one of its own numbers.
func makeNative(node *ast.Node) {
	switch (*node).(type) {
	case nil, *ast.StringNode, *ast.IntegerNode:
	default:
		ast.Patch(node, call("native", *node))
	}
}

// isPlain reports whether a node is nil, or text that spells no other value. expr-lang compares those rightly, and faster.
func isPlain(node ast.Node) bool {
	if text, ok := node.(*ast.StringNode); ok {
		_, number := exact(text.Value)
		return !number && !equal(text.Value, true) && !equal(text.Value, false)
	}
	_, isNil := node.(*ast.NilNode)
	return isNil
}

func (p *patcher) visitBinary(node *ast.Node, n *ast.BinaryNode) {
	array, _ := n.Right.(*ast.ArrayNode)
	span, _ := n.Right.(*ast.BinaryNode)
	_, besideInteger := n.Left.(*ast.IntegerNode)
	plain := isPlain(n.Left) || isPlain(n.Right)
	switch op := n.Operator; {
	case op == "..":
		makeNative(&n.Left)
		makeNative(&n.Right)
	case op == "in" && span != nil && span.Operator == "..":
		ast.Patch(node, call("inRange", n.Left, span.Left, span.Right))
	case op == "in" && array != nil && !slices.ContainsFunc(array.Nodes, func(item ast.Node) bool { return !isPlain(item) }):
	case plain && (op == "==" || op == "!="):
	case plain && operations[op] != nil && (op != "+" || besideInteger):
		p.err = fmt.Errorf("%s needs numbers, not nil or text", op)
	case operations[op] != nil || comparisons[op] != nil:
		ast.Patch(node, call(op, n.Left, n.Right))
	}
}

func (p *patcher) visitBuiltin(node *ast.Node, n *ast.BuiltinNode) {
	args := n.Arguments
	if predicate, ok := args[min(1, len(args)):], n.Name == "sum" || n.Name == "sortBy"; ok && len(predicate) > 0 {
		if body, ok := predicate[0].(*ast.PredicateNode); ok && n.Name == "sortBy" {
			body.Node = &ast.ArrayNode{Nodes: []ast.Node{body.Node, &ast.PointerNode{}}}
		}
		args = append([]ast.Node{&ast.BuiltinNode{Name: "map", Arguments: slices.Clone(args[:2])}}, args[2:]...)
	}
	switch f, replaced := replacedBuiltins[n.Name]; {
	case replaced:
		if err := f.check(n.Name, len(args)); err != nil {
			p.err = err
		}
		ast.Patch(node, call(n.Name, args...))
	case slices.Contains([]string{"log2", "get", "take", "repeat"}, n.Name) && len(args) > 0:
		makeNative(&args[len(args)-1])
	}
}

func (f function) check(name string, arguments int) error {
	if arguments < f.least || arguments > f.most {
		return fmt.Errorf("%s cannot take %d arguments", name, arguments)
	}
	return nil
}
