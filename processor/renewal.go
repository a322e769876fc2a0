package processor

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
	"github.com/semel/semel/txn"
)

// renewalKeys is about how many entries are written again at each tick.
const renewalKeys = 32 << 10

var errEnoughKeys = errors.New("enough keys for now")

// renewal is the walk through an aging epoch. Stores drop entries by the wall clock, while on a slow
// or silent partition stream time keeps them live. So they are written again, half way through.
type renewal struct {
	since     int64
	next, end int64
	// trustedThrough is the Since of the newest epoch that was renewed in time.
	trustedThrough int64
}

func (s *session) renew(marker *txn.Marker) error {
	epochs := marker.Epochs
	if len(epochs) == 0 || !epochs[0].Aging(time.Now()) || epochs[0].Since <= s.progress.renewedThrough {
		return nil
	}
	r := &s.renewal
	if r.since != epochs[0].Since {
		r.since, r.next = epochs[0].Since, epochs[0].Offset
		if _, r.end = s.state.Marker(); len(epochs) > 1 {
			r.end = epochs[1].Offset
		}
		s.log.Info("writing old live state again, so that retention does not drop it", zap.Time("written", time.UnixMilli(r.since)))
	}
	keys, err := s.agingKeys(marker.Floor)
	if errors.Is(err, kafka.ErrOutOfRange) {
		return s.lostLiveState()
	}
	if err != nil {
		return err
	}
	for _, key := range keys {
		s.access.Want(key)
	}
	for _, key := range keys {
		e, found, err := s.access.Get(key)
		if err != nil {
			return err
		}
		if found && e.Live(s.engine.Horizon()) {
			s.access.Put(state.Entry{Key: key, Value: e.Value, Expiry: e.Expiry, Flags: e.Flags})
		}
	}
	if r.next == r.end {
		s.progress.renewedThrough = r.since
	}
	return nil
}

func (s *session) lostLiveState() error {
	return txn.Refuse("the changelog " + s.changelog.Topic.Name + " has lost live state, which the stores drop in their turn; " +
		"run `semel reset` to a time before the oldest record that still matters, and raise state.retention for longer stops")
}

// checkRenewedInTime comes between reading state and sealing what rests on it. A task can wait for a
// server, or be frozen, for any length of time.
func (s *session) checkRenewedInTime() error {
	marker, _ := s.state.Marker()
	now := time.Now()
	for _, e := range marker.Epochs {
		if e.Since > s.renewal.trustedThrough && e.Overdue(now, s.cfg.Retention) {
			return errOverdue
		}
	}
	s.renewal.trustedThrough = s.progress.renewedThrough
	return nil
}

// needsRefresh reports whether an idle partition is due a marker. That keeps retention from removing
// the last one, and tells a later start when the pipeline stopped.
func (s *session) needsRefresh(marker *txn.Marker) bool {
	return time.Since(time.UnixMilli(marker.Version)) > min(time.Hour, s.cfg.Retention/32)
}

// agingKeys reads on in the epoch, and returns the keys that may still be live.
func (s *session) agingKeys(floor int64) (keys [][]byte, err error) {
	r, horizon := &s.renewal, s.engine.Horizon()
	err = s.changelog.Read(s.reading, r.next, r.end, func(offset int64, c *txn.Change) error {
		if len(keys) >= renewalKeys {
			r.next = offset
			return errEnoughKeys
		}
		for i := range c.Entries {
			if e := &c.Entries[i]; c.Version >= floor && e.Live(horizon) {
				keys = append(keys, append([]byte(nil), e.Key...))
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnoughKeys):
		return keys, nil
	case err == nil:
		r.next = r.end
	}
	return keys, err
}
