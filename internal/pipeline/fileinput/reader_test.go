package fileinput

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func save(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func readAll(path string, opts Options) ([]Record, error) {
	r, err := Open(path, opts)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var records []Record
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return records, err
		}
		record.Value = bytes.Clone(record.Value)
		records = append(records, record)
	}
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func TestSavedFormsGiveTheCleanResult(t *testing.T) {
	const (
		table = "id,city\n1,京\n2,Oslo\n"
		lines = `{"id":"1","city":"京"}` + "\n" + `{"id":"2","city":"Oslo"}` + "\n"
	)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(table, ",", "\t"))
	for name, content := range map[string]string{
		"clean.csv":         table,
		"upper.CSV.GZ":      zipped(table),
		"bom.csv":           "\ufeff" + table,
		"utf16.tsv":         utf16,
		"crlf.csv":          strings.ReplaceAll(table, "\n", "\r\n"),
		"semicolons.csv":    "sep=;\n" + strings.ReplaceAll(table, ",", ";"),
		"bars.csv":          strings.ReplaceAll(table, ",", "|"),
		"typed.csv":         strings.ReplaceAll(table, ",", ", "),
		"title.csv":         "Cities of January,\n\n,\n" + table,
		"empty-rows.csv":    "id,city\n\n1,京\n,\n  \n2,Oslo\n,\n\n",
		"empty-columns.csv": ",id,city,,\n,1,京,,\n,2,Oslo\n",
		"quoted.csv":        "\"id\",\"city\"\n\"1\",\"京\"\n\"2\",\"Oslo\"",
		"joined.csv":        "id,city\n1,京\nid,city\n2,Oslo\n",
		"clean.jsonl":       lines,
		"windows.jsonl.gz":  zipped("\ufeff" + strings.ReplaceAll(lines, "\n", "\r\n \r\n")),
	} {
		for _, fields := range [][]string{nil, {"id"}} {
			records, err := readAll(save(t, name, content), Options{Fields: fields})
			got := ""
			for _, record := range records {
				got += record.Reason + string(record.Value) + "\n"
			}
			if err != nil || got != lines {
				t.Errorf("%s with fields %q: got %s, %v", name, fields, got, err)
			}
		}
	}
}

