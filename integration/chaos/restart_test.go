//go:build integration

package chaos

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
)

func TestChaosRestart(t *testing.T) {
	t.Parallel()
	t.Run("hbase", func(t *testing.T) { chaosRestart(t, setup{hbase: harness.HBase(t)}) })
	t.Run("embedded", func(t *testing.T) { chaosRestart(t, setup{}) })
}

// chaosRestart takes 200,000 events through 15 SIGKILLs, a second instance that comes and goes, and
// one that wakes after it has lost its partitions.
func chaosRestart(t *testing.T, s setup) {
	t.Parallel()
	const events, eventsPerStep = 200_000, 12_000
	seed := seedOr(t, rand.Uint64N(1e9))
	t.Logf("SEMEL_CHAOS_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 2))
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	input := newTraffic(t, harness.Kafka(t), seed)
	p := input.read(marks, s)
	a, b := p.start("a"), p.add("b")

	kill := func() {
		running := p.started()
		victim := running[random.IntN(len(running))]
		victim.kill()
		if random.IntN(3) == 0 {
			victim.loseDisk()
		}
		victim.start()
	}
	freeze := func() {
		a.process.Freeze()
		input.send(8000)
		p.awaitProcessed()
		a.process.Wake()
	}
	// Killing again at once hits a process that is starting or restoring.
	killTwice := func() {
		kill()
		pause(400 * time.Millisecond)
		kill()
	}
	script := []func(){
		kill, killTwice, kill, b.start, kill, kill, b.stop, kill,
		b.start, killTwice, freeze, kill, kill, b.kill, killTwice, kill,
	}
	for _, step := range script {
		input.during(eventsPerStep, func() {
			pause(600 * time.Millisecond)
			step()
		})
		for _, i := range p.started() {
			i.awaitStatus(working)
		}
	}
	if e := p.finish(); len(e.records) != events {
		t.Errorf("%d events were checked, want %d", len(e.records), events)
	}
}
