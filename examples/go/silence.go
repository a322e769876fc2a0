package main

import (
	"time"

	"github.com/semel/semel/topology"
)

// silence is a processor of our own. Its state and timers are committed with everything else.
type silence struct{}

var deadline = topology.State[time.Time]{Name: "deadline", Codec: topology.JSON[time.Time](), TTL: 48 * time.Hour}

func (silence) Process(c *topology.Context[string], _ payment) error {
	earlier, found, err := deadline.Get(c)
	next := c.Time().Add(24 * time.Hour)
	if err != nil || !next.After(earlier) {
		return err
	}
	if found {
		c.CancelTimer(topology.Timer{Clock: topology.EventTime, At: earlier})
	}
	c.SetTimer(topology.Timer{Clock: topology.EventTime, At: next})
	return deadline.Set(c, next)
}

func (silence) OnTimer(c *topology.Context[string], _ topology.Timer) error {
	c.Emit(c.Key()[0])
	deadline.Clear(c)
	return nil
}
