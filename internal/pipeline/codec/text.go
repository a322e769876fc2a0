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
		return dst, flow.Refusef(flow.MissingKey, "%s is %s%s", f, flaw, r.spellingHint(f))
	}
	return appendUnquoted(dst, raw), nil
}

// AppendPresent is AppendText for a field that may be left out, and that may be any JSON value.
func (r *Record) AppendPresent(dst []byte, f Field) []byte {
	if r.Lacks(f) {
		return dst
	}
	return AppendKey(dst, r.Raw(f))
}

// AppendKey adds a valid JSON value to dst as a key: a scalar's text, the canonical JSON of an object or
// an array, and nothing for null.
func AppendKey(dst, value []byte) []byte {
	switch value[0] {
	case 'n':
		return dst
	case '{', '[':
		return AppendCanonical(dst, value, nil)
	}
	return appendUnquoted(dst, value)
}

// Lacks reports whether a field is missing or null.
func (r *Record) Lacks(f Field) bool {
	raw := r.Raw(f)
	return len(raw) == 0 || raw[0] == 'n'
}

// spellingHint tells a user who wrote a.b that the record has one field of that name.
func (r *Record) spellingHint(f Field) string {
	path, _ := ParsePath(f.name) // It was made from a path.
	if len(path) < 2 || len(r.Raw(f)) > 0 {
		return ""
	}
	if found := path.foundIn(r.JSON); found != nil {
		return ", but a name in the record has a dot in it; write " + found.String()
	}
	return ""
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
