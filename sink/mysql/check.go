package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/decimal"
	"github.com/semel/semel/sink"
	"github.com/semel/semel/state"
)

const ofTable = ` WHERE table_schema = DATABASE() AND table_name = ?`

// column is what the server says of one. Names are in lower case, since the server ignores case.
type column struct {
	name, kind, collation string
	length, scale         int
	required, automatic   bool
}

func (s *Sink) columns(ctx context.Context, table string) (map[string]column, error) {
	columns := map[string]column{}
	return columns, s.each(ctx, `SELECT LOWER(column_name), data_type, COALESCE(collation_name, ''), COALESCE(character_maximum_length, 0), COALESCE(numeric_scale, 0),
		is_nullable = 'NO' AND column_default IS NULL AND extra = '', extra LIKE '%auto_increment%'
		FROM information_schema.columns`+ofTable, table, func(rows *sql.Rows) error {
		var c column
		err := rows.Scan(&c.name, &c.kind, &c.collation, &c.length, &c.scale, &c.required, &c.automatic)
		columns[c.name] = c
		return err
	})
}

func (s *Sink) each(ctx context.Context, query, table string, visit func(*sql.Rows) error) error {
	rows, err := s.db.QueryContext(ctx, query, table)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (c column) isInteger() bool {
	return strings.HasSuffix(c.kind, "int") && !strings.HasSuffix(c.kind, "point")
}

func (c column) isText() bool { return c.kind == "varchar" || c.kind == "char" }

var plainInteger = regexp.MustCompile(`^(0|-?[1-9][0-9]*)$`)

// keepsApart refuses a key that the server would silently change into another.
func (c column) keepsApart(key string) error {
	pads := c.kind == "char" || !strings.Contains(c.collation, "nopad") && !strings.Contains(c.collation, "0900")
	switch {
	case c.isInteger() && !plainInteger.MatchString(key):
		return errors.New("the key is not a plain integer")
	case c.isText() && utf8.RuneCountInString(key) > c.length:
		return fmt.Errorf("the key is longer than %d characters", c.length)
	case c.isText() && pads && strings.HasSuffix(key, " "):
		return errors.New("the key ends in a space, which the column ignores")
	}
	return nil
}

// keepsDigits refuses a number that the server would round in silence, even in its strict mode.
func (c column) keepsDigits(text string) error {
	if c.kind != "decimal" && !c.isInteger() {
		return nil
	}
	if n, err := decimal.Parse(text); err == nil && n.Places() > c.scale {
		return fmt.Errorf("%.60s would be rounded to %d places; widen the column", text, c.scale)
	}
	return nil
}

func (s *Sink) check(ctx context.Context, columns map[string]column) error {
	var engine sql.NullString
	if err := s.db.QueryRowContext(ctx, `SELECT engine FROM information_schema.tables`+ofTable, s.config.Table).Scan(&engine); err != nil {
		return err
	}
	// A column that a unique key holds only the start of gets a name that no column has.
	unique := map[string][]string{}
	err := s.each(ctx, `SELECT index_name, COALESCE(CONCAT(LOWER(column_name), IF(sub_part IS NULL, '', ' ')), '')
		FROM information_schema.statistics`+ofTable+` AND non_unique = 0`, s.config.Table, func(rows *sql.Rows) error {
		var index, name string
		err := rows.Scan(&index, &name)
		unique[index] = append(unique[index], name)
		return err
	})
	if err != nil {
		return err
	}
	own, problems := s.checkColumns(columns)
	problems = append(problems, s.checkUnique(unique, columns)...)
	if engine.String != "InnoDB" {
		problems = append(problems, "it is not an InnoDB table, so it has no transactions")
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w: %s; alter the table, or name a new one and semel creates it", state.ErrUnusable, strings.Join(problems, "; "))
	}
	if s.own.Swap(&own) != nil {
		return nil
	}
	for i, c := range own {
		if s.reader.Fields[i].Kind == sink.Number && (c.kind == "double" || c.kind == "float") {
			s.config.Logger.Warn("a MySQL column is a float, which rounds long numbers; to keep every digit, alter it to "+decimalColumn,
				zap.String("table", s.config.Table), zap.String("column", c.name))
		}
	}
	return nil
}

func (s *Sink) checkColumns(columns map[string]column) (own []column, problems []string) {
	others := maps.Clone(columns)
	for i, field := range s.reader.Fields {
		c, exists := columns[strings.ToLower(field.Name)]
		delete(others, c.name)
		own = append(own, c)
		switch {
		case !exists:
			problems = append(problems, fmt.Sprintf("it has no column %s", field.Name))
		case i >= len(s.config.Schema.Key):
		case c.isInteger() || c.kind == "varbinary" || c.isText() && strings.HasSuffix(c.collation, "_bin"):
		default:
			problems = append(problems, fmt.Sprintf("the key column %s would take different keys, such as jfk and JFK, for one, and needs to be a VARCHAR with COLLATE utf8mb4_bin", field.Name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if others[name].required {
			problems = append(problems, fmt.Sprintf("results have no %s, and that column has no default", name))
		}
	}
	return own, problems
}

// checkUnique wants a unique key that finds a result's row, and none that finds another's.
func (s *Sink) checkUnique(unique map[string][]string, columns map[string]column) (problems []string) {
	var identifying []string
	for _, field := range s.reader.Fields[:s.reader.Identifying] {
		identifying = append(identifying, strings.ToLower(field.Name))
	}
	keys, bounds := identifying[:len(s.config.Schema.Key)], identifying[len(s.config.Schema.Key):]
	findsRow := false
	for _, index := range slices.Sorted(maps.Keys(unique)) {
		has := func(name string) bool { return slices.Contains(unique[index], name) }
		switch {
		case slices.ContainsFunc(unique[index], func(name string) bool { return columns[name].automatic && !slices.Contains(identifying, name) }):
		case containsAll(unique[index], keys) && (len(bounds) == 0 || slices.ContainsFunc(bounds, has)):
			findsRow = findsRow || containsAll(identifying, unique[index])
		default:
			problems = append(problems, fmt.Sprintf("its unique key %s would make one row of different results", index))
		}
	}
	if !findsRow {
		problems = append(problems, fmt.Sprintf("it needs a primary or unique key on (%s)", strings.Join(identifying, ", ")))
	}
	return problems
}

func containsAll(set, members []string) bool {
	return !slices.ContainsFunc(members, func(member string) bool { return !slices.Contains(set, member) })
}
