package oracle

import (
	"iter"
	"strings"
	"time"
)

// Dedup is a dedup step with `within`.
type Dedup struct {
	Key           []string
	Within, Grace time.Duration
	AnchorLast    bool
	// Mark passes duplicates on.
	Mark bool
}

// Episode is a record that passed, and its duplicates.
type Episode struct {
	FirstSeen, LastSeen, Count int64
}

type remembered struct {
	Episode
	partition int32
}

func (d *Dedup) anchor(e Episode) int64 {
	if d.AnchorLast {
		return e.LastSeen
	}
	return e.FirstSeen
}

func (r *Run) dedup(partition int32, at int64, fields Fields) Verdict {
	d := r.job.Dedup
	key, ok := fields.key(d.Key)
	if !ok {
		return Verdict{Refused: "missing_key"}
	}
	if at < r.clocks[partition]-d.Grace.Milliseconds() {
		return Verdict{Refused: "late"}
	}
	known, isKnown := r.episodes[key]
	if !isKnown || at-d.anchor(known.Episode) > d.Within.Milliseconds() {
		r.episodes[key] = remembered{Episode{FirstSeen: at, LastSeen: at, Count: 1}, partition}
		return Verdict{}
	}
	known.LastSeen = max(known.LastSeen, at)
	known.Count++
	r.episodes[key] = known
	return Verdict{Duplicate: true}
}

// KeyState is the latest episode of a key.
type KeyState struct {
	Key       []string
	Partition int32
	Episode
	// Live says that a record that is not late could still be a duplicate of it.
	Live bool
}

// Keys yields the state of every key that dedup has seen.
func (r *Run) Keys() iter.Seq[KeyState] {
	return func(yield func(KeyState) bool) {
		d := r.job.Dedup
		for key, known := range r.episodes {
			live := d.anchor(known.Episode)+(d.Within+d.Grace).Milliseconds() >= r.clocks[known.partition]
			if !yield(KeyState{Key: strings.Split(key, keySeparator), Partition: known.partition, Episode: known.Episode, Live: live}) {
				return
			}
		}
	}
}
