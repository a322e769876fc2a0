//go:build integration

package stores

import (
	"database/sql"
	"strings"
	"testing"

	driver "github.com/go-sql-driver/mysql"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/processor"
	"github.com/semel/semel/sink"
	"github.com/semel/semel/sink/mysql"
	"github.com/semel/semel/state"
)

// table runs statements in which $t stands for its name.
type table struct {
	t      *testing.T
	db     *sql.DB
	config mysql.Config
}

func newTable(t *testing.T, dsn string) *table {
	db, err := sql.Open("mysql", dsn)
	harness.Check(t, err)
	t.Cleanup(func() { db.Close() })
	return &table{t, db, mysql.Config{DSN: dsn, Table: harness.Name(t), Schema: traffic, Pipeline: "p"}}
}

func (b *table) expand(statement string) string {
	return strings.ReplaceAll(statement, "$t", b.config.Table)
}

func (b *table) exec(statement string) {
	b.t.Helper()
	_, err := b.db.ExecContext(b.t.Context(), b.expand(statement))
	harness.Check(b.t, err)
}

func (b *table) follower() *follower {
	return &follower{sink: open(b.t, mysql.New(b.config)), counts: func() map[string]int {
		rows, err := b.db.QueryContext(b.t.Context(), b.expand("SELECT areaId, carCount FROM $t"))
		harness.Check(b.t, err)
		defer rows.Close()
		counts := map[string]int{}
		for rows.Next() {
			var area string
			var count int
			harness.Check(b.t, rows.Scan(&area, &count))
			counts[area] = count
		}
		harness.Check(b.t, rows.Err())
		return counts
	}}
}

const (
	exactArea    = "areaId VARCHAR(8) COLLATE utf8mb4_bin, "
	otherColumns = "windowStart DATETIME, windowEnd DATETIME, carCount TINYINT, final BOOL"
	rightKey     = ", PRIMARY KEY (areaId, windowStart)"
)

func TestMySQLRefusesATableThatWouldLoseRows(t *testing.T) {
	t.Parallel()
	for definition, want := range map[string]string{
		"(" + exactArea + "windowStart DATETIME" + rightKey + ")":                         "no column carCount",
		"(areaId VARCHAR(8) COLLATE utf8mb4_general_ci, " + otherColumns + rightKey + ")": "jfk and JFK",
		"(" + exactArea + otherColumns + ")":                                              "needs a primary or unique key",
		"(" + exactArea + otherColumns + ", PRIMARY KEY (areaId))":                        "would make one row",
		"(" + exactArea + otherColumns + ", PRIMARY KEY (areaId(2), windowStart))":        "would make one row",
		"(" + exactArea + otherColumns + rightKey + ", UNIQUE (carCount))":                "would make one row",
		"(" + exactArea + otherColumns + ", PRIMARY KEY (areaId, windowStart, carCount))": "needs a primary or unique key",
		"(" + exactArea + otherColumns + ", owner INT NOT NULL" + rightKey + ")":          "no owner",
		"(" + exactArea + otherColumns + rightKey + ") ENGINE=MyISAM":                     "no transactions",
	} {
		b := newTable(t, harness.MySQL(t))
		b.exec("CREATE TABLE $t " + definition)
		_ = wantUnusable(t, mysql.New(b.config), want)
	}
}

func TestMySQLRowsThatAnExistingTableRefuses(t *testing.T) {
	t.Parallel()
	b := newTable(t, harness.MySQL(t))
	b.exec("CREATE TABLE $t (id SERIAL PRIMARY KEY, " + exactArea + otherColumns + ", note INT NOT NULL DEFAULT 0, CHECK (carCount <> 13), UNIQUE (windowEnd, areaId))")
	f := b.follower()
	f.wantRefused(t, []processor.Result{result("a", 1, true), result("far too long", 1, true), result("a ", 2, true)}, 1, 2)
	f.wantRefused(t, []processor.Result{result("b", 300, true), result("c", 3, true), result("a", 13, true), result("d", 4, true)}, 0, 2)
	f.want(t, map[string]int{"a": 1, "c": 3, "d": 4})

	b = newTable(t, harness.MySQL(t))
	b.exec("CREATE TABLE $t (areaId BIGINT, " + otherColumns + rightKey + ")")
	f = b.follower()
	f.wantRefused(t, []processor.Result{result("7", 1, true), result("007", 2, true), result("7.0", 3, true)}, 1, 2)
	f.want(t, map[string]int{"7": 1})
}

