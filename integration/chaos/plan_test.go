//go:build integration

package chaos

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"
)

// blow is a fault with all its choices made.
type blow struct {
	*fault
	pipeline, instance int
	// after counts from the start of the round.
	after, lasts time.Duration
	// pick decides whatever else the fault has to choose.
	pick int
}

func (b blow) String() string {
	aim := ""
	if b.needs&(needsInstance|needsPipeline) != 0 {
		aim = fmt.Sprintf(" in pipeline %d", b.pipeline)
	}
	return fmt.Sprintf("%s%s at +%s for %s", b.name, aim, b.after, b.lasts)
}

func (b blow) clashes(other blow) bool {
	both, either := b.needs&other.needs, b.needs|other.needs
	const local = needsInstance | needsPipeline
	samePipeline := b.needs&local != 0 && other.needs&local != 0 && b.pipeline == other.pipeline
	return both&(needsServer|needsCluster) != 0 || samePipeline && (either&needsPipeline != 0 || b.instance == other.instance)
}

// round is faults that overlap. The next round starts once output flows again.
type round []blow

// plan returns rounds with count faults in all: each kind alone, and then several at a time. A
// longer plan from the same seed starts with the shorter one.
func plan(faults []fault, seed uint64, count int, only *regexp.Regexp, instances []int) (rounds []round) {
	random := rand.New(rand.NewPCG(seed, 3))
	aim := func(f *fault) blow {
		b := blow{fault: f, pipeline: random.IntN(len(instances)), pick: random.IntN(1e6)}
		b.instance = random.IntN(instances[b.pipeline])
		b.after = time.Duration(random.IntN(2000)) * time.Millisecond
		b.lasts = time.Duration(100+random.IntN(2000)) * time.Millisecond
		return b
	}
	var weighted []*fault
	for _, n := range random.Perm(len(faults)) {
		if f := &faults[n]; only.MatchString(f.name) && count > 0 {
			b := aim(f)
			b.after = 0
			rounds, count = append(rounds, round{b}), count-1
			weighted = append(weighted, slices.Repeat([]*fault{f}, f.weight)...)
		}
	}
	for count > 0 && len(weighted) > 0 {
		var r round
		for range 3 + random.IntN(4) {
			if b := aim(weighted[random.IntN(len(weighted))]); count > 0 && !slices.ContainsFunc(r, b.clashes) {
				r, count = append(r, b), count-1
			}
		}
		rounds = append(rounds, r)
	}
	return rounds
}
