package backfill

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/semel/semel/internal/backend/hbaseclient"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/ops/admin"
	"github.com/semel/semel/state"
)

const (
	scanRows    = 8192
	scanTimeout = 25 * time.Second
	// earliestMillis, in 1973, is beyond any time in seconds.
	earliestMillis = 1e11
	badRowKey      = "bad_row_key"
)

// Table is another system's HBase dedup table, which is only read. Its columns first_seen_ts,
// last_seen_ts and seen_count may be in any family.
type Table struct {
	HBase hbaseclient.Config
	// RowKey is a template such as {user_id}_{yyyymmdd}_{event_type}.
	RowKey string
	// Seconds says that times are not in milliseconds.
	Seconds bool
}

// scanPosition is where an unfinished import goes on. A finished one starts again, which is
// harmless, and takes in what the old job has written since.
type scanPosition struct {
	Of   string `json:"of"`
	Next []byte `json:"next"`
	Rows int64  `json:"rows"`
}

func (Table) noteName() string { return "import" }

func (t Table) read(ctx context.Context, j *job, note json.RawMessage) error {
	var fields []string
	for _, field := range j.step.Fields {
		fields = append(fields, field.Name)
	}
	rowKeys, err := parseTemplate(t.RowKey, fields)
	if err != nil {
		return admin.BadRequest(err.Error())
	}
	start := scanPosition{Of: fmt.Sprint(t.HBase.ZooKeeper, t.HBase.Table, " ", t.RowKey, " ", t.Seconds)}
	var at scanPosition
	if note != nil {
		if err := json.Unmarshal(note, &at); err != nil {
			return err
		}
	}
	if at.Of != start.Of {
		at = start
	}
	j.chunk.tally.LoadedBefore = at.Rows
	client := hbaseclient.New(t.HBase)
	defer client.Close()
	for {
		limited, cancel := context.WithTimeout(ctx, scanTimeout)
		err := client.Scan(limited, at.Next, nil, scanRows, func(r hbaseclient.Row) error {
			j.chunk.tally.Rows++
			at.Rows++
			at.Next = append(append([]byte{}, r.Key()...), 0)
			return t.take(j, rowKeys, r)
		})
		cancel()
		if err != nil {
			return client.Named(err)
		}
		if j.chunk.tally.Rows < scanRows {
			return commitWith(ctx, j, start)
		}
		if err := commitWith(ctx, j, at); err != nil {
			return err
		}
	}
}

func (t Table) take(j *job, rowKeys *template, r hbaseclient.Row) error {
	refuse := func(reason string, err error) error {
		return j.refuse(Refusal{Reason: reason, Detail: err.Error(), Record: r.Key()})
	}
	texts, err := rowKeys.split(string(r.Key()))
	if err != nil {
		return refuse(badRowKey, err)
	}
	key, err := j.step.Key(texts)
	if err != nil {
		return refuse(flow.MissingKey, err)
	}
	columns := map[string][]byte{}
	for cell := range r.Cells() {
		columns[string(cell.Qualifier)] = cell.Value
	}
	episode, err := readEpisode(columns, t.Seconds, time.Now())
	if err != nil {
		return refuse(flow.Malformed, err)
	}
	j.add(key, episode, true)
	return nil
}

func readEpisode(columns map[string][]byte, seconds bool, now time.Time) (state.Episode, error) {
	var numbers [3]int64
	for i, name := range []string{"first_seen_ts", "last_seen_ts", "seen_count"} {
		value, present := columns[name]
		if !present {
			return state.Episode{}, fmt.Errorf("the row has no column %s", name)
		}
		var err error
		if numbers[i], err = readNumber(value); err != nil {
			return state.Episode{}, fmt.Errorf("%s is %.40q, which is neither a binary nor a decimal whole number", name, value)
		}
	}
	e, unit := state.Episode{FirstSeen: numbers[0], LastSeen: numbers[1], Count: numbers[2]}, int64(1)
	if seconds {
		unit = 1000
	}
	switch {
	case e.Count < 1 || e.FirstSeen > e.LastSeen:
		return e, fmt.Errorf("first_seen_ts %d, last_seen_ts %d and seen_count %d do not fit together", e.FirstSeen, e.LastSeen, e.Count)
	case e.FirstSeen < earliestMillis/unit || e.LastSeen > now.Add(24*time.Hour).UnixMilli()/unit:
		return e, fmt.Errorf("%d to %d is before 1973 or in the future; check --time-unit", e.FirstSeen, e.LastSeen)
	}
	e.FirstSeen, e.LastSeen = e.FirstSeen*unit, e.LastSeen*unit
	return e, nil
}

// readNumber takes Java's Bytes.toBytes of a long or an int, or decimal text. For any real time or
// count the binary forms start with a zero byte, and text never does.
func readNumber(value []byte) (int64, error) {
	switch {
	case len(value) == 8 && value[0] == 0:
		return int64(binary.BigEndian.Uint64(value)), nil
	case len(value) == 4 && value[0] == 0:
		return int64(binary.BigEndian.Uint32(value)), nil
	}
	return strconv.ParseInt(string(value), 10, 64)
}