func TestMySQLColumnsOfEveryKind(t *testing.T) {
	t.Parallel()
	b := newTable(t, harness.MySQL(t))
	b.config.Schema = sink.Schema{
		Key:    []string{"user.id", "a`b?"},
		Bounds: []sink.Field{{Name: "from", Kind: sink.Timestamp}, {Name: "to", Kind: sink.Text}},
		Values: []sink.Field{{Name: "sum", Kind: sink.Number}, {Name: "count", Kind: sink.Integer}, {Name: "min", Kind: sink.Number}, {Name: "tags"}},
	}
	row := `{"user":{"id":9007199254740993},"a` + "`" + `b?":"x","from":"2024-05-01T12:50:00.25+08:00","to":"later","sum":1.5,"count":9007199254740993,"min":null,"tags":["a"]}`
	harness.Check(t, b.follower().apply(t.Context(), processor.Result{Value: []byte(row)}))
	var got string
	harness.Check(t, b.db.QueryRowContext(t.Context(), b.expand("SELECT CONCAT_WS('|', `user.id`, `from`, `to`, `sum`, `count`, `min` IS NULL, tags) FROM $t")).Scan(&got))
	if want := `9007199254740993|2024-05-01 04:50:00.250|later|1.500000000000000000000000000|9007199254740993|1|["a"]`; got != want {
		t.Errorf("the row is %s, want %s", got, want)
	}
}

func TestMySQLRefillsADroppedTable(t *testing.T) {
	t.Parallel()
	b := newTable(t, harness.MySQL(t))
	f := b.follower()
	harness.Check(t, f.apply(t.Context(), result("a", 1, true)))
	b.exec("DROP TABLE $t")
	wantError(t, f.apply(t.Context(), result("a", 2, true)), nil, "doesn't exist")
	harness.Check(t, f.sink.Open(t.Context()))
	f.checkpoint = processor.SinkCheckpoint{}
	f.want(t, nil)
}

func TestMySQLCheckpointFormat(t *testing.T) {
	t.Parallel()
	b := newTable(t, harness.MySQL(t))
	f := b.follower()
	b.exec("INSERT INTO semel_checkpoints (sink_table, pipeline, partition_id, format, topic_id, next_offset) VALUES ('$t', 'p', 0, 1, 'results', 42)")
	f.checkpoint = processor.SinkCheckpoint{Topic: "results", Offset: 42}
	f.want(t, nil)
	b.exec("UPDATE semel_checkpoints SET format = 2 WHERE sink_table = '$t'")
	_, err := f.sink.Checkpoint(t.Context(), 0)
	wantError(t, err, state.ErrUnusable, "upgrade semel")
}

func TestMySQLWrongPassword(t *testing.T) {
	t.Parallel()
	config := newTable(t, harness.MySQL(t)).config
	dsn, err := driver.ParseDSN(config.DSN)
	harness.Check(t, err)
	dsn.Passwd = password
	config.DSN = dsn.FormatDSN()
	if err := wantUnusable(t, mysql.New(config), "Access denied"); strings.Contains(err.Error(), password) {
		t.Errorf("the error shows the password: %v", err)
	}
}

func TestMySQLRoundsNoNumber(t *testing.T) {
	t.Parallel()
	b := newTable(t, harness.MySQL(t))
	b.exec("CREATE TABLE $t (" + exactArea + otherColumns + rightKey + ")")
	f, fraction := b.follower(), result("a", 75, true)
	fraction.Value = []byte(strings.Replace(string(fraction.Value), "75", "7.5", 1))
	f.wantRefused(t, []processor.Result{fraction, result("b", 7, true)}, 0)
	f.want(t, map[string]int{"b": 7})
}
