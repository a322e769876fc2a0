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

const (
	// valuesPerStatement is well below the protocol's 65,535.
	valuesPerStatement = 4096
	// deletionsPerStatement is few enough that the server finds each row by its key.
	deletionsPerStatement = 64
)

var errNotOpen = errors.New("the sink is not open")

// statement is the text around and between some rows.
type statement struct{ head, row, between, tail string }

func newUpsert(table string, schema sink.Schema) statement {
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
	return statement{
		between: ", ",
		head:    "INSERT INTO " + quote(table) + " (" + strings.Join(columns, ", ") + ") VALUES ",
		row:     "(?" + strings.Repeat(", ?", len(columns)-1) + ")",
		tail:    " ON DUPLICATE KEY UPDATE " + strings.Join(updates, ", "),
	}
}

// newDeletion takes a row's identifying values and then, if there are early results, whether it is
// final. An early result deletes no final one.
func newDeletion(table string, schema sink.Schema) statement {
	var conditions []string
	for _, field := range schema.Fields()[:len(schema.Key)+len(schema.Bounds)] {
		conditions = append(conditions, quote(field.Name)+" = ?")
	}
	if schema.Early {
		conditions = append(conditions, quote(sink.FinalField)+" <= ?")
	}
	return statement{head: "DELETE FROM " + quote(table) + " WHERE ", row: "(" + strings.Join(conditions, " AND ") + ")", between: " OR "}
}

func (u statement) run(ctx context.Context, conn *sql.Conn, rows [][]any) error {
	_, err := conn.ExecContext(ctx, u.head+u.row+strings.Repeat(u.between+u.row, len(rows)-1)+u.tail, slices.Concat(rows...)...)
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
				u, most := s.upsert, valuesPerStatement/len(rows[first])
				if results[first].Delete {
					u, most = s.deletion, deletionsPerStatement
				}
				for size := 0; end < len(rows) && results[end].Delete == results[first].Delete && size < resultrow.MaxSize && end-first <= most; end++ {
					size += len(results[end].Value)
				}
				if err := u.write(ctx, conn, rows[first:end], first, refusals); err != nil {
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
func (u statement) write(ctx context.Context, conn *sql.Conn, rows [][]any, first int, refusals sink.Refusals) error {
	err := u.run(ctx, conn, rows)
	if !blamesRow(err) {
		return err
	}
	if len(rows) == 1 {
		refusals[first] = err
		return nil
	}
	half := len(rows) / 2
	if err := u.write(ctx, conn, rows[:half], first, refusals); err != nil {
		return err
	}
	return u.write(ctx, conn, rows[half:], first+half, refusals)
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
	columns := s.own.Load()
	if columns == nil {
		return nil, errNotOpen
	}
	rows, refusals := make([][]any, len(results)), sink.Refusals{}
	for i, result := range results {
		var err error
		if rows[i], err = s.row(result, *columns); err != nil {
			refusals[i] = err
		}
	}
	if len(refusals) > 0 {
		return nil, refusals
	}
	return rows, nil
}

func (s *Sink) row(result sink.Result, columns []column) ([]any, error) {
	values, err := s.reader.Read(result.Value)
	if err != nil {
		return nil, err
	}
	row := make([]any, len(values))
	for i, value := range values {
		switch field := s.reader.Fields[i]; {
		case !value.Present:
		case i < len(s.config.Schema.Key):
			row[i], err = value.Text, columns[i].keepsApart(value.Text)
		case field.Kind == sink.Timestamp:
			var t time.Time
			t, err = time.Parse(time.RFC3339, value.Text)
			row[i] = t.UTC().Format("2006-01-02 15:04:05.999")
		case field.Kind == sink.Boolean && (value.Text == "true" || value.Text == "false"):
			row[i] = value.Text == "true"
		case !result.Delete:
			row[i], err = value.Text, columns[i].keepsDigits(value.Text)
		default:
			row[i] = value.Text
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", s.reader.Fields[i].Name, err)
		}
	}
	if result.Delete {
		row = slices.Delete(row, s.reader.Identifying, s.reader.Identifying+len(s.config.Schema.Values))
	}
	return row, nil
}
