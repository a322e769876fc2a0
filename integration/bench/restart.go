package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/integration/harness"
)

const (
	restartRate = 1000
	// A pause lasts a few tenths of a second, and varies by half of that.
	killsAtRest = 15
	busyKills   = 3
	// firstRecords are enough to reach every partition.
	firstRecords = 10 * partitions
)

// victim is semel on HBase, which is killed again and again under light traffic.
type victim struct {
	*liveRun
	table harness.Table
	// turn is how long each kill is watched.
	turn time.Duration
	// pauses are the seconds from each kill until the first records sent after it have come out.
	pauses      []float64
	longestWait time.Duration
}

func newVictim(b *bench, s *scope, keys, kills int) *victim {
	turn := b.live / 2
	l := startLive(b, s, semel{layout: "columns"}.start, keys*4/3, restartRate, time.Duration(kills)*turn)
	return &victim{liveRun: l, table: harness.HBaseTable(s, b.hbase(), l.name), turn: turn}
}

func (v *victim) kill() {
	const interval = time.Second / restartRate
	count := int(v.turn / interval)
	killAt := count / 5
	delays := v.send(count, func() {
		time.Sleep(time.Duration(killAt) * interval)
		v.restart(v.s)
	})
	var resumed time.Duration
	for i, delay := range delays[killAt:][:firstRecords] {
		resumed = max(resumed, time.Duration(i)*interval+delay)
	}
	v.pauses, v.longestWait = append(v.pauses, resumed.Seconds()), max(v.longestWait, slices.Max(delays))
	v.s.Logf("%s: resumed after %s, and a record waited %s", v.name, resumed.Round(time.Millisecond), slices.Max(delays).Round(time.Millisecond))
	v.awaitIdle()
}

// awaitIdle keeps the rebuilding of the filter of known keys from slowing the next kill.
func (v *victim) awaitIdle() {
	const glance = 200 * time.Millisecond
	harness.Eventually(v.s, func() error {
		before := v.cpu(v.s)
		time.Sleep(glance)
		if used := v.cpu(v.s) - before; used > glance/10 {
			return fmt.Errorf("semel has no input, and used %s of CPU in %s", used, glance)
		}
		return nil
	})
}

// figures has the oracle check the output, and so ends the run.
func (v *victim) figures() figures {
	v.checkOutput()
	return figures{
		{pause, median(v.pauses)}, {shortestPause, slices.Min(v.pauses)}, {longestPause, slices.Max(v.pauses)},
		{longestWait, v.longestWait.Seconds()}, {peakMemory, v.peakMemory(v.s)},
	}
}

func measureRestart(b *bench, s *scope) figures {
	v := newVictim(b, s, b.records/4, killsAtRest)
	v.table.AwaitRest()
	for range killsAtRest {
		v.kill()
	}
	return v.figures()
}

// measureRestartGrowth kills two pipelines in turns, so that both meet the same servers in the same
// state. After the load HBase compacts for a minute or two, so those kills are counted apart.
func measureRestartGrowth(b *bench, s *scope) figures {
	small := newVictim(b, s, b.records/4, killsAtRest)
	large := newVictim(b, s, b.records*10/4, busyKills+killsAtRest)
	for range busyKills {
		large.kill()
	}
	busy := median(large.pauses)
	large.pauses, large.longestWait = nil, 0
	large.table.AwaitRest()
	small.table.AwaitRest()
	for range killsAtRest {
		small.kill()
		large.kill()
	}
	small.checkOutput()
	return append(large.figures(), figure{smallerPause, median(small.pauses)}, figure{busyPause, busy})
}
