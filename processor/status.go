package processor

import "time"

// Status is what one instance is doing.
type Status struct {
	Pipeline string `json:"pipeline"`
	Instance string `json:"instance"`
	// Ready is true while the instance is in the group, and every task has restored its state
	// and waits for no server.
	Ready bool `json:"ready"`
	// Serving names the store that serves reads. It is empty if none can.
	Serving string `json:"serving"`
	// Failover is "auto", or the store chosen by hand.
	Failover   string            `json:"failover"`
	Stores     []ServerStatus    `json:"stores"`
	Sinks      []ServerStatus    `json:"sinks"`
	Partitions []PartitionStatus `json:"partitions"`
}

// ServerStatus is the health of a store or sink.
type ServerStatus struct {
	Name    string `json:"name"`
	Healthy bool   `json:"healthy"`
	// Error is the last fault of one that is not healthy.
	Error string `json:"error,omitempty"`
	// Lag is the number of offsets that it has yet to apply, over this instance's partitions.
	Lag int64 `json:"lag"`
}

// PartitionStatus is what one task is doing.
type PartitionStatus struct {
	Partition int32 `json:"partition"`
	// Phase is "restoring", "running" or "waiting", and Reason says what it waits for.
	Phase  string `json:"phase"`
	Reason string `json:"reason,omitempty"`
	// Offset is the next source offset, as committed. Lag is how far the source is ahead of it.
	Offset int64 `json:"offset"`
	Lag    int64 `json:"lag"`
	// StreamTime is zero before the first record.
	StreamTime time.Time `json:"stream_time,omitzero"`
	// RestoreRemaining is the number of changelog offsets that a restore has yet to read.
	RestoreRemaining int64 `json:"restore_remaining"`
	// StoreLag is the number of changelog offsets that each store has yet to apply.
	StoreLag map[string]int64 `json:"store_lag"`
	// BackPressure is the total time that the task has waited for commits or for stores.
	BackPressure time.Duration `json:"back_pressure_ns"`
	// HotKeyShare estimates the share of recent records that had the commonest key.
	HotKeyShare float64 `json:"hot_key_share"`
}

// Status may be called at any time, from any goroutine.
func (p *Processor) Status() Status {
	status := Status{
		Pipeline: p.plan.Name, Instance: p.cfg.Instance, Ready: p.isJoined(),
		Sinks: []ServerStatus{}, Partitions: []PartitionStatus{},
	}
	status.Serving, status.Failover = p.stores.Serving()
	faults := p.stores.Health()
	for _, store := range p.cfg.Stores {
		status.Stores = append(status.Stores, serverStatus(store.Name(), faults[store.Name()]))
	}
	for _, sink := range p.sinks {
		status.Sinks = append(status.Sinks, serverStatus(sink.Name(), sink.health.Err()))
	}
	for _, t := range p.ownedTasks() {
		partition, s := t.status()
		status.Partitions = append(status.Partitions, partition)
		status.Ready = status.Ready && partition.Phase == "running"
		for i := range status.Stores {
			status.Stores[i].Lag += partition.StoreLag[status.Stores[i].Name]
		}
		for i := 0; s != nil && i < len(s.follows); i++ {
			status.Sinks[i].Lag += s.follows[i].lag()
		}
	}
	return status
}

func serverStatus(name string, fault error) ServerStatus {
	if fault != nil {
		return ServerStatus{Name: name, Error: fault.Error()}
	}
	return ServerStatus{Name: name, Healthy: true}
}

func (t *task) status() (PartitionStatus, *session) {
	t.levels.Lock()
	l := &t.levels
	status := PartitionStatus{
		Partition: t.partition, Phase: "restoring", StreamTime: l.streamTime, RestoreRemaining: l.restoreRemaining,
		StoreLag: map[string]int64{}, BackPressure: l.backPressure, HotKeyShare: l.hotKeyShare,
	}
	s, sourceEnd, waitsFor, feedFault := l.session, l.sourceEnd, l.waitsFor, l.feedFault
	if waitsFor != nil {
		status.BackPressure += time.Since(l.waitsSince)
	}
	t.levels.Unlock()
	if s == nil {
		return status, nil
	}
	marker, _ := s.state.Marker()
	status.Phase, status.Offset, status.StoreLag = "running", marker.Inputs[0].Offset, s.state.Lag()
	status.Lag = max(0, sourceEnd-status.Offset)
	if waitsFor != nil {
		status.Reason = waitsFor()
	} else {
		status.Reason = s.blockedStep()
	}
	if feedFault != nil {
		status.Reason = feedFault.Error()
	}
	if status.Reason != "" {
		status.Phase = "waiting"
	}
	return status, s
}
