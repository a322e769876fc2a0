package redis

import (
	"context"
	"crypto/rand"
	"strconv"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/state"
)

// A step blocks the server for a few milliseconds.
const (
	entriesPerStep = 2048
	bytesPerStep   = 1 << 20
)

// destination is what the entries of a group have in common.
type destination struct {
	remove bool
	end    int64
	timers bool
}

// Apply implements state.Store. It writes in steps, and the last one sets the checkpoint. Until
// then readers may see entries that are ahead of the checkpoint. Those are committed, and the
// changelog after the checkpoint has them too, so they change no answer.
func (s *Store) Apply(ctx context.Context, partition int32, previous, next state.Checkpoint, entries []state.Entry) error {
	expected, replacement, err := storedentry.EncodeCheckpoints(previous, next)
	if err != nil {
		return s.client.Named(err)
	}
	write, horizon := rand.Text(), strconv.FormatInt(ticks(next.Horizon), 10)
	groups := map[destination][]*state.Entry{}
	args := newArguments()
	defer args.release()
	for number, stepBefore := 1, ""; ; number++ {
		entries = takeStep(entries, next.Horizon, groups)
		step := write + "/" + strconv.Itoa(number)
		args.reset()
		args.addText(string(expected), stepBefore, step)
		if len(entries) == 0 {
			args.addText("1", string(replacement), horizon)
		} else {
			args.addText("0", "", "")
		}
		if number == 1 && next.TableFloor > previous.TableFloor {
			args.addText(strconv.FormatInt(tableSegment, 10))
		} else {
			args.addText("")
		}
		for to, group := range groups {
			args.addGroup(to, group)
			groups[to] = group[:0]
		}
		reply, err := s.runWith(ctx, applyScript, partition, args)
		switch {
		case err != nil:
			return err
		case reply[0] != "ok":
			return s.client.Named(state.ErrConflict)
		case len(entries) == 0:
			return nil
		}
		stepBefore = step
	}
}

// takeStep sorts one step's worth of entries into groups, and returns the rest.
func takeStep(entries []state.Entry, horizon int64, groups map[destination][]*state.Entry) []state.Entry {
	for count, size := 0, 0; len(entries) > 0 && count < entriesPerStep && size < bytesPerStep; entries = entries[1:] {
		e := &entries[0]
		if e.Key[0] == state.HistoryPrefix {
			continue
		}
		to := destination{remove: !e.Live(horizon), timers: e.Key[0] == state.TimerPrefix}
		switch {
		case to.remove:
		case e.InTable():
			to.end = tableSegment
		default:
			to.end = segmentEnd(e.Expiry, horizon)
		}
		groups[to] = append(groups[to], e)
		count, size = count+1, size+len(e.Key)+len(e.Value)
	}
	return entries
}

func (a *arguments) addGroup(to destination, group []*state.Entry) {
	if len(group) == 0 {
		return
	}
	segment, kind := strconv.FormatInt(to.end, 10), "plain"
	if to.remove {
		segment = ""
	}
	if to.timers {
		kind = "timers"
	}
	a.addText(segment, kind, strconv.Itoa(len(group)))
	for _, e := range group {
		if a.add(e.Key); !to.remove {
			a.addEntry(e)
		}
	}
}
