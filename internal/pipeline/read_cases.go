package pipeline

import (
	"encoding/json"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/pipeline/codec"
)

// Case is one test of a pipeline.
type Case struct {
	Name string
	Line int
	// Now is processing time. The zero value stands for the present.
	Now time.Time
	// Input has nil for a tombstone, as Output and Topics do.
	Input [][]byte
	// Each of these is empty, or has an entry for each input.
	Timestamps []time.Time
	Keys       [][]byte
	Headers    [][]engine.Header
	// Output is what any sink gets. It counts only if HasOutput.
	Output    [][]byte
	HasOutput bool
	// Topics is what the Kafka sinks with these names get.
	Topics map[string][][]byte
	// DeadLetters lists reasons.
	DeadLetters []string
}

// LoadCases reads a file of test cases. Its error is of type Problems.
func LoadCases(path string) ([]Case, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return parseCases(path, data)
}

func parseCases(file string, data []byte) (cases []Case, _ error) {
	const example = "[{name: a retry is dropped, input: [{id: 1}, {id: 1}], output: [{id: 1}]}]"
	doc := &document{file: file, env: os.LookupEnv}
	read := func(list value) {
		for _, item := range list.list() {
			item.mapping(example, func(m *mapping) { cases = append(cases, readCase(m)) })
		}
	}
	switch root, ok := doc.root(data, "write cases: "+example); {
	case !ok:
	case root.node.Kind == yaml.SequenceNode:
		root.path, root.example = "cases", example
		read(root)
	default:
		root.mapping("cases: "+example, func(m *mapping) { read(m.need("cases", example)) })
	}
	return cases, doc.err()
}

func readCase(m *mapping) Case {
	c := Case{Name: m.need("name", "a retry is dropped").text(), Line: m.line, Now: m.get("now").instant(), Topics: map[string][][]byte{}}
	c.Input = m.need("input", "[{id: 1}]").records()
	eachInput := func(key string) []value {
		items := m.get(key).list()
		if m.get(key).present() && len(items) != len(c.Input) {
			m.get(key).fail("give one for each input", "has %d entries for %d inputs", len(items), len(c.Input))
		}
		return items
	}
	for _, item := range eachInput("timestamps") {
		c.Timestamps = append(c.Timestamps, item.instant())
	}
	for _, item := range eachInput("keys") {
		c.Keys = append(c.Keys, item.record())
	}
	for _, item := range eachInput("headers") {
		c.Headers = append(c.Headers, item.headers())
	}
	for _, e := range m.get("topics").named("topics: {payments: [{id: 1}]}") {
		c.Topics[e.key] = e.value.records()
	}
	output := m.get("output")
	if !m.get("topics").present() {
		m.need("output", "[{id: 1}], or [] for none")
	}
	c.Output, c.HasOutput = output.records(), output.present()
	for _, item := range m.get("dead_letters").list() {
		c.DeadLetters = append(c.DeadLetters, item.oneOf("malformed", "bad_time", "future", "missing_key", "late", "expression", "too_large", "sink_refused"))
	}
	return c
}

func (v value) instant() time.Time {
	return parsed(v, time.Time{}, "write it like 2024-05-01T12:00:00Z", func(text string) (time.Time, error) {
		at, err := time.ParseInLocation(time.RFC3339, text, time.UTC)
		if err != nil {
			return at, errors.New("that is not an RFC 3339 time")
		}
		return at, nil
	})
}

func (v value) records() (records [][]byte) {
	for _, item := range v.list() {
		records = append(records, item.record())
	}
	return records
}

// record makes JSON of a mapping, and takes text as the bytes themselves. Null gives nil.
func (v value) record() []byte {
	switch node := resolve(v.node); {
	case isNull(node):
		return nil
	case node.Kind == yaml.ScalarNode:
		return append([]byte{}, node.Value...)
	}
	return v.appendJSON(nil)
}

func (v value) headers() (headers []engine.Header) {
	entries, ok := v.entries()
	if !ok {
		v.fail("write it like {idempotency-key: a1}, or {} for none", "must be a mapping")
	}
	for _, e := range entries {
		headers = append(headers, engine.Header{Key: e.key, Value: e.value.record()})
	}
	return headers
}

// appendJSON keeps the order of fields and the spelling of numbers.
func (v value) appendJSON(dst []byte) []byte {
	switch node := resolve(v.node); {
	case node.Kind == yaml.MappingNode:
		entries, _ := v.entries()
		members := make([]string, len(entries))
		for i, e := range entries {
			members[i] = string(e.value.appendJSON(append(codec.AppendString(nil, []byte(e.key)), ':')))
		}
		return append(dst, "{"+strings.Join(members, ",")+"}"...)
	case node.Kind == yaml.SequenceNode:
		var items []string
		for _, item := range v.list() {
			items = append(items, string(item.appendJSON(nil)))
		}
		return append(dst, "["+strings.Join(items, ",")+"]"...)
	case isNull(node):
		return append(dst, "null"...)
	case node.Tag == "!!bool":
		return strconv.AppendBool(dst, strings.EqualFold(node.Value, "true"))
	case (node.Tag == "!!int" || node.Tag == "!!float") && json.Valid([]byte(node.Value)):
		return append(dst, node.Value...)
	default:
		return codec.AppendString(dst, []byte(node.Value))
	}
}
