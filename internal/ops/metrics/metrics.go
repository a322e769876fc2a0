// Package metrics turns a processor's hooks and status into Prometheus metrics, and remembers its
// recent activity for the status page.
package metrics

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/processor"
)

// otherReason counts dead letters whose reason is not one of reasons, so the label stays bounded.
const otherReason = "other"

var (
	reasons = []string{
		"malformed", "bad_time", "future", "missing_key", "late", "key_mismatch", "expression", "too_large",
		"sink_refused", "panic", "no_match", otherReason,
	}
	operations      = []string{"read", "scan", "write", "checkpoint"}
	keyedOperations = []string{"read", "write"}
	// The alert on slow reads compares with 50 ms, so that must be a bound.
	latencyBuckets = []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}
)

// Metrics belong to one processor: give it Hooks, and then call Watch with its Status.
type Metrics struct {
	*Activity
	registry *prometheus.Registry

	in, out, duplicates, commitFailures prometheus.Counter
	deadLetters, storeErrors, switches  *prometheus.CounterVec
	matches, misses, storeKeys          *prometheus.CounterVec
	commitTime                          prometheus.Histogram
	storeCallTime                       *prometheus.HistogramVec
}

// New returns metrics with every counter at zero, so that a rate sees its first event.
func New(stores []string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: latencyBuckets}, labels)
	}
	m := &Metrics{
		Activity:       newActivity(time.Now),
		registry:       registry,
		in:             counter("semel_records_in_total", "Source records, as committed.").WithLabelValues(),
		out:            counter("semel_records_out_total", "Records sent to sinks, as committed.").WithLabelValues(),
		duplicates:     counter("semel_duplicates_total", "Records dropped or marked as duplicates, as committed.").WithLabelValues(),
		commitFailures: counter("semel_commit_failures_total", "Transactions that were aborted, or whose outcome is unknown.").WithLabelValues(),
		deadLetters:    counter("semel_dead_letters_total", "Refused records, as committed.", "reason"),
		matches:        counter("semel_step_matches_total", "Rows and pairs that a lookup or join found, as committed.", "step"),
		misses:         counter("semel_step_misses_total", "Records for which a lookup or join found none, as committed.", "step"),
		storeErrors:    counter("semel_store_call_errors_total", "Calls to a store that failed.", "store", "operation"),
		storeKeys:      counter("semel_store_keys_total", "Keys that were read from a store because memory lacked them, or written to it.", "store", "operation"),
		switches:       counter("semel_store_switches_total", "Changes of the serving store.", "to"),
		commitTime: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "semel_commit_duration_seconds", Help: "Time that a committed transaction took.", Buckets: latencyBuckets,
		}),
		storeCallTime: histogram("semel_store_call_duration_seconds", "Time that a call to a store took, failed calls included.", "store", "operation"),
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "semel_duplicate_ratio", Help: "Duplicates over source records, in the last minute. NaN if there were none.",
	}, m.duplicateRatio)

	for _, reason := range reasons {
		m.deadLetters.WithLabelValues(reason)
	}
	m.switches.WithLabelValues(noStore)
	for _, store := range stores {
		m.switches.WithLabelValues(store)
		for _, operation := range operations {
			m.storeErrors.WithLabelValues(store, operation)
			m.storeCallTime.WithLabelValues(store, operation)
		}
		for _, operation := range keyedOperations {
			m.storeKeys.WithLabelValues(store, operation)
		}
	}
	return m
}

// Expect starts the counters of a plan's lookups and joins at zero.
func (m *Metrics) Expect(plan *engine.Plan) {
	for _, step := range plan.Steps {
		if len(step.Left) > 0 {
			m.matches.WithLabelValues(step.Name)
			m.misses.WithLabelValues(step.Name)
		}
	}
}

const noStore = "none"

// Hooks feed the metrics.
func (m *Metrics) Hooks() processor.Hooks {
	return processor.Hooks{
		Committed: m.committed,
		CommitFailed: func(err error) {
			m.commitFailures.Inc()
			m.recordFailure(err)
		},
		StoreCalled: func(call processor.StoreCall) {
			m.storeCallTime.WithLabelValues(call.Store, call.Operation).Observe(call.Took.Seconds())
			if call.Err != nil {
				m.storeErrors.WithLabelValues(call.Store, call.Operation).Inc()
			} else if slices.Contains(keyedOperations, call.Operation) {
				m.storeKeys.WithLabelValues(call.Store, call.Operation).Add(float64(call.Entries))
			}
		},
		StoreSwitched: func(change processor.StoreSwitch) {
			m.switches.WithLabelValues(cmp.Or(change.To, noStore)).Inc()
			m.recordSwitch(change)
		},
	}
}

func (m *Metrics) committed(commit processor.Commit) {
	m.in.Add(float64(commit.In))
	m.out.Add(float64(commit.Out))
	m.duplicates.Add(float64(commit.Duplicates))
	m.commitTime.Observe(commit.Took.Seconds())
	for reason, count := range commit.DeadLetters {
		if !slices.Contains(reasons, reason) {
			reason = otherReason
		}
		m.deadLetters.WithLabelValues(reason).Add(float64(count))
	}
	for step, counts := range commit.Steps {
		m.matches.WithLabelValues(step).Add(float64(counts.Matches))
		m.misses.WithLabelValues(step).Add(float64(counts.Misses))
	}
	m.recordCommit(commit)
}

// Watch adds the metrics that are levels. Each scrape calls status once.
func (m *Metrics) Watch(status func() processor.Status, version string) {
	m.registry.MustRegister(levels{status: status, version: version})
}

// Register adds metrics that another package keeps.
func (m *Metrics) Register(collector prometheus.Collector) { m.registry.MustRegister(collector) }

// Gatherer is what /metrics serves.
func (m *Metrics) Gatherer() prometheus.Gatherer { return m.registry }
