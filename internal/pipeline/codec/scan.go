package codec

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"regexp"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/wire"
)

// MaxDepth is how many objects and arrays may lie inside each other, the record included.
const MaxDepth = 1000

// notFinite matches from where the scanner stops, which for "nan" is past the n of a null.
var notFinite = regexp.MustCompile(`^(NaN|an\b|[Ii]nf)`)

// Scan checks that value is one whole object, and points the record at it. Of two fields with one
// name, the last counts.
func (l *Layout) Scan(r *Record, value []byte) error {
	r.JSON, r.near = value, [len(r.near)]span{}
	if extra := l.slots - len(r.near); extra > 0 {
		r.far = append(r.far[:0], make([]span, extra)...)
	}
	start := skipSpace(value, 0)
	if byteAt(value, start) != '{' {
		return notAnObject(value)
	}
	s := scanner{record: r}
	switch end := s.object(value, start, &l.root, 1); {
	case s.tooDeep:
		return flow.Refusef(flow.TooLarge, "the record is nested more than %d levels deep", MaxDepth)
	case end < 0 && ^end >= len(value):
		return flow.Refusef(flow.Malformed, "invalid JSON: unexpected EOF")
	case end < 0 && notFinite.Match(value[^end:min(len(value), ^end+len("Infinity"))]):
		return flow.Refusef(flow.Malformed, "invalid JSON: NaN or Infinity at byte %d, which JSON has no number for; have the producer write null", ^end)
	case end < 0:
		return flow.Refusef(flow.Malformed, "invalid JSON: unexpected byte %d %q at %d", value[^end], value[^end], ^end)
	case skipSpace(value, end) < len(value):
		return flow.Refusef(flow.Malformed, "more follows the JSON object")
	case s.notUTF8:
		return flow.Refusef(flow.Malformed, "the record is not valid UTF-8")
	}
	return nil
}

// ScanSource is Scan for a source's value, which may have a byte-order mark or a registry's header first.
func (l *Layout) ScanSource(r *Record, value []byte) error {
	if byteAt(value, 0) != '{' {
		if body := wire.JSONBody(value); len(body) > 0 && (value[0] != 0 || byteAt(body, skipSpace(body, 0)) == '{') {
			value = body
		}
	}
	return l.Scan(r, value)
}

func notAnObject(value []byte) error {
	switch {
	case value == nil:
		return flow.Refusef(flow.Malformed, "the value is null")
	case len(bytes.TrimSpace(value)) == 0:
		return flow.Refusef(flow.Malformed, "the value is empty")
	case value[0] == 0:
		return flow.Refusef(flow.Malformed, "the value is not JSON; its first byte suggests Avro or Protobuf, so check source.format")
	case !jx.Valid(value):
		return flow.Refusef(flow.Malformed, "the value is not JSON: it starts with %q", excerpt(value, 16))
	}
	return flow.Refusef(flow.Malformed, "the value is a JSON %s, not an object", jx.DecodeBytes(value).Next())
}

// scanner validates a record and notes its wanted fields, faster than a general decoder. Each step
// starts at data[i], and returns the position after what it has read, or the complement of the
// position of the fault.
type scanner struct {
	record *Record
	// escaped says that the last string had an escape.
	escaped          bool
	tooDeep, notUTF8 bool
}

// byteAt gives zero past the end, which is valid nowhere in JSON.
func byteAt(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && data[i] <= ' ' && (data[i] == ' ' || data[i] == '\n' || data[i] == '\t' || data[i] == '\r') {
		i++
	}
	return i
}

// object notes the fields below parent, which is nil if none is wanted.
func (s *scanner) object(data []byte, i int, parent *branch, depth int) int {
	if i = skipSpace(data, i+1); byteAt(data, i) == '}' {
		return i + 1
	}
	for byteAt(data, i) == '"' {
		// Most names are short and plain, and are found without a call.
		nameEnd := i + 1
		if nameEnd+8 <= len(data) {
			word := binary.LittleEndian.Uint64(data[nameEnd:])
			nameEnd += bits.TrailingZeros64(specialBytes(word)|word&highBits) / 8
		}
		if byteAt(data, nameEnd) == '"' {
			s.escaped, nameEnd = false, nameEnd+1
		} else if nameEnd = s.text(data, i); nameEnd < 0 {
			return nameEnd
		}
		var field *branch
		if name := data[i+1 : nameEnd-1]; parent != nil {
			if s.escaped {
				name = unquote(data[i:nameEnd])
			}
			if field = parent.child(name); field != nil && len(field.children) > 0 {
				s.record.forget(field.children)
			}
		}
		if i = skipSpace(data, nameEnd); byteAt(data, i) != ':' {
			break
		}
		start := skipSpace(data, i+1)
		if byteAt(data, start) == '"' {
			i = s.text(data, start)
		} else {
			i = s.value(data, start, field, depth)
		}
		if i < 0 {
			return i
		}
		if field != nil && field.wanted {
			*s.record.span(field.slot) = span{uint32(start), uint32(i)}
		}
		if i = skipSpace(data, i); byteAt(data, i) == '}' {
			return i + 1
		} else if byteAt(data, i) != ',' {
			break
		}
		i = skipSpace(data, i+1)
	}
	return ^i
}

