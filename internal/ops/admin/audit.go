package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/redis"
)

// AuditQuery asks for the keys that repeated on a day.
type AuditQuery struct {
	// Step defaults to the first dedup step.
	Step string
	// Day is "today", "yesterday" or as 2006-01-02, in the step's zone.
	Day      string
	MinCount int64
}

// Repeat sums up the episodes of one key that repeated on a day.
type Repeat struct {
	Key []string `json:"key"`
	state.Episode
	Episodes int `json:"episodes"`
}

// Audit visits the keys that repeated, partition by partition and in key order.
func (c *Client) Audit(ctx context.Context, query AuditQuery, visit func(Repeat) error) error {
	step, err := c.step(query.Step, "dedup", func(s *engine.Step) bool { return s.Dedup != nil })
	if err != nil {
		return err
	}
	day, err := auditDay(query.Day, time.Now().In(step.Dedup.Zone))
	if err != nil {
		return err
	}
	partitions, err := c.Partitions(ctx, c.Plan.Name)
	if err != nil {
		return err
	}
	stores := c.openStores(ctx, slices.DeleteFunc(slices.Clone(c.Stores), keepsNoHistory))
	var current Repeat
	flush := func() error {
		if current.Episodes == 0 || current.Count < query.MinCount {
			return nil
		}
		return visit(current)
	}
	add := func(e *state.Entry) (err error) {
		key, isHistory := statekey.ParseHistory(e.Key)
		episode, isEpisode := state.ParseEpisode(e.Value)
		switch {
		case !isHistory || !isEpisode:
			return fmt.Errorf("the audit row %q is damaged; empty the store, and it is rebuilt from the changelog", e.Key)
		case slices.Equal(key, current.Key):
			current.Episodes++
			current.Episode = state.Episode{
				FirstSeen: min(current.FirstSeen, episode.FirstSeen), LastSeen: max(current.LastSeen, episode.LastSeen), Count: current.Count + episode.Count,
			}
		default:
			err, current = flush(), Repeat{Key: key, Episode: episode, Episodes: 1}
		}
		return err
	}
	from, to := statekey.HistoryRange(day, step.Name)
	for i := range partitions {
		if partitions[i].Marker == nil {
			continue
		}
		r, err := c.newReader(ctx, &partitions[i], &stores)
		if err == nil {
			err = r.scan(ctx, from, to, add)
		}
		if err != nil {
			return err
		}
	}
	return flush()
}

func keepsNoHistory(store state.Store) bool {
	_, isRedis := store.(*redis.Store)
	return isRedis
}

func auditDay(day string, now time.Time) (string, error) {
	switch day {
	case "today":
		return now.Format(time.DateOnly), nil
	case "yesterday":
		return now.AddDate(0, 0, -1).Format(time.DateOnly), nil
	}
	if _, err := time.Parse(time.DateOnly, day); err != nil {
		return "", BadRequest(fmt.Sprintf("%q is no day; write today, yesterday or a date such as 2024-05-01", day))
	}
	return day, nil
}
