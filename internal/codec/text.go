package codec

import (
	"bytes"
	"unicode"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// Normalize says which differences between keys do not count.
type Normalize struct {
	Trim, Lower bool
}

// Apply returns text normalized. The result is part of text, or else appended to scratch.
func (n Normalize) Apply(scratch, text []byte) []byte {
	if n.Trim {
		text = bytes.TrimSpace(text)
	}
	if !n.Lower {
		return text
	}
	for len(text) > 0 {
		char, size := utf8.DecodeRune(text)
		scratch, text = utf8.AppendRune(scratch, unicode.ToLower(char)), text[size:]
	}
	return scratch
}

// Text returns a field as a key: a string decoded, and a number or boolean as it is written. The
// result is part of the record, or else uses the room in scratch.
func (r *Record) Text(scratch []byte, f Field, n Normalize) ([]byte, error) {
	raw := r.Raw(f)
	if flaw := notScalar(raw); flaw != "" {
		return nil, refuse(MissingKey, "%s is %s", f, flaw)
	}
	text, scratch := unquote(scratch[:0], raw)
	if text = n.Apply(scratch, text); len(text) == 0 {
		return nil, refuse(MissingKey, "%s is empty", f)
	}
	return text, nil
}

// CheckKey refuses a record whose Kafka key is not the text of the keyed_by field.
func (r *Record) CheckKey(key []byte, f Field) error {
	var scratch [64]byte
	text, err := r.Text(scratch[:], f, Normalize{})
	switch {
	case err != nil || bytes.Equal(text, key):
		return err
	case key == nil:
		return refuse(KeyMismatch, "the record has no Kafka key, and %s is %q", f, excerpt(text, 80))
	}
	return refuse(KeyMismatch, "the Kafka key is %q, and %s is %q", excerpt(key, 80), f, excerpt(text, 80))
}

// notScalar says why a value is not a string, number or boolean. It returns "" if it is one.
func notScalar(raw []byte) string {
	if len(raw) == 0 {
		return "missing"
	}
	switch raw[0] {
	case 'n':
		return "null"
	case '{':
		return "an object"
	case '[':
		return "an array"
	}
	return ""
}

// unquote returns the text of a valid scalar, and the room that is left in the empty scratch.
func unquote(scratch, raw []byte) (text, rest []byte) {
	if raw[0] != '"' {
		return raw, scratch
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], scratch
	}
	var d jx.Decoder
	d.ResetBytes(raw)
	text, _ = d.StrAppend(scratch) // Scan has validated the string.
	return text, text[len(text):]
}

// AppendString adds text to dst as a JSON string.
func AppendString(dst, text []byte) []byte {
	w := jx.GetWriter()
	defer jx.PutWriter(w)
	w.ByteStr(text)
	return append(dst, w.Buf...)
}
