package flow

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// hotKeyStride is prime, so that keys that take turns are all sampled.
const hotKeyStride = 13

// hotKeys samples the keys of recent records.
type hotKeys struct {
	recent  [256]uint64
	seen    int
	sampled int
	// lastShare is of the sample as it was after sharedAt keys.
	lastShare float64
	sharedAt  int
}

func (h *hotKeys) observe(key []byte) {
	if len(key) == 0 {
		return
	}
	if h.seen++; h.seen%hotKeyStride == 0 || h.sampled < len(h.recent) {
		h.recent[h.sampled%len(h.recent)] = xxhash.Sum64(key)
		h.sampled++
	}
}

func (h *hotKeys) share() float64 {
	// Sorting a full sample for every batch would cost more than the figure is worth.
	if fresh := h.sampled - h.sharedAt; fresh == 0 || h.sharedAt >= len(h.recent) && fresh < len(h.recent)/2 {
		return h.lastShare
	}
	recent := h.recent
	sample := recent[:min(h.sampled, len(recent))]
	slices.Sort(sample)
	longest, start := 0, 0
	for i, hash := range sample {
		if hash != sample[start] {
			start = i
		}
		longest = max(longest, i-start+1)
	}
	h.lastShare, h.sharedAt = float64(longest)/float64(len(sample)), h.sampled
	return h.lastShare
}