func TestRows(t *testing.T) {
	for _, c := range []struct {
		name, content string
		want          []string
	}{
		{"dotted.csv", "u.id,n,u.geo.city,No.,n.1\n007,1.50,a,b,c\n",
			[]string{`2 {"u":{"id":"007","geo":{"city":"a"}},"n":"1.50","No.":"b","n.1":"c"}`}},
		{"breaks.csv", "a,b\n\"x\r\n\r\ny\",\"\"\"\"\n1,2\n", []string{`2 {"a":"x\n\ny","b":"\""}`, `5 {"a":"1","b":"2"}`}},
		{"stray-quote.csv", "a,b\n1,\"x\n2,y\n3,z", []string{`2 malformed1,"x`, `3 {"a":"2","b":"y"}`, `4 {"a":"3","b":"z"}`}},
		{"widths.csv", "a,b\n1\n1,2,3\n\xe9,2\n4,5\n", []string{"2 malformed1", "3 malformed1,2,3", "4 malformed\xe9,2", `5 {"a":"4","b":"5"}`}},
		{"long.csv", "a,b\n1,\"x\n" + strings.Repeat("y", 41) + "\n2,3\n",
			[]string{`2 malformed1,"x`, "3 too_large" + strings.Repeat("y", 40), `4 {"a":"2","b":"3"}`}},
		{"long.jsonl", strings.Repeat("y", 1<<20) + "\n\n{}", []string{"1 too_large" + strings.Repeat("y", 40), "3 {}"}},
		{"header-only.csv", "a,b", nil},
	} {
		records, err := readAll(save(t, c.name, c.content), Options{MaxRecordSize: 40})
		var got []string
		for _, record := range records {
			got = append(got, fmt.Sprintf("%d %s%s", record.Line, record.Reason, record.Value))
		}
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	whole := zipped(strings.Repeat("{}\n", 1000))
	for _, c := range []struct{ name, content, want string }{
		{"a.csv", "", "no header row"},
		{"a.csv", "User.ID,b\n1,2\n", `["user.id"], which the pipeline needs; line 1 has ["User.ID" "b"]`},
		{"a.csv", "user.id,b,b\n", `two columns are named "b"`},
		{"a.csv", "user,user.id\n", `"user" hides the field "user.id"`},
		{"a.csv", "user.id,b\r1,2\r", "carriage return"},
		{"a.jsonl", whole, ".gz if it is gzipped"},
		{"a.jsonl.gz", "{}", "not a gzip file"},
		{"a.jsonl.gz", whole[:len(whole)-9], "cut short"},
		{"a.xlsx", "PK", "save it as CSV"},
	} {
		_, err := readAll(save(t, c.name, c.content), Options{Fields: []string{"user.id"}})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.20q: got %v, want %q", c.name, c.content, err, c.want)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestHugeInputIsRefusedInLittleMemory(t *testing.T) {
	// Gzip members may follow one another: this file holds 8 GiB.
	bomb := save(t, "bomb.jsonl.gz", strings.Repeat(zipped(strings.Repeat("a", 8<<20)), 1024))
	for path, want := range map[string]string{bomb: "gzip bomb", "-": "has not ended"} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readAll(path, Options{MaxRecordSize: 1 << 20, Stdin: endless('a')})
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
		if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20 {
			t.Errorf("%s: allocated %d bytes", path, used)
		}
	}
	records, err := readAll(save(t, "wide.csv", "a,b\n1,2\n1,2\n"+strings.Repeat(",", 2*maxColumns)+"\n"), Options{})
	if err != nil || len(records) != 3 || !strings.Contains(records[2].Detail, "more than 65536 values") {
		t.Errorf("a very wide row: got %d records, %v", len(records), err)
	}
}

func TestWrittenCellsAreReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "京", ",", ";", "\t", "\n", `"`, " ", `\`, "0"}
	for _, delimiter := range delimiters {
		rows := [][]string{{"a", "b"}}
		for range 500 {
			row := []string{"x", ""}
			for range random.IntN(8) {
				row[random.IntN(2)] += pieces[random.IntN(len(pieces))]
			}
			rows = append(rows, row)
		}
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma = delimiter
		if err := w.WriteAll(rows); err != nil {
			t.Fatal(err)
		}
		records, err := readAll(save(t, "a.csv", text.String()), Options{Fields: []string{"a"}})
		if err != nil || len(records) != 500 {
			t.Fatalf("%q: got %d records, %v", delimiter, len(records), err)
		}
		for i, record := range records {
			var got struct{ A, B string }
			if err := json.Unmarshal(record.Value, &got); err != nil || !slices.Equal([]string{got.A, got.B}, rows[i+1]) {
				t.Fatalf("got %s, want %q", record.Value, rows[i+1])
			}
		}
	}
}

func FuzzCSV(f *testing.F) {
	f.Add("title\na;b.c;b.d\n1;\"2\n\";3\n\"4;5\n6;7;8")
	f.Add("\xff\xfea\x00,\x00b\x00\n\x00")
	f.Fuzz(func(t *testing.T, content string) {
		r := &Reader{raw: &countingReader{from: strings.NewReader(content)}}
		if r.start("a.csv", Options{MaxRecordSize: 64}) != nil {
			return
		}
		for last := int64(0); ; {
			record, err := r.Next()
			if err != nil {
				return
			}
			if record.Line <= last || record.Reason == "" && !json.Valid(record.Value) {
				t.Fatalf("after line %d: %+v", last, record)
			}
			last = record.Line
		}
	})
}
