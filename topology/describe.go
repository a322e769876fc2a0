package topology

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Describe returns the topology as text: a line for each step, indented where streams divide.
func (t *Topology) Describe() string {
	var text strings.Builder
	fmt.Fprintf(&text, "topology %s\n", t.Name())
	if t.b.share < 1 {
		fmt.Fprintf(&text, "  on %.4g%% of the keys\n", t.b.share*100)
	}
	t.describe(&text, t.b.nodes[0], "  ", "  ")
	return text.String()
}

func (t *Topology) describe(text *strings.Builder, n *node, first, indent string) {
	text.WriteString(first + n.title())
	if notes := n.notes(); len(notes) > 0 {
		text.WriteString(": " + strings.Join(notes, "; "))
	}
	text.WriteByte('\n')
	next := slices.DeleteFunc(slices.Clone(t.b.nodes), func(other *node) bool { return other.parent != n })
	for _, child := range next {
		if len(next) == 1 {
			t.describe(text, child, indent, indent)
		} else {
			t.describe(text, child, indent+"- ", indent+"  ")
		}
	}
}

// Mermaid returns the topology as a Mermaid flowchart.
func (t *Topology) Mermaid() string {
	var text strings.Builder
	text.WriteString("flowchart TD\n")
	for i, n := range t.b.nodes {
		lines := append([]string{n.title()}, n.notes()...)
		for j, line := range lines {
			lines[j] = escapeMermaid(line)
		}
		shape := `["%s"]`
		if slices.Contains([]string{"source", "sink", "results", "repartition"}, n.kind) {
			shape = `[("%s")]`
		}
		fmt.Fprintf(&text, "  n%d"+shape+"\n", i, strings.Join(lines, "<br>"))
		if n.parent != nil {
			fmt.Fprintf(&text, "  n%d --> n%d\n", slices.Index(t.b.nodes, n.parent), i)
		}
	}
	return text.String()
}

// escapeMermaid keeps users' text from being read as markup.
func escapeMermaid(line string) string {
	var text strings.Builder
	for _, char := range line {
		if unicode.IsLetter(char) || unicode.IsDigit(char) || strings.ContainsRune(" .,_-()=!/", char) {
			text.WriteRune(char)
		} else {
			fmt.Fprintf(&text, "#%d;", char)
		}
	}
	return text.String()
}

func (n *node) title() string { return strings.TrimSpace(n.kind + " " + n.name) }

func (n *node) notes() []string {
	notes := slices.Clone(n.details)
	if n.label != "" {
		notes = append(notes, strings.Join(strings.Fields(n.label), " "))
	}
	return notes
}

// formatDuration writes a duration in its largest whole unit. Fingerprints hold its result.
func formatDuration(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}, {time.Millisecond, "ms"}} {
		if d != 0 && d%unit.size == 0 {
			return fmt.Sprintf("%d%s", d/unit.size, unit.name)
		}
	}
	return d.String()
}

func formatMillis(millis int64) string {
	return formatDuration(time.Duration(millis) * time.Millisecond)
}
