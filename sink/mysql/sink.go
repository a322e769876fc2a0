// Package mysql writes results to a MySQL or MariaDB table, exactly once.
package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
	"go.uber.org/zap"

	"github.com/semel/semel/internal/backend/resultrow"
	"github.com/semel/semel/sink"
	"github.com/semel/semel/state"
)

const (
	dialTimeout = 5 * time.Second
	// callTimeout bounds a call whose context has no earlier deadline.
	callTimeout    = 25 * time.Second
	maxConnections = 4
	maxNameLength  = 64
)

// session overrides the server's settings, and the DSN's.
var session = map[string]string{
	// A value that does not fit is refused, never cut.
	"sql_mode":  "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'",
	"time_zone": "'+00:00'",
	// The server ends the transaction of a frozen instance, whose locks would stop its successor.
	"wait_timeout": "10",
}

// Config names the table and describes its rows.
type Config struct {
	// DSN is as for go-sql-driver: "user:password@tcp(host:3306)/database".
	DSN string
	// Table is in the DSN's database. It is created if it is missing.
	Table    string
	Schema   sink.Schema
	Pipeline string
	// Logger defaults to silence.
	Logger *zap.Logger
}

// Validate reports all that is wrong with the settings. Open does so too.
func (c Config) Validate() error {
	problems := []error{c.Schema.Validate(), checkName("table", c.Table)}
	// The driver's own message can quote a part of the password.
	if dsn, err := mysql.ParseDSN(c.DSN); err != nil || dsn.DBName == "" {
		problems = append(problems, errors.New("the DSN is not like user:password@tcp(host:3306)/database"))
	}
	if strings.EqualFold(c.Table, checkpointTable) {
		problems = append(problems, fmt.Errorf("semel keeps its checkpoints in %s; name another table", checkpointTable))
	}
	spelling := map[string]string{}
	for _, field := range c.Schema.Fields() {
		problems = append(problems, checkName("column", field.Name))
		if first, seen := spelling[strings.ToLower(field.Name)]; seen && first != field.Name {
			problems = append(problems, fmt.Errorf("%q and %q would be one column; rename one", first, field.Name))
		}
		spelling[strings.ToLower(field.Name)] = field.Name
	}
	return errors.Join(problems...)
}

func checkName(what, name string) error {
	if name == "" || utf8.RuneCountInString(name) > maxNameLength || strings.HasSuffix(name, " ") ||
		strings.ContainsFunc(name, func(r rune) bool { return r == 0 || r >= utf8.RuneError }) {
		return fmt.Errorf("%q cannot name a %s; use 1 to %d characters, with no emoji and no space at the end", name, what, maxNameLength)
	}
	return nil
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// Sink implements sink.Sink. One transaction writes a batch and its checkpoint.
type Sink struct {
	config  Config
	address string
	// db is nil if invalid says why.
	db               *sql.DB
	invalid          error
	reader           *resultrow.Reader
	upsert, deletion statement
	// own describes the column of each of the reader's fields, once Open has seen them.
	own atomic.Pointer[[]column]
}

var _ sink.Sink = (*Sink)(nil)

// New returns a sink. It does no I/O.
func New(config Config) *Sink {
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	s := &Sink{config: config, reader: resultrow.NewReader(config.Schema)}
	err := config.Validate()
	if err == nil {
		s.upsert, s.deletion, err = newUpsert(config.Table, config.Schema), newDeletion(config.Table, config.Schema), s.connect()
	}
	if err != nil {
		s.invalid = fmt.Errorf("mysql: %w: %w", state.ErrUnusable, err)
	}
	return s
}

func (s *Sink) connect() error {
	dsn, err := mysql.ParseDSN(s.config.DSN)
	if err != nil {
		return err
	}
	params := map[string]string{}
	maps.Copy(params, dsn.Params)
	maps.Copy(params, session)
	dsn.Params, dsn.Timeout, dsn.Logger = params, cmp.Or(dsn.Timeout, dialTimeout), debugLogger{s.config.Logger}
	dsn.ClientFoundRows, dsn.RejectReadOnly = true, true
	if err := dsn.Apply(mysql.Charset("utf8mb4", "")); err != nil {
		return err
	}
	connector, err := mysql.NewConnector(dsn)
	if err != nil {
		return err
	}
	s.address, s.db = dsn.Addr, sql.OpenDB(connector)
	s.db.SetMaxOpenConns(maxConnections)
	s.db.SetMaxIdleConns(maxConnections)
	s.db.SetConnMaxIdleTime(5 * time.Second)
	return nil
}

type debugLogger struct{ logger *zap.Logger }

func (l debugLogger) Print(args ...any) { l.logger.Sugar().Debug(args...) }

// Name returns "mysql".
func (s *Sink) Name() string { return "mysql" }

// Close implements sink.Sink.
func (s *Sink) Close() error {
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}

// lastingErrors are the server's numbers for a wrong password, a missing database and a missing grant.
var lastingErrors = []uint16{1044, 1045, 1049, 1142, 1143, 1698}

// call bounds run, and names the server in its error.
func (s *Sink) call(ctx context.Context, run func(context.Context) error) error {
	if s.invalid != nil {
		return s.invalid
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := run(ctx)
	if _, refused := errors.AsType[sink.Refusals](err); refused || err == nil {
		return err
	}
	if slices.Contains(lastingErrors, serverError(err).Number) {
		err = fmt.Errorf("%w: %w; check the DSN, and grant SELECT, INSERT, UPDATE, DELETE and CREATE", state.ErrUnusable, err)
	}
	return fmt.Errorf("mysql at %s, table %s: %w", s.address, s.config.Table, err)
}

// serverError is zero unless the server sent the error.
func serverError(err error) *mysql.MySQLError {
	sent, _ := errors.AsType[*mysql.MySQLError](err)
	return cmp.Or(sent, new(mysql.MySQLError))
}
