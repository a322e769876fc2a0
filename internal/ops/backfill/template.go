package backfill

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	errNoSplit    = errors.New("the row key does not fit the template")
	templateParts = regexp.MustCompile(`\{[^{}]+\}|[^{}]+|[{}]`)
	dateLayouts   = map[string]string{"yyyymmdd": "20060102", "yyyy-mm-dd": time.DateOnly, "yyyymmddhh": "2006010215"}
)

// template splits row keys such as {user_id}_{yyyymmdd}_{event_type}.
type template struct {
	parts []templatePart
	// keyParts gives, for each of the step's fields, its index in parts.
	keyParts []int
}

// templatePart is a literal, a date, or else any text that is not empty.
type templatePart struct{ literal, dateLayout string }

func parseTemplate(text string, fields []string) (*template, error) {
	var t template
	var names []string
	for _, part := range templateParts.FindAllString(text, -1) {
		switch name := strings.Trim(part, "{}"); {
		case name == "":
			return nil, fmt.Errorf("the row key template %q has a brace with no partner or no name", text)
		case name == part:
			t.parts, names = append(t.parts, templatePart{literal: part}), append(names, "")
		case slices.Contains(names, name):
			return nil, fmt.Errorf("the row key template %q has {%s} twice", text, name)
		default:
			t.parts, names = append(t.parts, templatePart{dateLayout: dateLayouts[strings.ToLower(name)]}), append(names, name)
		}
	}
	for _, field := range fields {
		if !slices.Contains(names, field) {
			return nil, fmt.Errorf("the row key template %q lacks {%s}, which is part of the step's key", text, field)
		}
		t.keyParts = append(t.keyParts, slices.Index(names, field))
	}
	return &t, nil
}

// split returns the texts of the step's fields, if the row key fits in exactly one way.
func (t *template) split(rowKey string) ([]string, error) {
	s := splitting{parts: t.parts, text: rowKey, deadEnds: map[[2]int]bool{}}
	s.try(nil, 0)
	switch len(s.found) {
	case 0:
		return nil, errNoSplit
	case 1:
		return t.fields(s.found[0]), nil
	}
	return nil, fmt.Errorf("the row key splits in more than one way: %q and %q", t.fields(s.found[0]), t.fields(s.found[1]))
}

func (t *template) fields(texts []string) (fields []string) {
	for _, index := range t.keyParts {
		fields = append(fields, texts[index])
	}
	return fields
}

type splitting struct {
	parts []templatePart
	text  string
	found [][]string
	// deadEnds holds the part and offset from which nothing fits, which keeps the search polynomial.
	deadEnds map[[2]int]bool
}

func (s *splitting) try(texts []string, at int) {
	if len(texts) == len(s.parts) {
		if at == len(s.text) {
			s.found = append(s.found, slices.Clone(texts))
		}
		return
	}
	place, part, before := [2]int{len(texts), at}, s.parts[len(texts)], len(s.found)
	shortest, longest := 1, len(s.text)-at
	if fixed := len(part.literal) + len(part.dateLayout); fixed > 0 {
		shortest, longest = fixed, min(fixed, longest)
	}
	if shortest > longest || !part.fits(s.text[at:at+shortest]) || s.deadEnds[place] {
		return
	}
	for length := shortest; length <= longest && len(s.found) < 2; length++ {
		s.try(append(texts, s.text[at:at+length]), at+length)
	}
	s.deadEnds[place] = len(s.found) == before
}

func (p templatePart) fits(text string) bool {
	if p.dateLayout != "" {
		_, err := time.Parse(p.dateLayout, text)
		return err == nil
	}
	return p.literal == "" || p.literal == text
}
