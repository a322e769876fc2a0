package codec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
)

// nowVariable holds processing time. Each field is a variable too, named by fieldVariable, so that
// no field can be taken for a built-in such as count or type.
const nowVariable = "$now"

// machineVariable holds the *machine, for the functions that need it.
const machineVariable = "$machine"

func fieldVariable(path Path) string { return "." + path.String() }

// Expression is a compiled expr-lang expression over a record's fields.
type Expression struct {
	source  string
	program *vm.Program
	// ReadsNow says that it calls now(), and Kafka lists the functions that it calls of the Kafka record.
	ReadsNow bool
	Kafka    []string
	// Paths lists the fields that it reads.
	Paths []Path
	// Plain is true if it is one field and nothing else.
	Plain bool
}

// Compile compiles an expression that gives any value.
func Compile(source string) (*Expression, error) {
	widened := widenIntegers(source)
	binder, patcher := &binder{paths: map[*ast.IdentifierNode]Path{}}, &patcher{source: []rune(widened)}
	program, err := expr.Compile(widened, append(slices.Clip(functionOptions), expr.Env(map[string]any{}), expr.AllowUndefinedVariables(),
		expr.Patch(&binder.locals), expr.Patch(binder), expr.Patch(meter{}), expr.Timezone("UTC"),
		// This comes last: expr-lang does not check a typed call's arguments again after a later patch.
		expr.Patch(patcher))...)
	if own := cmp.Or(binder.err, patcher.err); own != nil {
		return nil, own
	}
	if err != nil {
		return nil, errors.New(plainMessage(err))
	}
	e := &Expression{source: source, program: program, ReadsNow: binder.readsNow, Kafka: binder.kafka}
	for _, node := range binder.order {
		path, live := binder.paths[node]
		if live && len(path) == 0 {
			return nil, errors.New(`$env needs a field's name, as in $env["user-id"]`)
		}
		if live && !slices.ContainsFunc(e.Paths, func(p Path) bool { return slices.Equal(p, path) }) {
			e.Paths = append(e.Paths, path)
		}
	}
	root, _ := binder.last.(*ast.IdentifierNode)
	_, e.Plain = binder.paths[root]
	return e, nil
}

// IsKafkaKey reports whether the expression is kafka_key() and nothing else.
func (e *Expression) IsKafkaKey() bool { return e.outermostCall() == "$"+KeyFunction }

func (e *Expression) outermostCall() string {
	if root, ok := e.program.Node().(*ast.CallNode); ok {
		if callee, ok := root.Callee.(*ast.IdentifierNode); ok {
			return callee.Value
		}
	}
	return ""
}

// CompileCondition compiles an expression that must give true or false.
func CompileCondition(source string) (*Expression, error) {
	e, err := Compile(source)
	if err != nil {
		return nil, err
	}
	if operations[strings.TrimPrefix(e.outermostCall(), "$")] != nil {
		return nil, errors.New("it gives a number or text, not true or false")
	}
	if kind := e.program.Node().Type().Kind(); kind != reflect.Bool && kind != reflect.Interface {
		return nil, fmt.Errorf("it gives a %s, not true or false", kind)
	}
	return e, nil
}

// plainMessage leaves out the source line that expr-lang draws under its errors.
func plainMessage(err error) string {
	if located, ok := errors.AsType[*file.Error](err); ok {
		return located.Message
	}
	return err.Error()
}

// locals collects the names that let declares.
type locals []string

func (l *locals) Visit(node *ast.Node) {
	if let, ok := (*node).(*ast.VariableDeclaratorNode); ok {
		*l = append(*l, let.Name)
	}
}

// binder turns each chain of names, such as user.address.city, into one variable. It meets a node
// after that node's children, so a chain grows one name at a time.
type binder struct {
	locals locals
	paths  map[*ast.IdentifierNode]Path
	order  []*ast.IdentifierNode
	// last ends up as the root.
	last     ast.Node
	readsNow bool
	kafka    []string
	err      error
}

func (b *binder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		if n.Value == "$env" {
			b.bind(node, Path{})
		} else if !slices.Contains(b.locals, n.Value) {
			b.bind(node, Path{n.Value})
		}
	case *ast.MemberNode:
		parent, _ := n.Node.(*ast.IdentifierNode)
		path, bound := b.paths[parent]
		if name, named := n.Property.(*ast.StringNode); bound && named && !n.Method && len(path) < maxPathLength {
			delete(b.paths, parent)
			b.bind(node, append(slices.Clone(path), name.Value))
		}
	case *ast.ChainNode:
		if _, plain := n.Node.(*ast.IdentifierNode); plain {
			ast.Patch(node, n.Node)
		}
	case *ast.CallNode:
		callee, _ := n.Callee.(*ast.IdentifierNode)
		if path, bound := b.paths[callee]; bound {
			delete(b.paths, callee)
			b.call(node, path.String(), n.Arguments)
		}
	case *ast.BuiltinNode:
		if _, replaced := methods[n.Name]; replaced {
			b.call(node, n.Name, n.Arguments)
		}
		if n.Name == "now" && len(n.Arguments) == 0 {
			ast.Patch(node, &ast.IdentifierNode{Value: nowVariable})
			b.readsNow = true
		}
	}
	b.last = *node
}

func (b *binder) call(node *ast.Node, name string, arguments []ast.Node) {
	f, known := methods[name]
	if !known {
		b.err = &UnknownFunction{Name: name, Known: append(slices.Sorted(maps.Keys(methods)), builtin.Names...)}
		return
	}
	if b.err = cmp.Or(b.err, f.check(name, len(arguments))); readsKafka(name) {
		b.kafka = append(b.kafka, name)
	}
	ast.Patch(node, call(name, append([]ast.Node{&ast.IdentifierNode{Value: machineVariable}}, arguments...)...))
}

func (b *binder) bind(node *ast.Node, path Path) {
	variable := &ast.IdentifierNode{Value: fieldVariable(path)}
	b.paths[variable], b.order = path, append(b.order, variable)
	ast.Patch(node, variable)
}

// UnknownFunction is the error for a call to a function that does not exist.
type UnknownFunction struct {
	Name  string
	Known []string
}

func (u *UnknownFunction) Error() string { return fmt.Sprintf("there is no function %s", u.Name) }
