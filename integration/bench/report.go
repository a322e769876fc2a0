package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// unit names a figure, and says how many decimals it deserves.
type unit struct {
	name     string
	decimals int
}

var (
	rate               = unit{"records a second", 0}
	cpuPerRecord       = unit{"µs of CPU a record", 2}
	peakMemory         = unit{"MiB at peak", 0}
	wholeRun           = unit{"s for the whole run", 1}
	catchUp            = unit{"s of that for the stores to catch up", 1}
	medianDelay        = unit{"ms of median delay", 1}
	highDelay          = unit{"ms of delay at the 99th percentile", 1}
	pause              = unit{"s of pause", 2}
	shortestPause      = unit{"s at the shortest", 2}
	longestPause       = unit{"s at the longest", 2}
	smallerPause       = unit{"s with a tenth of the keys", 2}
	busyPause          = unit{"s right after the load", 2}
	longestWait        = unit{"s that any record waited at most", 2}
	untilMoved         = unit{"s until the partitions had moved", 1}
	untilNoticed       = unit{"s until the group noticed", 1}
	failover           = unit{"s that Kafka took to fail over", 1}
	commitStuck        = unit{"s more, at the longest, until Kafka had ended the last commit", 1}
	untilReady         = unit{"s until ready", 1}
	untilDone          = unit{"s until the last result", 1}
	untilExit          = unit{"s until it exits", 1}
	untilWarned        = unit{"s until the warning", 1}
	amplification      = unit{"times the input's bytes", 1}
	changelogSize      = unit{"MB of changelog, before compression", 1}
	repartitionOffsets = unit{"repartition offsets", 0}
	perStoreCall       = unit{"records for each store call", 0}
	perCommit          = unit{"records for each commit", 0}
	keysRead           = unit{"keys read from a store", 0}
	keysWritten        = unit{"keys written to the stores", 0}
	readAhead          = unit{"records read before the other input began", 0}
	idleCPU            = unit{"% of a core", 2}
	idleGrowth         = unit{"changelog offsets a minute", 0}
)

func (u unit) format(value float64) string {
	return humanize.FormatFloat("#,###."+strings.Repeat("#", u.decimals), value)
}

type figure struct {
	unit
	value float64
}

// figures are those of one run. Rows are compared by the first.
type figures []figure

func (f figures) String() string {
	var parts []string
	for _, each := range f {
		parts = append(parts, each.format(each.value)+" "+each.name)
	}
	return strings.Join(parts, "; ")
}

// spread returns the median, least and greatest of one figure over the runs.
func spread(runs []figures, index int) (middle, least, greatest float64) {
	var values []float64
	for _, run := range runs {
		values = append(values, run[index].value)
	}
	return median(values), slices.Min(values), slices.Max(values)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func report(out io.Writer, rows []row, results map[string][]figures) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "row\truns\tmedian\tspread\tfigure")
	for _, r := range rows {
		runs := results[r.name]
		if len(runs) == 0 {
			fmt.Fprintf(table, "%s\t0\t\t\tfailed\n", r.name)
			continue
		}
		label := fmt.Sprintf("%s\t%d", r.name, len(runs))
		for i, f := range runs[0] {
			middle, least, greatest := spread(runs, i)
			fmt.Fprintf(table, "%s\t%s\t%s to %s\t%s\n", label, f.format(middle), f.format(least), f.format(greatest), f.name)
			label = "\t"
		}
		for _, other := range rows {
			compared := !r.rival && other.rival && other.contest == r.contest || other.name == otherBuild+r.name || other.name == r.beside
			if compared && len(results[other.name]) > 0 {
				ours, _, _ := spread(runs, 0)
				theirs, _, _ := spread(results[other.name], 0)
				fmt.Fprintf(table, "\t\t%.2f\t\ttimes the %s of %s\n", ours/theirs, runs[0][0].name, other.name)
			}
		}
	}
	return table.Flush()
}
