package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

// Selection picks dead letters. An empty field picks all.
type Selection struct {
	Reasons []string
	// Sources are as in the header: "topic/partition/offset".
	Sources []string
	Since   time.Time
}

// Letter is a dead letter. Its Record has the input's own headers only, and is valid during a visit.
type Letter struct {
	Reason, Detail, Source string
	Time                   time.Time
	Replayed               bool
	Record                 engine.Record
	// id names the letter itself. A record that is refused again is a new letter.
	id string
	// maybeReplayed says that the list of replays has forgotten records as old as this letter.
	maybeReplayed bool
}

// DeadLetters visits the chosen dead letters, partition by partition.
func (c *Client) DeadLetters(ctx context.Context, chosen Selection, visit func(*Letter) error) error {
	topic, err := c.Topic(ctx, c.Pipeline.DeadLetterTopic, c.Plan.Name+" has never run")
	if err != nil {
		return err
	}
	replayed, knownSince, err := c.replayed(ctx)
	if err != nil {
		return err
	}
	return kafka.ReadAll(ctx, c.Cluster, topic, func(partition int32, r *engine.Record) error {
		letter := Letter{Time: time.UnixMilli(r.Timestamp).UTC(), Record: *r, id: fmt.Sprintf("%s/%d/%d", topic.ID, partition, r.Offset)}
		letter.Record.Headers = nil
		for _, h := range r.Headers {
			switch h.Key {
			case engine.ReasonHeader:
				letter.Reason = string(h.Value)
			case engine.DetailHeader:
				letter.Detail = string(h.Value)
			case engine.SourceHeader:
				letter.Source = string(h.Value)
			default:
				letter.Record.Headers = append(letter.Record.Headers, h)
			}
		}
		if !chosen.has(&letter) {
			return nil
		}
		_, letter.Replayed = replayed[letter.id]
		letter.maybeReplayed = letter.Time.Before(knownSince)
		return visit(&letter)
	})
}

func (s *Selection) has(letter *Letter) bool {
	return (len(s.Reasons) == 0 || slices.Contains(s.Reasons, letter.Reason)) &&
		(len(s.Sources) == 0 || slices.Contains(s.Sources, letter.Source)) && !letter.Time.Before(s.Since)
}

// replayedTopic lists the letters that were replayed, one for each line of a record.
func (c *Client) replayedTopic() string { return c.Plan.Name + ".replayed" }

// replayed returns the ids of the letters that were replayed. It is complete for those from knownSince on.
func (c *Client) replayed(ctx context.Context) (ids map[string]struct{}, knownSince time.Time, err error) {
	ids = map[string]struct{}{}
	topic, err := c.Topic(ctx, c.replayedTopic(), "nothing was replayed")
	if errors.Is(err, ErrNoTopic) {
		return ids, knownSince, nil
	} else if err != nil {
		return nil, knownSince, err
	}
	err = kafka.ReadAll(ctx, c.Cluster, topic, func(_ int32, r *engine.Record) error {
		for id := range strings.FieldsSeq(string(r.Value)) {
			ids[id] = struct{}{}
		}
		return nil
	})
	if err != nil || topic.Retention < 0 {
		return ids, knownSince, err
	}
	first, err := c.Cluster.Offset(ctx, topic.Name, 0, kafka.Earliest)
	if first > 0 {
		knownSince = time.Now().Add(-topic.Retention)
	}
	return ids, knownSince, err
}
