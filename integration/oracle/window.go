package oracle

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// Window is a window step on one key field, aligned in UTC.
type Window struct {
	Key string
	// Every defaults to Size.
	Size, Every, Grace time.Duration
	// Distinct names the field whose values are counted, and Measure one of whole numbers, if any.
	Distinct, Measure string
}

// Result is the final result of a window. Sum, Min and Max are zero if nothing was measured.
type Result struct {
	Key             string
	Start, End      int64
	Distinct, Count int64
	Sum, Min, Max   int64
}

type paneID struct {
	key   string
	start int64
}

type pane struct {
	partition int32
	count     int64
	values    map[string]struct{}
	measures  []int64
}

// window adds a record to its open windows, or returns why it is refused.
func (r *Run) window(partition int32, at int64, fields Fields) (refused string) {
	w := r.job.Window
	key, value := fields[w.Key], fields[w.Distinct]
	if key == "" || value == "" {
		return "missing_key"
	}
	refused = "late"
	every := cmp.Or(w.Every, w.Size).Milliseconds()
	for start := at - at%every; start+w.Size.Milliseconds() > at; start -= every {
		if w.closedAt(start, r.clocks[partition]) {
			continue
		}
		refused = ""
		p := r.panes[paneID{key, start}]
		if p == nil {
			p = &pane{partition: partition, values: map[string]struct{}{}}
			r.panes[paneID{key, start}] = p
		}
		p.count++
		p.values[value] = struct{}{}
		if text := fields[w.Measure]; text != "" {
			measure, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				panic("the oracle measures whole numbers only, not " + text)
			}
			p.measures = append(p.measures, measure)
		}
	}
	return refused
}

func (w *Window) closedAt(start, streamTime int64) bool {
	return streamTime >= start+(w.Size+w.Grace).Milliseconds()
}

// Results returns the windows that have closed and those still open, each by start and then key.
func (r *Run) Results() (closed, open []Result) {
	w := r.job.Window
	for id, p := range r.panes {
		result := Result{Key: id.key, Start: id.start, End: id.start + w.Size.Milliseconds(), Distinct: int64(len(p.values)), Count: p.count}
		for _, measure := range p.measures {
			result.Sum += measure
		}
		if len(p.measures) > 0 {
			result.Min, result.Max = slices.Min(p.measures), slices.Max(p.measures)
		}
		// A key that may be on any partition waits for the slowest.
		streamTime := slices.Min(r.clocks)
		if w.Key == r.job.KeyedBy {
			streamTime = r.clocks[p.partition]
		}
		if w.closedAt(id.start, streamTime) {
			closed = append(closed, result)
		} else {
			open = append(open, result)
		}
	}
	slices.SortFunc(closed, Compare)
	slices.SortFunc(open, Compare)
	return closed, open
}

// Compare orders results by start and then key.
func Compare(a, b Result) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Key, b.Key))
}
