package redis

import (
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/state"
)

// arguments gathers copies of a script's arguments, with no allocation for each.
type arguments struct {
	data     []byte
	ends     []int
	values   []string
	pointers []any
	// inFlight is set by a call that failed, which may still be sending them.
	inFlight bool
}

var spareArguments = sync.Pool{New: func() any { return new(arguments) }}

func newArguments() *arguments { return spareArguments.Get().(*arguments) }

func (a *arguments) release() {
	if !a.inFlight {
		a.reset()
		spareArguments.Put(a)
	}
}

// runWith runs a script. After an error the arguments can only be released.
func (s *Store) runWith(ctx context.Context, script *redis.Script, partition int32, a *arguments) ([]string, error) {
	reply, err := s.run(ctx, script, partition, a.list())
	a.inFlight = err != nil
	return reply, err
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

// list returns pointers, which fit in an interface without an allocation. They last until the next reset.
func (a *arguments) list() []any {
	text := string(a.data)
	a.values = slices.Grow(a.values[:0], len(a.ends))
	start := 0
	for i, end := range a.ends {
		a.values, start = append(a.values, text[start:end]), end
		a.pointers = append(a.pointers, &a.values[i])
	}
	return a.pointers
}

func (a *arguments) reset() {
	clear(a.values)
	a.data, a.ends, a.pointers = a.data[:0], a.ends[:0], a.pointers[:0]
}
