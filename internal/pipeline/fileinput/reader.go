// Package fileinput reads a JSON Lines or CSV file as a stream of JSON records, in flat memory.
package fileinput

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/semel/semel/internal/engine"
)

const (
	defaultMaxRecordSize = 16 << 20

	// Past inflationFloor bytes, a gzip file may not expand more than maxInflation times. One line
	// repeated for ever reaches about 400, and a run of one byte about 1,000.
	maxInflation   = 500
	inflationFloor = 64 << 20

	reasonMalformed = "malformed"
	reasonTooLarge  = "too_large"
)

// Options tune a Reader. The zero value works.
type Options struct {
	// MaxRecordSize is in bytes. The default is 16 MiB.
	MaxRecordSize int
	// Fields are the dotted paths that every record needs. A CSV file's header is the first row
	// that has them all.
	Fields []string
	// Mentioned are fields that records may lack. A header that has one in another case is refused.
	Mentioned []string
	// KeepLines sets Record.Text.
	KeepLines bool
	// Stdin is read for the path "-". The default is os.Stdin.
	Stdin io.Reader
}

// Record is a line of JSON, which is not validated, or a CSV row as a JSON object of strings.
type Record struct {
	// Line is where the record starts, from 1. It rises with each record and is the same on each
	// reading, so it serves as a position to resume from.
	Line int64
	// Value is valid until the next call to Next.
	Value []byte
	// Reason is set for a dead letter, whose Value is the text of the file.
	Reason, Detail string
	// Text is a CSV row as the file has it, if Options.KeepLines is set.
	Text []byte
}

// LineHeader carries Record.Text through the engine. No expression is likely to name it.
const LineHeader = "\x00line"

// Headers returns those that stand in for the record's own, which a file has none of.
func (r *Record) Headers() []engine.Header {
	if r.Text == nil {
		return nil
	}
	return []engine.Header{{Key: LineHeader, Value: r.Text}}
}

// Reader reads one file.
type Reader struct {
	name  string
	file  *os.File
	size  int64
	raw   *countingReader
	lines *lineReader
	table *table
	// begun says that a line of JSON has been read.
	begun bool
}

// Open starts to read path, whose extension gives the format: .csv or .tsv, else JSON Lines, and
// either with .gz after it. The path "-" is JSON Lines on standard input.
func Open(path string, opts Options) (*Reader, error) {
	r := &Reader{name: "standard input", raw: &countingReader{from: cmp.Or(opts.Stdin, io.Reader(os.Stdin))}}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		r.name, r.file, r.raw.from = path, file, file
	}
	if err := r.start(strings.ToLower(path), opts); err != nil {
		r.Close()
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	return r, nil
}

func (r *Reader) start(path string, opts Options) error {
	if r.file != nil {
		info, err := r.file.Stat()
		if err != nil {
			return err
		}
		r.size = info.Size()
	}
	var source io.Reader = r.raw
	path, zipped := strings.CutSuffix(path, ".gz")
	if zipped {
		inflated, err := gzip.NewReader(bufio.NewReaderSize(source, 64<<10))
		if err != nil {
			return fmt.Errorf("its name ends in .gz, but it is not a gzip file (%w)", err)
		}
		source = &inflater{from: inflated, raw: r.raw}
	}
	text := transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	r.lines = newLineReader(text, cmp.Or(opts.MaxRecordSize, defaultMaxRecordSize))

	var err error
	switch extension := filepath.Ext(path); extension {
	case ".csv", ".tsv":
		r.table, err = openTable(r.lines, opts)
	case ".xlsx", ".xls", ".ods", ".parquet", ".avro", ".zip", ".bz2", ".xz", ".zst":
		err = fmt.Errorf("semel does not read %s files; save it as CSV or JSON Lines, plain or gzipped", extension)
	}
	return err
}

// Next returns the next record, or io.EOF. Any other error ends the reading.
func (r *Reader) Next() (record Record, err error) {
	if r.table != nil {
		record, err = r.table.next()
	} else {
		record, err = r.nextJSON()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s, line %d: %w", r.name, r.lines.number+1, err)
	}
	return record, err
}

var arrayStart = regexp.MustCompile(`^\s*\[\s*(\{|$)`)

func (r *Reader) nextJSON() (Record, error) {
	for {
		line, err := r.lines.next()
		if !r.begun && arrayStart.Match(line) && (err != nil || !json.Valid(line)) {
			r.lines.number--
			return Record{}, errors.New("this is one JSON array, and semel reads one object a line; convert it with jq -c '.[]'")
		}
		if r.begun = r.begun || len(bytes.TrimSpace(line)) > 0; errors.Is(err, errTooLong) {
			return r.lines.tooLong(line), nil
		}
		if err != nil {
			return Record{}, err
		}
		if line = trimLineEnd(line); len(bytes.TrimSpace(line)) > 0 {
			return Record{Line: r.lines.number, Value: line}, nil
		}
	}
}

// Buffered reports whether input is at hand, so that Next is unlikely to wait for a pipe.
func (r *Reader) Buffered() bool { return len(r.lines.returned) > 0 || r.lines.from.Buffered() > 0 }

// Progress returns how many of the file's bytes have been read, and its size, or 0 if unknown.
func (r *Reader) Progress() (read, size int64) { return r.raw.count, r.size }

// Close closes the file. It leaves standard input open.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

type countingReader struct {
	from  io.Reader
	count int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.count += int64(n)
	return n, err
}

// inflater guards a gzip stream against bombs.
type inflater struct {
	from  io.Reader
	raw   *countingReader
	count int64
}

func (f *inflater) Read(p []byte) (int, error) {
	if f.count > inflationFloor && f.count > maxInflation*f.raw.count {
		return 0, fmt.Errorf("it expands more than %d times, like a gzip bomb; if you trust it, unpack it first", maxInflation)
	}
	n, err := f.from.Read(p)
	f.count += int64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, fmt.Errorf("the gzip data is damaged or cut short: %w", err)
	}
	return n, err
}
