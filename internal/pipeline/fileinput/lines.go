package fileinput

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
)

const (
	// excerptSize is how much of an over-long line its dead letter keeps.
	excerptSize = 1 << 10
	// maxOverrun is how far past the limit a line is followed, in search of its end.
	maxOverrun = 256 << 20
)

var errTooLong = errors.New("too long")

// lineReader yields lines of a bounded size, and can take some back.
type lineReader struct {
	from  *bufio.Reader
	limit int
	// number is that of the last line returned.
	number int64
	// returned is what remains to be read of takenBack.
	returned, takenBack []byte
	long                []byte
	// held is an error that the next read from the file must give again, with its excerpt.
	held        error
	heldExcerpt []byte
}

func newLineReader(from io.Reader, limit int) *lineReader {
	return &lineReader{from: bufio.NewReaderSize(from, 256<<10), limit: limit}
}

// next returns a line with its ending, valid until the next call. With errTooLong it returns the
// start of a line that it skipped.
func (l *lineReader) next() (line []byte, err error) {
	switch {
	case len(l.returned) > 0:
		end := bytes.IndexByte(l.returned, '\n') + 1
		if end == 0 {
			end = len(l.returned)
		}
		line, l.returned = l.returned[:end], l.returned[end:]
	case l.held != nil:
		line, err, l.held = l.heldExcerpt, l.held, nil
	default:
		line, err = l.read()
	}
	if err == nil || errors.Is(err, errTooLong) {
		l.number++
	}
	return line, err
}

// nextWhole is next, except that it leaves a faulty line for next to report.
func (l *lineReader) nextWhole() ([]byte, bool) {
	number := l.number
	line, err := l.next()
	if err != nil {
		l.number, l.held, l.heldExcerpt = number, err, line
		return nil, false
	}
	return line, true
}

// unread takes back the text of the last lines.
func (l *lineReader) unread(text []byte) {
	for range bytes.Lines(text) {
		l.number--
	}
	if len(l.returned) > 0 {
		// The text came from takenBack, and is still there.
		l.returned = l.takenBack[len(l.takenBack)-len(l.returned)-len(text):]
		return
	}
	l.takenBack = slices.Clone(text)
	l.returned = l.takenBack
}

func (l *lineReader) read() ([]byte, error) {
	line, err := l.from.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		line, err = l.readLong(line)
	}
	if err != nil && (len(line) == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	if l.number == 0 {
		if err := checkText(line); err != nil {
			return nil, err
		}
	}
	if text := trimLineEnd(line); len(text) > l.limit {
		return bytes.Clone(text[:min(l.limit, excerptSize)]), errTooLong
	}
	return line, nil
}

// readLong finishes a line that overflows the buffer, and keeps little more of it than the limit.
func (l *lineReader) readLong(part []byte) ([]byte, error) {
	l.long = append(l.long[:0], part...)
	for size, err := len(part), bufio.ErrBufferFull; ; size += len(part) {
		if !errors.Is(err, bufio.ErrBufferFull) {
			return l.long, err
		}
		if size-maxOverrun > l.limit {
			return nil, fmt.Errorf("the line has not ended after %s; semel reads one record a line", humanize.IBytes(uint64(size)))
		}
		if part, err = l.from.ReadSlice('\n'); len(l.long) <= l.limit+len("\r\n") {
			l.long = append(l.long, part...)
		}
	}
}

func (l *lineReader) tooLong(excerpt []byte) Record {
	detail := fmt.Sprintf("the line is longer than %s (source.max_record_size); it is truncated here", humanize.IBytes(uint64(l.limit)))
	return Record{Line: l.number, Value: excerpt, Reason: reasonTooLarge, Detail: detail}
}

// checkText refuses a file by its first line, when every record would be a puzzling dead letter.
func checkText(line []byte) error {
	switch {
	case bytes.IndexByte(line, 0) >= 0:
		return errors.New("this is not UTF-8 text; save it as UTF-8, or end its name in .gz if it is gzipped")
	case bytes.IndexByte(bytes.TrimSpace(line), '\r') >= 0:
		return errors.New("its lines end in a bare carriage return; save it with LF or CRLF line endings")
	}
	return nil
}

func trimLineEnd(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
}
