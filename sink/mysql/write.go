package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/semel/semel/internal/backend/resultrow"
	"github.com/semel/semel/sink"
)

// valuesPerStatement is well below the protocol's 65,535.
const valuesPerStatement = 4096

var errNotOpen = errors.New("the sink is not open")

// upsert is the text of the statement, around its rows.
type upsert struct{ head, row, tail string }

func newUpsert(table string, schema sink.Schema) upsert {
	var columns, updates []string
	final := quote(sink.FinalField)
	for i, field := range schema.Fields() {
		name := quote(field.Name)
		columns = append(columns, name)
		switch {
		case i < len(schema.Key):
		case schema.Early:
			// Columns are set in order, and final is the last, so all see its old value.
			updates = append(updates, fmt.Sprintf("%[1]s = IF(%[2]s AND NOT VALUES(%[2]s), %[1]s, VALUES(%[1]s))", name, final))
		default:
			updates = append(updates, fmt.Sprintf("%[1]s = VALUES(%[1]s)", name))
		}
	}
	if len(updates) == 0 {
		updates = []string{columns[0] + " = " + columns[0]}
	}
	return upsert{
		head: "INSERT INTO " + quote(table) + " (" + strings.Join(columns, ", ") + ") VALUES ",
		row:  "(?" + strings.Repeat(", ?", len(columns)-1) + ")",
		tail: " ON DUPLICATE KEY UPDATE " + strings.Join(updates, ", "),
	}
}

func (u upsert) run(ctx context.Context, conn *sql.Conn, rows [][]any) error {
	_, err := conn.ExecContext(ctx, u.head+u.row+strings.Repeat(", "+u.row, len(rows)-1)+u.tail, slices.Concat(rows...)...)
	return err
}

// Apply implements sink.Sink.
func (s *Sink) Apply(ctx context.Context, partition int32, previous, next sink.Checkpoint, results []sink.Result) error {
	return s.call(ctx, func(ctx context.Context) error {
		rows, err := s.rows(results)
		if err != nil {
			return err
		}
		return s.transact(ctx, func(conn *sql.Conn) error {
			if err := s.advance(ctx, conn, partition, previous, next); err != nil {
				return err
			}
			refusals := sink.Refusals{}
			for first, end := 0, 0; first < len(rows); first = end {
				for size := 0; end < len(rows) && size < resultrow.MaxSize && (end-first)*len(rows[0]) < valuesPerStatement; end++ {
					size += len(results[end].Value)
				}
				if err := s.write(ctx, conn, rows[first:end], first, refusals); err != nil {
					return err
				}
			}
			if len(refusals) > 0 {
				return refusals
			}
			return nil
		})
	})
}

// transact does not use sql.Tx, whose Commit heeds no context.
func (s *Sink) transact(ctx context.Context, work func(*sql.Conn) error) error {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = conn.ExecContext(ctx, "START TRANSACTION"); err == nil {
		err = work(conn)
	}
	if err == nil {
		_, err = conn.ExecContext(ctx, "COMMIT")
	}
	if err != nil {
		// Dropping the connection rolls back, and needs no answer from the server.
		_ = conn.Raw(func(any) error { return driver.ErrBadConn })
	}
	return err
}

// write finds the rows that the server refuses by halving. A failed statement leaves no trace.
func (s *Sink) write(ctx context.Context, conn *sql.Conn, rows [][]any, first int, refusals sink.Refusals) error {
	err := s.upsert.run(ctx, conn, rows)
	if !blamesRow(err) {
		return err
	}
	if len(rows) == 1 {
		refusals[first] = err
		return nil
	}
	half := len(rows) / 2
	if err := s.write(ctx, conn, rows[:half], first, refusals); err != nil {
		return err
	}
	return s.write(ctx, conn, rows[half:], first+half, refusals)
}

// blamesRow is true of bad data (SQLSTATE 22), a broken constraint (23) and a trigger's veto (45),
// and of the faults of those kinds that MySQL files under other states.
func blamesRow(err error) bool {
	const truncated, wrongValue, checkFailed = 1265, 1366, 3819
	sent := serverError(err)
	return slices.Contains([]string{"22", "23", "45"}, string(sent.SQLState[:2])) ||
		slices.Contains([]uint16{truncated, wrongValue, checkFailed}, sent.Number)
}

func (s *Sink) rows(results []sink.Result) ([][]any, error) {
	keys := s.keys.Load()
	if keys == nil {
		return nil, errNotOpen
	}
	rows, refusals := make([][]any, len(results)), sink.Refusals{}
	for i, result := range results {
		var err error
		if rows[i], err = s.row(result.Value, *keys); err != nil {
			refusals[i] = err
		}
	}
	if len(refusals) > 0 {
		return nil, refusals
	}
	return rows, nil
}

func (s *Sink) row(result []byte, keys []column) ([]any, error) {
	values, err := s.reader.Read(result)
	if err != nil {
		return nil, err
	}
	row := make([]any, len(values))
	for i, value := range values {
		switch field := s.reader.Fields[i]; {
		case !value.Present:
		case i < len(keys):
			row[i], err = value.Text, keys[i].keepsApart(value.Text)
		case field.Kind == sink.Timestamp:
			var t time.Time
			t, err = time.Parse(time.RFC3339, value.Text)
			row[i] = t.UTC().Format("2006-01-02 15:04:05.999")
		case field.Kind == sink.Boolean && (value.Text == "true" || value.Text == "false"):
			row[i] = value.Text == "true"
		default:
			row[i] = value.Text
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", s.reader.Fields[i].Name, err)
		}
	}
	return row, nil
}
