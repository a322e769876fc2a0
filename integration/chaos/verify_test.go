//go:build integration

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

// expectation is what the oracle makes of the input topic.
type expectation struct {
	run *oracle.Run
	// records are by their source, as "topic/partition/offset".
	records map[string]judged
}

type judged struct {
	*kgo.Record
	oracle.Verdict
}

func sourceOf(r *kgo.Record) string { return fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Offset) }

func (p *pipeline) expect() *expectation {
	// To the oracle, the partitions of all inputs are those of one topic.
	var total int32
	firsts := map[string]int32{}
	for _, topic := range p.inputs() {
		firsts[topic], total = total, total+int32(len(p.broker.Ends(topic)))
	}
	e := &expectation{run: p.job.Start(total), records: map[string]judged{}}
	for topic, first := range firsts {
		p.broker.Each(topic, func(r *kgo.Record) {
			if r.Offset >= p.from[r.Partition] {
				e.records[sourceOf(r)] = judged{r, e.run.Record(first+r.Partition, r.Key, r.Value)}
			}
		})
	}
	if len(e.records) == 0 {
		p.t.Fatalf("%s has no input to check", p.name)
	}
	return e
}

// verify checks a pipeline that has stopped at the end of its input: its topics, sinks and stores.
func (p *pipeline) verify() *expectation {
	p.t.Helper()
	e := p.expect()
	harness.Check(p.t, errors.Join(p.checkTopics(e), p.checkSinks(e), p.checkStores(e)))
	return e
}

// finish checks that the running instances deliver everything with no further help. Then it stops
// them, and checks that nothing more has come out.
func (p *pipeline) finish() *expectation {
	p.t.Helper()
	p.awaitCaughtUp()
	e := p.expect()
	p.awaitTopics(e)
	p.eventually(func() error { return errors.Join(p.checkSinks(e), p.checkServerStores(e)) })
	last := p.started()[0]
	for _, i := range p.started() {
		i.stop()
	}
	last.runToEnd()
	harness.Check(p.t, errors.Join(p.checkTopics(e), p.checkEmbeddedStore(e, last)))
	return e
}

// awaitTopics waits for the records that may still be on their way through a repartition topic.
func (p *pipeline) awaitTopics(e *expectation) {
	p.t.Helper()
	p.eventually(func() error {
		err := p.checkTopics(e)
		if found, ok := errors.AsType[*findings](err); ok && found.wrong > 0 {
			p.t.Fatalf("%v", err)
		}
		return err
	})
}

// findings counts what is amiss, and keeps a few examples. What is missing may yet come.
type findings struct {
	of             string
	wrong, missing int
	examples       []string
}

func (f *findings) isWrong(format string, args ...any) {
	if f.wrong++; f.wrong <= 8 {
		f.examples = append(f.examples, fmt.Sprintf(format, args...))
	}
}

func (f *findings) isMissing(format string, args ...any) {
	if f.missing++; f.missing <= 8 {
		f.examples = append(f.examples, "missing: "+fmt.Sprintf(format, args...))
	}
}

func (f *findings) Error() string {
	text := fmt.Sprintf("%s: %d wrong, %d missing", f.of, f.wrong, f.missing)
	for _, example := range f.examples {
		text += fmt.Sprintf("\n\t%.400s", example)
	}
	return text
}

func (f *findings) err() error {
	if f.wrong+f.missing == 0 {
		return nil
	}
	return f
}

func (p *pipeline) checkTopics(e *expectation) error {
	f := &findings{of: "the topics of " + p.name}
	p.checkDeadLetters(e, f)
	if p.job.Window == nil {
		p.checkRecords(e, f)
	} else {
		p.checkResults(e, f)
	}
	return f.err()
}

// checkEach wants each record that belongs in a topic to be there once, with its key and headers,
// and no other. It has check look at the rest.
func (p *pipeline) checkEach(topic string, e *expectation, f *findings, belongs func(judged) bool, check func(*kgo.Record, judged)) {
	seen := map[string]bool{}
	p.broker.Each(topic, func(got *kgo.Record) {
		source := harness.Header(got, "semel-source")
		want, known := e.records[source]
		switch {
		case !known || !belongs(want):
			f.isWrong("%s holds %q, %s %s, which the oracle judges %+v", sourceOf(got), source, got.Value, harness.Header(got, "semel-reason"), want.Verdict)
		case seen[source]:
			f.isWrong("%s holds %s a second time", sourceOf(got), source)
		case !bytes.Equal(got.Key, want.Key) || harness.Header(got, "trace") != harness.Header(want.Record, "trace"):
			f.isWrong("%s has lost the key or headers of %s", sourceOf(got), source)
		default:
			check(got, want)
		}
		seen[source] = true
	})
	for _, source := range slices.Sorted(maps.Keys(e.records)) {
		if want := e.records[source]; belongs(want) && !seen[source] {
			f.isMissing("%s in %s: %s %+v", source, topic, want.Value, want.Verdict)
		}
	}
}

func (p *pipeline) checkDeadLetters(e *expectation, f *findings) {
	p.checkEach(p.deadLetters(), e, f, func(j judged) bool { return j.Refused != "" }, func(got *kgo.Record, want judged) {
		if reason := harness.Header(got, "semel-reason"); reason != want.Refused || !bytes.Equal(got.Value, want.Value) {
			f.isWrong("%s is %s %s, want %s %s", sourceOf(got), reason, got.Value, want.Refused, want.Value)
		}
	})
}

func (p *pipeline) checkRecords(e *expectation, f *findings) {
	mark := p.job.Dedup.Mark
	// next holds the least source offset that may follow, by source and output partition.
	next := map[[2]int32]int64{}
	p.checkEach(p.output(), e, f, func(j judged) bool { return j.Refused == "" && (mark || !j.Duplicate) }, func(got *kgo.Record, want judged) {
		value := string(want.Value)
		if mark {
			value = value[:len(value)-1] + `,"is_deduplicated":` + strconv.FormatBool(want.Duplicate) + "}"
		}
		if string(got.Value) != value {
			f.isWrong("%s, from %s, is %s, want %s", sourceOf(got), sourceOf(want.Record), got.Value, value)
		}
		route := [2]int32{want.Partition, got.Partition}
		if want.Offset < next[route] {
			f.isWrong("%s, from %s, is out of order", sourceOf(got), sourceOf(want.Record))
		}
		next[route] = want.Offset
	})
}

// reasons counts the committed dead letters.
func (p *pipeline) reasons() map[string]int {
	counts := map[string]int{}
	p.broker.Each(p.deadLetters(), func(r *kgo.Record) { counts[harness.Header(r, "semel-reason")]++ })
	return counts
}
