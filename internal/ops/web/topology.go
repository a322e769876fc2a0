package web

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/semel/semel/internal/pipeline"
)

// Topology is the body of /api/topology: the path of a record, with no server's address.
type Topology struct {
	// Source is the first of Sources.
	Source          Node   `json:"source"`
	Sources         []Node `json:"sources"`
	Steps           []Node `json:"steps"`
	Sinks           []Node `json:"sinks"`
	DeadLetterTopic string `json:"dead_letter_topic"`
}

// Node is a source, a step or a sink.
type Node struct {
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Details []string `json:"details,omitempty"`
	// Key lists the key fields of a stateful step.
	Key []string `json:"key,omitempty"`
}

// Describe draws a pipeline for the page. The route is open to all, and an expression may name a
// user, so it gives no expression's text.
func Describe(p *pipeline.Pipeline) Topology {
	t := Topology{Source: Node{Kind: "source", Name: p.Source.Topics[0]}, Steps: []Node{}, DeadLetterTopic: p.DeadLetterTopic}
	if p.Source.KeyedBy != "" {
		t.Source.note("keyed by %s", p.Source.KeyedBy)
	}
	if p.Source.Time != nil {
		t.Source.note("time from %s", shown(p.Source.Time.Field))
	}
	for _, topic := range p.Source.Topics {
		t.Sources = append(t.Sources, Node{Kind: t.Source.Kind, Name: topic, Details: t.Source.Details})
	}
	for i, step := range p.Steps {
		t.Steps = append(t.Steps, describeStep(i, step))
	}
	for _, sink := range p.Sink.Kafka {
		t.Sinks = append(t.Sinks, Node{Kind: "kafka", Name: sink.Topic})
	}
	if sink := p.Sink.MySQL; sink != nil {
		t.Sinks = append(t.Sinks, Node{Kind: "mysql", Name: sink.Table})
	}
	if sink := p.Sink.Redis; sink != nil {
		t.Sinks = append(t.Sinks, Node{Kind: "redis", Name: sink.Key})
	}
	return t
}

func describeStep(index int, step pipeline.Step) Node {
	node := Node{Kind: "filter", Name: fmt.Sprintf("step %d", index+1)}
	if keyed := step.Keyed(); keyed != nil {
		node.Name = keyed.Name
		for _, field := range keyed.Key {
			node.Key = append(node.Key, shown(field))
		}
	}
	switch {
	case step.Select != nil:
		node.Kind = "select"
		node.note("%d fields", len(step.Select))
	case step.Set != nil:
		node.Kind = "set"
		node.note("%d fields", len(step.Set))
	case step.Remove != nil:
		node.Kind = "remove"
		node.note("%d fields", len(step.Remove))
	case step.Explode != nil:
		node.Kind = "explode"
		node.note("as %s", step.Explode.Output())
	case step.Dedup != nil:
		node.Kind = "dedup"
		if dedup := step.Dedup; dedup.HasWithin && dedup.AnchorLast {
			node.note("within %s of the latest record", pipeline.FormatDuration(dedup.Within))
		} else if dedup.HasWithin {
			node.note("within %s of the first record", pipeline.FormatDuration(dedup.Within))
		}
		if step.Dedup.Per.Duration > 0 {
			node.note("per %s", step.Dedup.Per)
		}
		if step.Dedup.Mark {
			node.note("marks %s", step.Dedup.Field)
		}
	case step.Window != nil:
		node.Kind = "window"
		node.note("%s every %s, grace %s", step.Window.Size, step.Window.Every, pipeline.FormatDuration(step.Window.Grace))
		for _, aggregate := range step.Window.Aggregates {
			node.note("%s: %s %s", aggregate.Field, aggregate.Kind, shown(aggregate.Of))
		}
	}
	return node
}

func shown(f pipeline.Field) string {
	if f.Expr != "" {
		return cmp.Or(f.As, "an expression")
	}
	return f.Path
}

func (n *Node) note(format string, args ...any) {
	n.Details = append(n.Details, strings.TrimSpace(fmt.Sprintf(format, args...)))
}
