// Package generate makes sample traffic: user events with retries, and road-camera passes.
package generate

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"
)

// Kinds of traffic.
const (
	Events = "events"
	Passes = "passes"
)

// Endless is the Count of traffic that stops only with its context.
const Endless = -1

// Config describes traffic.
type Config struct {
	Kind string
	// Rate is in records a second. Zero means as fast as they are taken.
	Rate  float64
	Count int64
	// Duplicates and Bad are shares of all records.
	Duplicates, Bad float64
	Seed            uint64
	// Start, if set, replaces the clock: event times run from it at Rate, and nothing waits.
	Start time.Time
}

// Destination takes records, and may keep them.
type Destination interface {
	Send(key string, value []byte) error
	// Flush is called before each pause, and at the end.
	Flush() error
}

// Tally counts what was sent.
type Tally struct {
	Records, Duplicates, Bad int64
}

// record is a JSON object that knows its Kafka key.
type record interface {
	key() string
	// again returns the duplicate that would be sent at the given time.
	again(random *rand.Rand, now time.Time) record
	// spoiled returns a copy with a mistake that senders make.
	spoiled(random *rand.Rand) record
}

const (
	// recentRecords is how far back a duplicate's original can be.
	recentRecords = 512
	// stormShare is the share of duplicates that repeat the last one, as a stuck client does.
	stormShare = 0.3
	// shortestPause gathers records into batches at high rates.
	shortestPause = 10 * time.Millisecond
)

// Run sends traffic until Count is reached or the context ends, which is no error.
func Run(ctx context.Context, cfg Config, to Destination) (Tally, error) {
	random := rand.New(rand.NewPCG(cfg.Seed, 0))
	fresh := newShop(random).next
	if cfg.Kind == Passes {
		fresh = newRoads(random).next
	}
	var (
		tally    Tally
		recent   []record
		repeated record
	)
	began := time.Now()
	for tally.Records != cfg.Count && ctx.Err() == nil {
		var due time.Duration
		if cfg.Rate > 0 {
			due = time.Duration(float64(tally.Records) / cfg.Rate * float64(time.Second))
		}
		now := time.Now()
		if !cfg.Start.IsZero() {
			now = cfg.Start.Add(due)
		} else if early := due - now.Sub(began); early > 0 {
			if err := to.Flush(); err != nil {
				return tally, err
			}
			select {
			case <-time.After(max(early, shortestPause)):
			case <-ctx.Done():
			}
			continue
		}

		var r record
		switch draw := random.Float64(); {
		case draw < cfg.Bad:
			r = fresh(now).spoiled(random)
			tally.Bad++
		case draw < cfg.Bad+cfg.Duplicates && len(recent) > 0:
			if repeated == nil || random.Float64() >= stormShare {
				repeated = recent[random.IntN(len(recent))]
			}
			r = repeated.again(random, now)
			tally.Duplicates++
		default:
			r = fresh(now)
			recent = append(recent[max(0, len(recent)+1-recentRecords):], r)
		}
		value, err := json.Marshal(r)
		if err != nil {
			return tally, err
		}
		if err := to.Send(r.key(), value); err != nil {
			return tally, err
		}
		tally.Records++
	}
	return tally, to.Flush()
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// serials counts through [0, size) in a scattered order, so none comes twice before all have come.
type serials struct {
	last, size uint64
}

func newSerials(random *rand.Rand, size uint64) serials { return serials{random.Uint64N(size), size} }

func (s *serials) next() uint64 {
	const prime = 2_654_435_761
	s.last = (s.last + prime) % s.size
	return s.last
}
