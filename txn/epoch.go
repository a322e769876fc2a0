package txn

import (
	"fmt"
	"time"

	"github.com/semel/semel/state"
)

// epochsPerRetention bounds the epochs in a marker.
const epochsPerRetention = 16

// Epoch is a stretch of the changelog, up to the next epoch. Entries expire by stream time, but
// stores drop them by the wall clock, so those of an old epoch are written again while they live.
type Epoch struct {
	// Since is its first version, and Offset is not past its first record.
	Since  int64 `json:"since"`
	Offset int64 `json:"offset"`
	// Expiry is the latest of its entries.
	Expiry int64 `json:"expiry"`
	// Retention, in milliseconds, is the least that stores were told to keep them for.
	Retention int64 `json:"retention"`
}

// NextVersion is the version of the transaction after this marker's.
func (m *Marker) NextVersion(now time.Time) int64 { return max(m.Version+1, now.UnixMilli()) }

// Account enters the marker's own transaction in its epochs, and drops those that have expired.
// Version and Horizon must be set. The transaction's records start at offset or later, and expiry
// is Writer.Expiry.
func (m *Marker) Account(offset, expiry int64, retention time.Duration) {
	keptFor := retention.Milliseconds()
	epochs := make([]Epoch, 0, len(m.Epochs)+1)
	for _, e := range m.Epochs {
		if e.Expiry >= m.Horizon {
			e.Retention = min(e.Retention, keptFor)
			epochs = append(epochs, e)
		}
	}
	switch last := len(epochs) - 1; {
	case expiry < m.Horizon || expiry == state.BeforeTime:
	case last >= 0 && epochs[last].Retention == keptFor && m.Version-epochs[last].Since < keptFor/epochsPerRetention:
		epochs[last].Expiry = max(epochs[last].Expiry, expiry)
	default:
		epochs = append(epochs, Epoch{Since: m.Version, Offset: offset, Expiry: expiry, Retention: keptFor})
	}
	m.Epochs = epochs
}

// Aging reports whether half of the epoch's retention has passed.
func (e Epoch) Aging(now time.Time) bool { return now.UnixMilli()-e.Since > e.Retention/2 }

// CheckRetention refuses state that may be live although stores may have dropped it.
func (m *Marker) CheckRetention(now time.Time, retention time.Duration) error {
	for _, e := range m.Epochs {
		keptFor := min(retention, time.Duration(e.Retention)*time.Millisecond)
		if written := time.UnixMilli(e.Since); now.Sub(written) > keptFor {
			return Refuse(fmt.Sprintf("live state written at %s has outlasted the retention of %s, so the stores may have dropped it; "+
				"run `semel reset` to a time before the oldest record that still matters, and raise state.retention for longer stops",
				written.UTC().Format(time.RFC3339), keptFor))
		}
	}
	return nil
}
