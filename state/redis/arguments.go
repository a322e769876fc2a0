package redis

import (
	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/state"
)

// arguments gathers copies of a script's arguments, with no allocation for each.
type arguments struct {
	data []byte
	ends []int
}

func (a *arguments) add(value []byte) {
	a.data = append(a.data, value...)
	a.ends = append(a.ends, len(a.data))
}

func (a *arguments) addText(values ...string) {
	for _, value := range values {
		a.add([]byte(value))
	}
}

func (a *arguments) addEntry(e *state.Entry) {
	a.data = storedentry.Append(a.data, e)
	a.ends = append(a.ends, len(a.data))
}

// list returns pointers, which fit in an interface without an allocation.
func (a *arguments) list() []any {
	text := string(a.data)
	values, list := make([]string, len(a.ends)), make([]any, len(a.ends))
	start := 0
	for i, end := range a.ends {
		values[i], start = text[start:end], end
		list[i] = &values[i]
	}
	return list
}

func (a *arguments) reset() { a.data, a.ends = a.data[:0], a.ends[:0] }
