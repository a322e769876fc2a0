package topology

import (
	"fmt"
	"strings"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
)

// A step's fingerprint is stored in every marker, and a pipeline whose fingerprint has changed is
// refused. So the text that this file makes is frozen. To change what Describe prints, change describe.go.

// fingerprint is the part that every kind of step has. The kind's own part follows it.
func fingerprint(kind string, key []engine.Field, stage engine.StageKind, partitionedBy []engine.Field) string {
	partitioner := "semel"
	if stage == engine.Source {
		partitioner = "source"
	}
	return fmt.Sprintf("%s key(%s) partitioned by %s(%s)", kind, storedFields(key), partitioner, storedFields(partitionedBy))
}

func bucketsFingerprint(rule *statekey.Dedup) string {
	return fmt.Sprintf(" per %s in %s", storedDuration(rule.Per), rule.Zone)
}

func windowsFingerprint[T any](shape *statekey.Windows, aggregates []Aggregate[T]) string {
	var text strings.Builder
	text.WriteString(" size " + storedDuration(shape.Size))
	if shape.Every != shape.Size {
		text.WriteString(" every " + storedDuration(shape.Every))
	}
	if shape.Aligned() {
		text.WriteString(" in " + shape.Zone.String())
	}
	text.WriteString(" grace " + storedDuration(shape.Grace))
	for _, a := range aggregates {
		fmt.Fprintf(&text, ", %s = %s", a.as, a.description)
	}
	return text.String()
}

func storedFields(fields []engine.Field) string {
	texts := make([]string, len(fields))
	for i, field := range fields {
		texts[i] = field.String()
	}
	return strings.Join(texts, ", ")
}

// storedDuration writes milliseconds in their largest whole unit.
func storedDuration(millis int64) string {
	if millis == 0 {
		return "0s"
	}
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if size := unit.size.Milliseconds(); millis%size == 0 {
			return fmt.Sprintf("%d%s", millis/size, unit.name)
		}
	}
	return fmt.Sprintf("%dms", millis)
}
