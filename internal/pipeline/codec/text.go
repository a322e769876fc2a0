package codec

import (
	"bytes"
	"strings"

	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/engine/flow"
)

// AppendText adds a field to dst as a key: a string decoded, and a number or boolean as it is written.
func (r *Record) AppendText(dst []byte, f Field) ([]byte, error) {
	raw := r.Raw(f)
	if flaw := notScalar(raw); flaw != "" {
		return dst, flow.Refusef(flow.MissingKey, "%s is %s", f, flaw)
	}
	return appendUnquoted(dst, raw), nil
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

// unquote returns the text of a valid scalar, which is part of it unless it has escapes.
func unquote(raw []byte) []byte {
	switch {
	case raw[0] != '"':
		return raw
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	}
	return appendUnquoted(nil, raw)
}

func appendUnquoted(dst, raw []byte) []byte {
	switch {
	case raw[0] != '"':
		return append(dst, raw...)
	case bytes.IndexByte(raw, '\\') < 0:
		return append(dst, raw[1:len(raw)-1]...)
	}
	var d jx.Decoder
	d.ResetBytes(raw)
	dst, _ = d.StrAppend(dst) // Scan has validated the string.
	return dst
}

// AppendString adds text to dst as a JSON string.
func AppendString(dst, text []byte) []byte {
	w := jx.GetWriter()
	defer jx.PutWriter(w)
	w.ByteStr(text)
	return append(dst, w.Buf...)
}

// excerpt shortens users' text for a message.
func excerpt(text []byte, limit int) string {
	if len(text) <= limit {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:limit]), "") + "..."
}
