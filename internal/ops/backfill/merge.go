package backfill

import (
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
)

// merge returns a key's episode with a past row taken in, or false if the row must change nothing.
// The known episode's Count is 0 if there is none, and live says that the pipeline has touched it.
func merge(rule *statekey.Dedup, known state.Episode, live bool, r row) (state.Episode, bool) {
	t := r.episode.LastSeen
	switch {
	case known.Count == 0:
		return r.episode, true
	case r.whole:
		return r.episode, t > known.LastSeen
	case live && t <= known.LastSeen:
		return known, false // The pipeline may have counted this very event.
	case rule.Within >= 0 && known.FirstSeen-t > rule.Within:
		return known, false // It belongs to an earlier episode.
	}
	next, _ := rule.Observe(known, t)
	return next, true
}
