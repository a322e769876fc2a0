package redis

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/semel/semel/internal/backend/redisclient"
	"github.com/semel/semel/internal/backend/resultrow"
	"github.com/semel/semel/sink"
)

// template makes a result's Redis key.
type template struct {
	start string
	slots []slot
}

// slot is a field, and the text that follows it.
type slot struct {
	field int
	after string
	// escaper keeps ("a:b", "c") apart from ("a", "b:c"). The last key field needs none.
	escaper *strings.Replacer
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

func parseTemplate(text string, schema sink.Schema) (template, error) {
	identifying := schema.Fields()[:len(schema.Key)+len(schema.Bounds)]
	var names []string
	for _, field := range identifying {
		names = append(names, "{"+field.Name+"}")
	}
	used, between := placeholder.FindAllString(text, -1), placeholder.Split(text, -1)
	t := template{start: between[0]}
	var problems []error
	fail := func(format string, args ...any) {
		problems = append(problems, fmt.Errorf("the key %q %s", text, fmt.Sprintf(format, args...)))
	}
	for i, name := range used {
		s := slot{field: slices.Index(names, name), after: between[i+1]}
		isKey := func(name string) bool { return slices.Contains(names[:len(schema.Key)], name) }
		switch separator, _ := utf8.DecodeRuneInString(s.after); {
		case s.field < 0:
			fail("names %s; choose from %s", name, strings.Join(names, ", "))
		case !isKey(name) || !slices.ContainsFunc(used[i+1:], isKey):
		case s.after == "" || strings.ContainsRune("%0123456789ABCDEF", separator):
			fail("does not show where %s ends; put a separator such as ':' after it", name)
		default:
			s.escaper = strings.NewReplacer("%", "%25", string(separator), strings.ReplaceAll(fmt.Sprintf(" % X", string(separator)), " ", "%"))
		}
		t.slots = append(t.slots, s)
	}
	isUsed := func(name string) bool { return slices.Contains(used, name) }
	for _, name := range names[:len(schema.Key)] {
		if !isUsed(name) {
			fail("lacks %s, so different keys would share a hash; add it", name)
		}
	}
	if bounds := names[len(schema.Key):]; len(bounds) > 0 && !slices.ContainsFunc(bounds, isUsed) {
		fail("lacks %s, so different windows would share a hash; add it", bounds[0])
	}
	if strings.ContainsAny(strings.Join(between, ""), "{}") {
		fail("has a brace without its partner")
	}
	if strings.HasPrefix(text, redisclient.KeyPrefix) {
		fail("starts with %q, which semel keeps for itself; choose another start", redisclient.KeyPrefix)
	}
	return t, errors.Join(problems...)
}

func (t template) render(row []resultrow.Value) (string, error) {
	key := []byte(t.start)
	for _, s := range t.slots {
		text := row[s.field].Text
		if s.escaper != nil {
			text = s.escaper.Replace(text)
		}
		key = append(append(key, text...), s.after...)
	}
	if strings.HasPrefix(string(key), redisclient.KeyPrefix) {
		return "", fmt.Errorf("its Redis key starts with %q, which semel keeps for itself; start the key template with some text", redisclient.KeyPrefix)
	}
	return string(key), nil
}