func (s *scanner) array(data []byte, i int, parent *branch, depth int) int {
	if i = skipSpace(data, i+1); byteAt(data, i) == ']' {
		return i + 1
	}
	for index := 0; ; index++ {
		start, field := i, parent.element(index)
		if i = s.value(data, i, field, depth); i < 0 {
			return i
		}
		if field != nil && field.wanted {
			*s.record.span(field.slot) = span{uint32(start), uint32(i)}
		}
		if i = skipSpace(data, i); byteAt(data, i) == ']' {
			return i + 1
		} else if byteAt(data, i) != ',' {
			return ^i
		}
		i = skipSpace(data, i+1)
	}
}

func (s *scanner) value(data []byte, i int, field *branch, depth int) int {
	switch c := byteAt(data, i); c {
	case '"':
		return s.text(data, i)
	case '{', '[':
		if s.tooDeep = depth == MaxDepth; s.tooDeep {
			return ^i
		}
		if c == '[' {
			return s.array(data, i, field, depth+1)
		}
		return s.object(data, i, field, depth+1)
	case 't':
		return skipWord(data, i, "true")
	case 'f':
		return skipWord(data, i, "false")
	case 'n':
		return skipWord(data, i, "null")
	}
	return skipNumber(data, i)
}

const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

// specialBytes sets the high bit of each quote, backslash and control character in a word. Only such a
// byte borrows in the subtractions, so the lowest flag is exact.
func specialBytes(word uint64) uint64 {
	return (((word ^ '"'*lowBits) - lowBits) | ((word ^ '\\'*lowBits) - lowBits) | (word - ' '*lowBits)) &^ word & highBits
}

// text reads a string, eight bytes at a time up to a quote, backslash or control character.
func (s *scanner) text(data []byte, i int) int {
	// seen has the bits of all bytes, which shows whether any is beyond ASCII.
	start, seen := i, uint64(0)
	s.escaped = false
	for i++; i >= 0; {
		if i+8 <= len(data) {
			word := binary.LittleEndian.Uint64(data[i:])
			special := specialBytes(word)
			if special == 0 {
				i, seen = i+8, seen|word
				continue
			}
			i, seen = i+bits.TrailingZeros64(special)/8, seen|word&(special-1)&^special
		}
		switch c := byteAt(data, i); {
		case c == '"':
			if seen&highBits != 0 && !utf8.Valid(data[start:i]) {
				s.notUTF8 = true
			}
			return i + 1
		case c == '\\':
			s.escaped, i = true, skipEscape(data, i+1)
		case c < ' ':
			return ^i
		default:
			seen |= uint64(c)
			i++
		}
	}
	return i
}

func skipEscape(data []byte, i int) int {
	switch byteAt(data, i) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		for digit := i + 1; digit <= i+4; digit++ {
			if c := byteAt(data, digit); c-'0' > 9 && (c|0x20)-'a' > 5 {
				return ^digit
			}
		}
		return i + 5
	}
	return ^i
}

func skipWord(data []byte, i int, word string) int {
	for n := range len(word) {
		if byteAt(data, i+n) != word[n] {
			return ^(i + n)
		}
	}
	return i + len(word)
}

func skipNumber(data []byte, i int) int {
	if byteAt(data, i) == '-' {
		i++
	}
	if byteAt(data, i) == '0' {
		i++
	} else {
		i = skipDigits(data, i)
	}
	if byteAt(data, i) == '.' {
		i = skipDigits(data, i+1)
	}
	if byteAt(data, i)|0x20 != 'e' {
		return i
	}
	if i++; byteAt(data, i) == '+' || byteAt(data, i) == '-' {
		i++
	}
	return skipDigits(data, i)
}

// skipDigits needs at least one.
func skipDigits(data []byte, i int) int {
	end := i
	for byteAt(data, end)-'0' <= 9 {
		end++
	}
	if end == i {
		return ^i
	}
	return end
}
