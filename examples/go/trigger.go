package main

import (
	"time"

	"github.com/semel/semel/topology"
)

// firstLarge is a trigger of our own. It gives one early result, at a window's first large payment.
type firstLarge struct{ cents int64 }

func (f firstLarge) OnElement(c *topology.TriggerContext, p payment) topology.TriggerResult {
	if p.Cents < f.cents || len(c.State()) > 0 {
		return topology.Continue
	}
	c.SetState([]byte("fired"))
	return topology.Fire
}

func (firstLarge) OnEventTime(*topology.TriggerContext, time.Time) topology.TriggerResult {
	return topology.Continue
}

func (firstLarge) OnProcessingTime(*topology.TriggerContext, time.Time) topology.TriggerResult {
	return topology.Continue
}

func (firstLarge) Clear(*topology.TriggerContext) {}
