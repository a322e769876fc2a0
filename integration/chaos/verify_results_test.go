//go:build integration

package chaos

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

// result is a window's result, as a topic, table or hash holds it.
type result struct {
	oracle.Result
	final bool
}

type windowID struct {
	key   string
	start int64
}

func (p *pipeline) parseResult(fields oracle.Fields) result {
	number := func(name string) int64 {
		n, err := strconv.ParseFloat(fields[name], 64)
		if err != nil && fields[name] != "" || n != float64(int64(n)) {
			p.t.Fatalf("%s is not a whole number in %v", name, fields)
		}
		return int64(n)
	}
	return result{
		Result: oracle.Result{
			Key: fields[p.job.Window.Key], Start: number("window_start"), End: number("window_end"),
			Distinct: number("cars"), Count: number("passes"), Sum: number("total"), Min: number("lowest"), Max: number("highest"),
		},
		final: p.emit == "" || fields["final"] == "true" || fields["final"] == "1",
	}
}

// compareResults wants each closed window's final result once, and nothing of it afterwards. Early
// results may only grow towards it.
func compareResults(e *expectation, got []result, f *findings) {
	closed, open := e.run.Results()
	wanted, latest := map[windowID]result{}, map[windowID]result{}
	for i, r := range slices.Concat(closed, open) {
		wanted[windowID{r.Key, r.Start}] = result{r, i < len(closed)}
	}
	for _, r := range got {
		id := windowID{r.Key, r.Start}
		want, before := wanted[id], latest[id]
		switch {
		case before.final:
			f.isWrong("%+v follows the final result %+v", r, before)
		case r.final && r != want:
			f.isWrong("got %+v, want %+v", r, want)
		case r.End != want.End || r.Count > want.Count || r.Distinct > want.Distinct || r.Count < before.Count || r.Distinct < before.Distinct:
			f.isWrong("the early result %+v is not between %+v and %+v", r, before, want)
		}
		latest[id] = r
	}
	for _, want := range closed {
		if !latest[windowID{want.Key, want.Start}].final {
			f.isMissing("%+v", want)
		}
	}
}

// results reads the output topic.
func (p *pipeline) results() (results []result) {
	p.broker.Each(p.output(), func(r *kgo.Record) {
		fields, ok := oracle.Parse(r.Value)
		if !ok {
			p.t.Fatalf("%s is not a JSON object: %s", sourceOf(r), r.Value)
		}
		results = append(results, p.parseResult(fields))
	})
	return results
}

func (p *pipeline) checkResults(e *expectation, f *findings) { compareResults(e, p.results(), f) }

func (p *pipeline) checkSinks(e *expectation) error {
	check := func(sink, address string, read func() ([]result, error)) error {
		if address == "" {
			return nil
		}
		got, err := read()
		if err != nil {
			return fmt.Errorf("reading %s: %w", sink, err)
		}
		f := &findings{of: "the results of " + p.name + " in " + sink}
		compareResults(e, got, f)
		return f.err()
	}
	return errors.Join(check("MySQL", p.mysql, p.mysqlRows), check("Redis", p.redisSink, p.redisHashes))
}

func (p *pipeline) mysqlRows() (results []result, err error) {
	db, err := sql.Open("mysql", p.mysql)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	rows, err := db.QueryContext(harness.Context(p.t), "SELECT * FROM "+p.name)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells := make([]any, len(columns))
	for i := range cells {
		cells[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		fields := oracle.Fields{}
		for i, column := range columns {
			fields[column] = cells[i].(*sql.NullString).String
		}
		results = append(results, p.parseResult(fields))
	}
	return results, rows.Err()
}

func (p *pipeline) redisHashes() (results []result, err error) {
	ctx, client := harness.Context(p.t), redis.NewClient(&redis.Options{Addr: p.redisSink, ReadTimeout: harness.Patience})
	defer client.Close()
	keys, err := client.Keys(ctx, p.name+":*").Result()
	if err != nil {
		return nil, err
	}
	batch := client.Pipeline()
	for _, key := range keys {
		batch.HGetAll(ctx, key)
	}
	hashes, err := batch.Exec(ctx)
	if err != nil {
		return nil, err
	}
	for _, hash := range hashes {
		results = append(results, p.parseResult(hash.(*redis.MapStringStringCmd).Val()))
	}
	return results, nil
}
