package pipeline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = 1 << 20
	maxProblems = 200
	maxNesting  = 64
	// maxNodes counts a node once for each alias that reaches it.
	maxNodes = 200_000
)

// document is a YAML file being read. Reading goes on after a mistake, so that all are reported.
type document struct {
	file     string
	lines    []string
	env      func(name string) (string, bool)
	problems Problems
}

func (d *document) report(line int, hint, format string, args ...any) {
	problem := Problem{File: d.file, Line: line, Message: fmt.Sprintf(format, args...), Hint: hint}
	if len(d.problems) < maxProblems && !slices.Contains(d.problems, problem) {
		d.problems = append(d.problems, problem)
	}
}

// err returns all that was reported, or nil.
func (d *document) err() error {
	if len(d.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(d.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return d.problems
}

// readFile reads just enough of a file to tell that it is too large.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	return data, withoutPath(err)
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

func unreadable(path string, err error) error {
	return Problems{{File: path, Message: "cannot read the file: " + err.Error(), Hint: "give the path of a YAML file"}}
}

// root parses the text. It returns false if there is nothing to go on with.
func (d *document) root(data []byte, example string) (value, bool) {
	if len(data) > maxFileSize {
		d.report(0, "check that this is the right file", "the file is larger than 1 MiB")
		return value{}, false
	}
	d.lines = strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n")
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			d.report(1, example, "the file is empty")
			return value{}, false
		case errors.Is(err, io.EOF):
			budget := maxNodes
			return value{doc: d, node: root, line: root.Line}, d.withinLimits(root, maxNesting, &budget)
		case err != nil:
			d.syntaxError(err)
			return value{}, false
		case isNull(next.Content[0]):
		case root != nil:
			d.report(next.Line, "remove the --- line, or give each document a file of its own", "the file holds a second YAML document")
			return value{}, false
		default:
			root = next.Content[0]
		}
	}
}

func (d *document) withinLimits(node *yaml.Node, room int, budget *int) bool {
	*budget--
	switch {
	case room < 0:
		d.report(node.Line, "flatten it, and check for an alias inside its own anchor", "the file is nested more than %d levels deep", maxNesting)
		return false
	case *budget < 0:
		d.report(node.Line, "use fewer aliases", "the file has more than %d values, counting those that aliases repeat", maxNodes)
		return false
	}
	for _, child := range resolve(node).Content {
		if !d.withinLimits(child, room-1, budget) {
			return false
		}
	}
	return true
}

var syntaxErrorText = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func (d *document) syntaxError(err error) {
	parts := syntaxErrorText.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // The parser leaves out line 1.
	line, message := max(line, 1), parts[2]
	// The parser may name the line before the mistake.
	near := strings.Join(d.lines[min(line-1, len(d.lines)):min(line+1, len(d.lines))], "\n")
	hint := "check the indentation and brackets from this line on, and quote a value that holds ': ', ' #' or starts with a symbol"
	switch {
	case strings.Contains(message, "UTF-") || strings.Contains(message, "control characters"):
		hint = "save the file as UTF-8 text"
	case strings.Contains(message, "unknown anchor"):
		message, hint = "a value starts with *, and names no anchor", "quote the value, or define the anchor above"
	case strings.Contains(near, "\t"):
		hint = "indent with spaces, not tabs"
	case strings.Contains(near, "${") && strings.Contains(message, "expected ','"):
		hint = `inside [ ] and { }, quote a variable: "${NAME}"`
	}
	d.report(line, hint, "invalid YAML: %s", message)
}

// startsWithTag reports whether a node is written with a leading "!". YAML takes that for a tag and
// drops it, which would silently turn a condition into its opposite.
func (d *document) startsWithTag(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return !strings.HasPrefix(node.Tag, "!!")
	}
	if node.Line > len(d.lines) {
		return false
	}
	column := 1
	for _, char := range d.lines[node.Line-1] {
		if column == node.Column {
			return char == '!'
		}
		column++
	}
	return false
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
