package generate

import (
	"fmt"
	"math/rand/v2"
	"time"
)

type event struct {
	ID     string `json:"event_id"`
	User   string `json:"user_id"`
	Type   string `json:"event_type,omitempty"`
	Time   int64  `json:"event_time"`
	Item   string `json:"item"`
	Device string `json:"device"`
}

func (e event) key() string { return e.User }

// again is a retry: the same bytes.
func (e event) again(*rand.Rand, time.Time) record { return e }

func (e event) spoiled(random *rand.Rand) record {
	if random.IntN(2) == 0 {
		e.Type = ""
	} else {
		e.Time /= 1000
	}
	return e
}

var funnel = []string{"view", "click", "add_to_cart", "checkout", "purchase"}

const (
	visitorsAtOnce = 200
	goOnShare      = 0.6
)

// shop has visitors who go down the funnel and leave. None takes a step twice, so the duplicates
// are the same by event_id as by user_id and event_type.
type shop struct {
	random   *rand.Rand
	users    serials
	visitors [visitorsAtOnce]visitor
}

type visitor struct {
	event
	step int
}

func newShop(random *rand.Rand) *shop { return &shop{random: random, users: newSerials(random, 1e10)} }

func (s *shop) next(now time.Time) record {
	v := &s.visitors[s.random.IntN(len(s.visitors))]
	if v.step++; v.User == "" || v.step == len(funnel) || s.random.Float64() >= goOnShare {
		*v = visitor{event: event{
			User:   fmt.Sprintf("u%010d", s.users.next()),
			Item:   fmt.Sprintf("sku-%04d", int(s.random.ExpFloat64()*300)),
			Device: pick(s.random, "android", "android", "ios", "ios", "web"),
		}}
	}
	v.ID, v.Type, v.Time = fmt.Sprintf("%016x", s.random.Uint64()), funnel[v.step], now.UnixMilli()
	return v.event
}
