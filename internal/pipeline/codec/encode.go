package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/semel/semel/internal/base/decimal"
)

var errNotUTF8 = errors.New("it holds bytes that are not UTF-8; wrap them in toBase64() or sha256(), or set the key's format")

// appendValue adds an expression's value to dst, as JSON.
func appendValue(dst []byte, value any) ([]byte, error) {
	switch v := value.(type) {
	case int:
		return strconv.AppendInt(dst, int64(v), 10), nil
	case decimal.Number:
		return v.Append(dst), nil
	}
	if !isUTF8(value) {
		return dst, errNotUTF8
	}
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		return dst, err
	}
	return out.Bytes()[:out.Len()-1], nil
}

// isUTF8 finds the bytes that the encoder would replace in silence, which makes different ids one.
func isUTF8(value any) bool {
	switch v := value.(type) {
	case string:
		return utf8.ValidString(v)
	case map[string]any:
		for name, member := range v {
			if !utf8.ValidString(name) || !isUTF8(member) {
				return false
			}
		}
	case []any, []string:
		items, _ := itemsOf(v)
		return !slices.ContainsFunc(items, func(item any) bool { return !isUTF8(item) })
	}
	return true
}

// appendValueText adds text as it is, and any other value as its JSON without quotes.
func appendValueText(dst []byte, value any) ([]byte, error) {
	if text, ok := value.(string); ok {
		return append(dst, text...), nil
	}
	out, err := appendValue(dst, value)
	if err != nil {
		return dst, err
	}
	return append(out[:len(dst)], unquote(out[len(dst):])...), nil
}
