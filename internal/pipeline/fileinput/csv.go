package fileinput

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// maxColumns bounds the memory that the parser spends on one row.
const maxColumns = 1 << 16

// table turns the rows under a header into JSON objects.
type table struct {
	lines  *lineReader
	header *header
	parser *csv.Reader
	// row is the text of the row being parsed, and fed how much of it the parser has.
	row       []byte
	fed       int
	out       jx.Writer
	keepLines bool
}

func openTable(lines *lineReader, opts Options) (*table, error) {
	header, err := findHeader(lines, opts.Fields)
	if err != nil {
		return nil, err
	}
	for _, field := range header.lacks(opts.Mentioned) {
		if i := slices.IndexFunc(header.names, func(name string) bool { return strings.EqualFold(name, field) }); i >= 0 && !slices.Contains(opts.Mentioned, header.names[i]) {
			return nil, fmt.Errorf("the pipeline reads %q, and the header on line %d has %q; names must match exactly", field, header.line, header.names[i])
		}
	}
	t := &table{lines: lines, header: header, keepLines: opts.KeepLines}
	t.parser = header.parser(t)
	t.parser.ReuseRecord = true
	return t, nil
}

// Read feeds the parser a line at a time, so that it holds nothing past the current row, and a
// quote that never closes costs one line and not the rest of the file.
func (t *table) Read(p []byte) (int, error) {
	if t.fed == len(t.row) {
		line, ok := t.lines.nextWhole()
		if !ok {
			return 0, io.EOF
		}
		if t.row = append(t.row, line...); len(trimLineEnd(t.row)) > t.lines.limit || t.tooWide() {
			t.fed = len(t.row)
			return 0, errTooLong
		}
	}
	n := copy(p, t.row[t.fed:])
	t.fed += n
	return n, nil
}

// tooWide looks at the row each time that its size passes a power of two, which keeps that linear.
func (t *table) tooWide() bool {
	return len(t.row) > maxColumns && t.fed^len(t.row) > t.fed && countCells(t.row, t.header.delimiter) > maxColumns
}

func countCells(row []byte, delimiter byte) int {
	cells, quoted := 1, false
	for _, c := range row {
		if c == '"' {
			quoted = !quoted
		} else if c == delimiter && !quoted {
			cells++
		}
	}
	return cells
}

func (t *table) next() (Record, error) {
	for {
		line, err := t.lines.next()
		if errors.Is(err, errTooLong) {
			return t.lines.tooLong(line), nil
		}
		if err != nil {
			return Record{}, err
		}
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		number := t.lines.number
		t.row, t.fed = append(t.row[:0], line...), 0
		cells, err := t.parse()
		if err != nil {
			// The lines that a stray quote swallowed may be good rows.
			t.lines.unread(t.row[len(line):])
			return Record{Line: number, Value: trimLineEnd(t.row[:len(line)]), Reason: reasonMalformed, Detail: err.Error()}, nil //nolint:nilerr // It is the row's fault, and reading goes on.
		}
		if cells != nil {
			t.out.Reset()
			writeObject(&t.out, t.header.columns, cells)
			record := Record{Line: number, Value: t.out.Buf}
			if t.keepLines {
				record.Text = bytes.Clone(trimLineEnd(t.row))
			}
			return record, nil
		}
	}
}

// parse returns no cells for a row that is empty or repeats the header.
func (t *table) parse() ([]string, error) {
	if t.tooWide() {
		return nil, fmt.Errorf("the row has more than %d values", maxColumns)
	}
	cells, err := t.parser.Read()
	switch {
	case errors.Is(err, csv.ErrBareQuote):
		return nil, errors.New(`a value holds a quote; put that value in quotes, and write its own quote as ""`)
	case err != nil:
		return nil, errors.New("a quoted value does not end in a quote before a separator or the line's end")
	}
	filled := len(cells)
	for filled > 0 && strings.TrimSpace(cells[filled-1]) == "" {
		filled--
	}
	names := t.header.names
	switch {
	case filled == 0 || slices.Equal(cells[:filled], names):
		return nil, nil
	case len(cells) < len(names) || filled > len(names):
		return nil, fmt.Errorf("the row has %d values, and the header on line %d has %d, separated by %q", len(cells), t.header.line, len(names), t.header.delimiter)
	case !utf8.Valid(t.row):
		return nil, errors.New("the row is not UTF-8; save the file as UTF-8")
	}
	return cells, nil
}

func writeObject(out *jx.Writer, columns []*column, cells []string) {
	out.ObjStart()
	first := true
	for _, c := range columns {
		if c.unnamed && cells[c.index] == "" {
			continue
		}
		if !first {
			out.Comma()
		}
		first = false
		out.FieldStart(c.name)
		if c.children != nil {
			writeObject(out, c.children, cells)
		} else {
			out.Str(cells[c.index])
		}
	}
	out.ObjEnd()
}
