package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// value is one place in a document. Its methods report what is wrong there, and then return a
// default, as they do if it is absent.
type value struct {
	doc *document
	// node is nil for a key that is absent.
	node *yaml.Node
	path string
	line int
	// example is set for a required value.
	example string
	// unused marks a section that this run will not use. Its spelling is checked, but not whether
	// it is complete, nor the variables and files that it names.
	unused bool
}

func (v value) present() bool { return v.node != nil }

func (v value) name() string { return cmp.Or(v.path, "the file") }

func (v value) child(key string, node *yaml.Node, line int) value {
	return value{doc: v.doc, node: node, path: strings.TrimPrefix(v.path+"."+key, "."), line: line, unused: v.unused}
}

func (v value) unusedIf(unused bool) value {
	v.unused = unused
	return v
}

func (v value) fail(hint, format string, args ...any) {
	v.doc.report(v.line, hint, "%s %s", v.name(), fmt.Sprintf(format, args...))
}

// forbid reports the value if it is present.
func (v value) forbid(hint, why string) {
	if v.present() {
		v.fail(hint, "%s", why)
	}
}

// list returns a sequence's items. Any other value is a list of one.
func (v value) list() []value {
	if !v.present() {
		return nil
	}
	node := resolve(v.node)
	if node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	if len(node.Content) == 0 && v.example != "" {
		v.fail("write it like "+v.example, "is empty")
	}
	items := make([]value, len(node.Content))
	for i, item := range node.Content {
		items[i] = v
		items[i].node, items[i].line, items[i].path = item, item.Line, fmt.Sprintf("%s[%d]", v.path, i)
	}
	return items
}

// text returns a scalar with its variables expanded. Empty text counts as not set.
func (v value) text() string {
	if !v.present() {
		return ""
	}
	node := resolve(v.node)
	switch {
	case v.doc.startsWithTag(node):
		v.fail("quote the whole value", "starts with !, which YAML reads as a tag")
		return ""
	case node.Kind != yaml.ScalarNode:
		v.fail("quote it if the brackets or the colon are part of the text", "must be a single value, not a list or a mapping")
		return ""
	case isNull(node):
		v.fail("give it one, or remove the key", "has no value")
		return ""
	}
	text, complete := v.expand(node.Value)
	if !complete {
		return ""
	}
	if text == "" && v.example != "" && !v.unused {
		v.fail("write it like "+v.example, "is empty")
	}
	return text
}

var (
	variableUse  = regexp.MustCompile(`\$?\$\{[^}]*\}?`)
	variableForm = regexp.MustCompile(`(?s)^\$\{([A-Za-z_]\w*)(:-(.*))?\}$`)
)

// expand replaces ${NAME} and ${NAME:-default}. What a variable holds is never expanded or parsed.
func (v value) expand(text string) (expanded string, complete bool) {
	complete = true
	expanded = variableUse.ReplaceAllStringFunc(text, func(use string) string {
		if strings.HasPrefix(use, "$$") {
			return use[1:]
		}
		parts := variableForm.FindStringSubmatch(use)
		if parts == nil || strings.Contains(parts[3], "${") {
			v.fail("write ${NAME} or ${NAME:-default}, or $${ for the text ${", "has a malformed variable")
			complete = false
			return ""
		}
		name, hasDefault := parts[1], parts[2] != ""
		content, set := v.doc.env(name)
		if !set && !hasDefault {
			complete = false
			if !v.unused {
				v.fail(fmt.Sprintf("set it, or give a default: ${%s:-value}", name), "needs the environment variable %s, which is not set", name)
			}
		}
		return cmp.Or(content, parts[3])
	})
	return expanded, complete
}

// parsed converts a value's text. The error of parse says why the text is wrong.
func parsed[T any](v value, fallback T, hint string, parse func(string) (T, error)) T {
	text := v.text()
	if text == "" {
		return fallback
	}
	result, err := parse(text)
	if err != nil {
		v.fail(hint, "is %q: %v", text, err)
		return fallback
	}
	return result
}

// oneOf returns one of words, in any case. The first is the default.
func (v value) oneOf(words ...string) string {
	text := v.text()
	if word := strings.ToLower(text); slices.Contains(words, word) {
		return word
	}
	if text != "" {
		v.fail(didYouMean(text, words, "use one of "+strings.Join(words, ", ")), "is %q, which is not one of %s", text, strings.Join(words, ", "))
	}
	return words[0]
}

func (v value) boolean() bool {
	word := v.oneOf("false", "true", "off", "on")
	return word == "true" || word == "on"
}

func (v value) integer(low, high int) int {
	return parsed(v, 0, fmt.Sprintf("use a whole number from %d to %d", low, high), func(text string) (int, error) {
		n, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
		if err != nil {
			return 0, errNotWhole
		}
		if n < low || n > high {
			return 0, errOutOfRange
		}
		return n, nil
	})
}

func (v value) secret() Secret { return NewSecret(v.text()) }

func (v value) isMapping() bool { return v.present() && resolve(v.node).Kind == yaml.MappingNode }
