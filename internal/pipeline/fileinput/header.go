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
)

const (
	// The header is sought this far into the file.
	headLines = 100
	headSize  = 1 << 20

	maxNameParts = 32
	delimiters   = ",;\t|"
)

// header is a row that may name the columns.
type header struct {
	line      int64
	delimiter byte
	// spaced says that a space follows each delimiter, as when people type a file.
	spaced bool
	// names leaves out empty ones at the end.
	names []string
	named int
	// end is the offset of the next row.
	end     int
	columns []*column
}

// column is a cell's place in the object, or with children, the object that dotted names share.
type column struct {
	name     string
	index    int
	unnamed  bool
	children []*column
}

func (h *header) parser(from io.Reader) *csv.Reader {
	parser := csv.NewReader(from)
	parser.Comma, parser.TrimLeadingSpace, parser.FieldsPerRecord = rune(h.delimiter), h.spaced, -1
	return parser
}

// findHeader reads up to the end of the header, past any title.
func findHeader(lines *lineReader, fields []string) (*header, error) {
	var head []byte
	var starts []int
	for len(starts) < headLines && len(head) < headSize {
		line, ok := lines.nextWhole()
		if !ok {
			break
		}
		starts, head = append(starts, len(head)), append(head, line...)
	}
	var rows []*header
	for i, start := range starts {
		if row := splitRow(head[start:min(len(head), start+headSize)]); row != nil {
			row.line, row.end = int64(i+1), start+row.end
			rows = append(rows, row)
		}
	}
	if len(rows) == 0 {
		if lines.held != nil && !errors.Is(lines.held, io.EOF) {
			return nil, fmt.Errorf("line %d: %w", lines.number+1, lines.held)
		}
		return nil, errors.New("it has no header row; a CSV file starts with the names of its columns")
	}
	found, err := chooseHeader(rows, fields)
	if err != nil {
		return nil, err
	}
	lines.unread(head[found.end:])
	if err := found.arrange(fields); err != nil {
		return nil, fmt.Errorf("the header on line %d: %w", found.line, err)
	}
	return found, nil
}

// splitRow parses the row at the start of text with the delimiter that gives the most names.
func splitRow(text []byte) *header {
	firstLine, _, _ := bytes.Cut(text, []byte("\n"))
	if len(bytes.TrimSpace(firstLine)) == 0 {
		return nil
	}
	var best *header
	for _, delimiter := range []byte(delimiters) {
		count := bytes.Count(firstLine, []byte{delimiter})
		row := &header{delimiter: delimiter}
		row.spaced = delimiter != '\t' && count > 0 && count == bytes.Count(firstLine, []byte{delimiter, ' '})
		parser := row.parser(bytes.NewReader(text))
		cells, err := parser.Read()
		if err != nil || len(cells) > maxColumns {
			continue
		}
		for i := range cells {
			if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
				row.names = cells[:i+1]
				row.named++
			}
		}
		if row.named == 0 {
			return nil
		}
		if row.end = int(parser.InputOffset()); best == nil || row.named >= best.named && count > 0 {
			best = row
		}
	}
	return best
}

// chooseHeader takes the first row that has all the fields or, with none to go by, the first that
// is as wide as most rows.
func chooseHeader(rows []*header, fields []string) (*header, error) {
	widths := make([]int, len(rows))
	for i, row := range rows {
		widths[i] = row.named
	}
	slices.Sort(widths)
	likely := rows[slices.IndexFunc(rows, func(row *header) bool { return row.named >= widths[len(widths)/2] })]
	if len(fields) == 0 {
		return likely, nil
	}
	missing := likely.lacks(fields)
	for _, row := range rows {
		if lacks := row.lacks(fields); len(lacks) == 0 {
			return row, nil
		} else if len(lacks) < len(missing) {
			likely, missing = row, lacks
		}
	}
	return nil, fmt.Errorf("no header row names the columns %q, which the pipeline needs; line %d has %.40q. Names must match exactly, and be separated by a comma, semicolon, tab or bar",
		missing, likely.line, likely.names[:min(len(likely.names), 30)])
}

func (h *header) lacks(fields []string) []string {
	return slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return slices.Contains(h.names, field) })
}

// arrange nests the dotted names, so that the column "a.b" is the field a.b.
func (h *header) arrange(fields []string) error {
	taken := make(map[string]bool, len(h.names))
	for _, name := range h.names {
		if !utf8.ValidString(name) {
			return errors.New("it is not UTF-8; save the file as UTF-8")
		}
		if taken[name] {
			return fmt.Errorf("two columns are named %q; rename one", name)
		}
		taken[name] = name != ""
	}
	root := &column{}
	objects := map[string]*column{}
	for index, name := range h.names {
		leaf, parent := &column{name: name, index: index}, root
		if name == "" {
			for leaf.unnamed, leaf.name = true, fmt.Sprintf("column_%d", index+1); taken[leaf.name]; {
				leaf.name += "_"
			}
		}
		paths := parentPaths(name)
		if clash := slices.IndexFunc(paths, func(path string) bool { return taken[path] }); clash >= 0 {
			if slices.Contains(fields, name) {
				return fmt.Errorf("the column %q hides the field %q; rename one", paths[clash], name)
			}
			paths = nil
		}
		for _, path := range paths {
			if objects[path] == nil {
				objects[path] = &column{name: path[strings.LastIndexByte(path, '.')+1:]}
				parent.children = append(parent.children, objects[path])
			}
			parent, leaf.name = objects[path], name[len(path)+1:]
		}
		parent.children = append(parent.children, leaf)
	}
	h.columns = root.children
	return nil
}

// parentPaths gives "a" and "a.b" for "a.b.c", and nothing for a name that is no path, like "No.".
func parentPaths(name string) []string {
	parts := strings.SplitN(name, ".", maxNameParts+1)
	if len(parts) > maxNameParts || slices.Contains(parts, "") {
		return nil
	}
	var paths []string
	for i := 1; i < len(parts); i++ {
		paths = append(paths, strings.Join(parts[:i], "."))
	}
	return paths
}
