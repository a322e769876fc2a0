// Package statekey builds and parses state keys, and holds the rules that a running pipeline and
// the tools that read its state must share. All times are Unix milliseconds.
//
// A record's key is its parts, each escaped and preceded by Separator: "|u1|click". A state key is
// a step's name, the shortened record key, and further parts that depend on the step.
package statekey

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/semel/semel/state"
)

const (
	// Separator precedes each part of a key.
	Separator = '|'
	// MaxParts bounds a record's key, so that every state key fits state.MaxKeySize.
	MaxParts = 32

	maxPartSize = 256
	keptOfLong  = 64
	// hashMark cannot come from escaping, so a shortened part equals no other.
	hashMark = "%~"
)

// AppendPart adds one part to a key.
func AppendPart[Text string | []byte](key []byte, text Text) []byte {
	from := len(key) + 1
	return Escape(append(append(key, Separator), text...), from)
}

// AppendNumber adds a part that is a number.
func AppendNumber(key []byte, n int64) []byte {
	if 0 <= n && n <= 9 {
		return append(key, Separator, '0'+byte(n))
	}
	return strconv.AppendInt(append(key, Separator), n, 10)
}

// Escape turns key[from:] from text into a part. The separator, the percent sign, control
// characters and bytes that are not UTF-8 become %XX.
func Escape(key []byte, from int) []byte {
	from += plainPrefix(key[from:])
	if from == len(key) {
		return key
	}
	const digits = "0123456789ABCDEF"
	end := len(key)
	for rest := key[from:end]; len(rest) > 0; {
		key = append(key, '%', digits[rest[0]>>4], digits[rest[0]&15])
		plain := 1 + plainPrefix(rest[1:])
		key, rest = append(key, rest[1:plain]...), rest[plain:]
	}
	return append(key[:from], key[end:]...)
}

var plainASCII = func() (plain [256]bool) {
	for c := ' '; c <= '~'; c++ {
		plain[c] = c != Separator && c != '%'
	}
	return plain
}()

func plainPrefix(text []byte) int {
	for i := 0; i < len(text); {
		if plainASCII[text[i]] {
			i++
			continue
		}
		_, size := utf8.DecodeRune(text[i:])
		if size == 1 {
			return i
		}
		i += size
	}
	return len(text)
}

// Normalize trims and lowers key[from:], which is text that is not yet escaped.
func Normalize(key []byte, from int, trim, lower bool) []byte {
	if trim {
		key = append(key[:from], bytes.TrimSpace(key[from:])...)
	}
	if !lower {
		return key
	}
	for i := from; i < len(key); i++ {
		switch c := key[i]; {
		case c >= utf8.RuneSelf && utf8.Valid(key[i:]):
			return append(key[:i], bytes.ToLower(key[i:])...)
		case 'A' <= c && c <= 'Z':
			key[i] += 'a' - 'A'
		}
	}
	return key
}

// MayShorten reports whether AppendShortened could change the key.
func MayShorten(key []byte) bool { return len(key) > maxPartSize+1 }

// AppendShortened adds a key to dst, with each long part replaced by its start and its SHA-256.
func AppendShortened(dst, key []byte) []byte {
	if !MayShorten(key) {
		return append(dst, key...)
	}
	for part := range bytes.SplitSeq(key[1:], []byte{Separator}) {
		dst = append(dst, Separator)
		if len(part) <= maxPartSize {
			dst = append(dst, part...)
			continue
		}
		kept := keptOfLong
		for !utf8.RuneStart(part[kept]) || part[kept-1] == '%' || part[kept-2] == '%' {
			kept--
		}
		sum := sha256.Sum256(part)
		dst = hex.AppendEncode(append(append(dst, part[:kept]...), hashMark...), sum[:])
	}
	return dst
}

// Join builds a record's key from its parts.
func Join(parts ...string) []byte {
	var key []byte
	for _, part := range parts {
		key = AppendPart(key, part)
	}
	return key
}

// Split returns the parts of a record's key as text. A shortened part is returned as it is stored.
func Split(key []byte) []string {
	if len(key) == 0 {
		return []string{}
	}
	parts := strings.Split(string(key[1:]), string(Separator))
	for i, part := range parts {
		parts[i] = Unescape(part)
	}
	return parts
}

// Part is one of Split's parts. It may point into the key.
func Part(key []byte, index int) (part []byte) {
	for rest := key[1:]; index >= 0; index-- {
		part, rest, _ = bytes.Cut(rest, []byte{Separator})
	}
	if bytes.IndexByte(part, '%') >= 0 {
		return []byte(Unescape(string(part)))
	}
	return part
}

// Unescape returns the text of one part, which lacks its separator.
func Unescape(part string) string {
	if strings.IndexByte(part, '%') >= 0 {
		if text, err := url.PathUnescape(part); err == nil {
			return text
		}
	}
	return part
}

// AppendName adds to dst the start of every state key that a step keeps for a record's key.
func AppendName(dst []byte, step string, key []byte) []byte {
	return AppendShortened(append(dst, step...), key)
}

// AppendRow adds to dst the state key of a table's row. Those of one step start with AppendRow(nil, step, nil)
// and a Separator. What else the step keeps for good has a name that no step can have.
func AppendRow(dst []byte, step string, key []byte) []byte {
	return AppendName(append(dst, state.TablePrefix), step, key)
}

// Owner returns the step that any entry belongs to, and the rest of its key from the first part of the record's key on.
func Owner(entryKey []byte) (step, rest []byte) {
	const timeDigits = 16
	cut := func(key []byte) (part, rest []byte) {
		part, rest, _ = bytes.Cut(key, []byte{Separator})
		return part, rest
	}
	switch entryKey[0] {
	case state.HistoryPrefix:
		_, rest = cut(entryKey)
		return cut(rest)
	case state.TimerPrefix:
		step, rest = cut(entryKey[1:])
		return step, rest[min(len("e|")+timeDigits+1, len(rest)):]
	case state.TablePrefix:
		step, rest = cut(entryKey[1:])
		step, _, _ = bytes.Cut(step, []byte(":"))
		return step, rest
	}
	return cut(entryKey)
}

// Sampled reports whether a record's key is among the given share of all keys. A key in a smaller
// share is in every larger one.
func Sampled(key []byte, share float64) bool {
	return float64(xxhash.Sum64(key)>>11) < share*(1<<53)
}
