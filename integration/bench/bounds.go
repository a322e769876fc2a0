package main

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
)

const (
	memoryLimit = 512
	// leastBatch is the fewest records that a store call or a commit may serve, on average, in a backlog.
	leastBatch = 20
)

// batching fails if semel has called a store, or committed, for every few records.
func (r *running) batching(s *scope, records int) figures {
	reply, err := (&http.Client{Timeout: harness.Patience}).Get("http://" + r.listen + "/metrics")
	harness.Check(s, err)
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	harness.Check(s, err)
	sum := func(prefix string) (total float64) {
		for line := range strings.Lines(string(metrics)) {
			if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
				value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
				harness.Check(s, err)
				total += value
			}
		}
		return total
	}
	recordsFor := func(u unit, histogram string) figure {
		count := int64(sum(histogram + "_count"))
		if count == 0 || count*leastBatch > int64(records) {
			s.Fatalf("%s counts %d for %d records; want from 1 to one for every %d", histogram, count, records, leastBatch)
		}
		return figure{u, float64(records) / float64(count)}
	}
	return figures{
		recordsFor(perStoreCall, "semel_store_call_duration_seconds"), recordsFor(perCommit, "semel_commit_duration_seconds"),
		{keysRead, sum(`semel_store_keys_total{operation="read"`)}, {keysWritten, sum(`semel_store_keys_total{operation="write"`)},
	}
}

// withinMemory times a workload from the start, and fails above the limit. If the second input is ahead,
// the first gets no record until semel has read all that it will of that.
func withinMemory(build func(*bench) *relation, ahead bool) func(*bench, *scope) figures {
	return func(b *bench, s *scope) figures {
		broker, w := b.kafka(s), build(b)
		first := w.size()
		if ahead {
			first = len(w.right)
		}
		a := assign(s, broker, w.job(), fill(s, broker, w, first))
		began, r := time.Now(), semel{}.start(b, s, a)
		var measured figures
		if ahead {
			measured = figures{{readAhead, float64(r.awaitStandstill(s, a, first))}}
			send(s, broker, a.input, skipping{w, first}, w.size()-first)
		}
		output := watch(s, a)
		output.await(s, r, int64(w.outputs()))
		output.awaitSettled(s, r)
		memory := r.peakMemory(s)
		_, last := timeOutput(s, a, w, output.soFar())
		if memory > memoryLimit {
			s.Fatalf("semel took %.0f MiB at its peak, and may take %d", memory, memoryLimit)
		}
		return append(figures{{peakMemory, memory}, {untilDone, last.at.Sub(began).Seconds()}}, measured...)
	}
}

// awaitStandstill returns how many records of the second input are committed, once that is all or has stopped growing.
func (r *running) awaitStandstill(s *scope, a assignment, all int) (read int64) {
	r.awaitStatus(s, harness.Status.CaughtUp)
	for grew := time.Now(); read < int64(all) && time.Since(grew) < 30*time.Second; time.Sleep(250 * time.Millisecond) {
		r.mustBeRunning(s)
		committed, err := a.broker.Admin.FetchOffsets(harness.Context(s), a.name)
		harness.Check(s, err)
		var sum int64
		for _, offset := range committed[a.input+rightSuffix] {
			sum += offset.At
		}
		if sum > read {
			read, grew = sum, time.Now()
		}
	}
	return read
}

// skipping is a workload without its first records.
type skipping struct {
	workload
	count int
}

func (w skipping) record(n int) *kgo.Record { return w.workload.record(w.count + n) }
