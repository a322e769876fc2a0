package schema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/semel/semel/internal/base/decimal"
	"github.com/semel/semel/internal/base/jsonvalue"
)

// The JSON forms that Avro and Protobuf values share, in both directions.

var errNotUTF8 = errors.New("the string is not UTF-8")

// jsonWriter writes one record, within a size.
type jsonWriter struct {
	jx.Writer
	end, limit int
	depth      int
}

func newJSONWriter(dst []byte, limit int) jsonWriter {
	return jsonWriter{Writer: jx.Writer{Buf: dst}, end: len(dst) + limit, limit: limit}
}

func (w *jsonWriter) checkSize() error {
	if len(w.Buf) > w.end {
		return tooLarge(w.limit)
	}
	return nil
}

func (w *jsonWriter) open(bracket byte) error {
	if w.depth++; w.depth > maxDepth {
		return errTooDeep
	}
	w.Buf = append(w.Buf, bracket)
	return w.checkSize()
}

// close replaces the comma that follows every member.
func (w *jsonWriter) close(bracket byte) error {
	if w.depth--; w.Buf[len(w.Buf)-1] == ',' {
		w.Buf = w.Buf[:len(w.Buf)-1]
	}
	w.Buf = append(w.Buf, bracket)
	return w.checkSize()
}

func (w *jsonWriter) text(text []byte) error {
	if !utf8.Valid(text) {
		return errNotUTF8
	}
	w.ByteStr(text)
	return nil
}

func (w *jsonWriter) binary(data []byte) {
	w.Buf = append(base64.StdEncoding.AppendEncode(append(w.Buf, '"'), data), '"')
}

func (w *jsonWriter) time(t time.Time, layout string) {
	w.Buf = append(t.UTC().AppendFormat(append(w.Buf, '"'), layout), '"')
}

func (w *jsonWriter) float(f float64, bits int) {
	switch {
	case math.IsNaN(f):
		w.Str("NaN")
	case math.IsInf(f, 1):
		w.Str("Infinity")
	case math.IsInf(f, -1):
		w.Str("-Infinity")
	default:
		w.Float(f, bits)
	}
}

func parseObject(object []byte) (jsonvalue.Value, error) {
	v := jsonvalue.Parse(object)
	if !v.IsObject() {
		return v, errors.New("the record is not a JSON object")
	}
	return v, nil
}

func mismatch(v jsonvalue.Value, want string) error {
	if !v.Exists() {
		return errors.New("it is missing, and the schema gives no default")
	}
	return fmt.Errorf("%.60s is not %s", v.Raw(), want)
}

// scalarText lets text stand for a number or a boolean, and the reverse, as it does in keys.
func scalarText(v jsonvalue.Value) (string, bool) {
	if v.IsString() {
		return v.Str(), true
	}
	return string(v.Raw()), !v.IsNull() && !v.IsArray() && !v.IsObject()
}

func toString(v jsonvalue.Value) (string, error) {
	text, ok := scalarText(v)
	if !ok || !utf8.ValidString(text) {
		return "", mismatch(v, "a string")
	}
	return text, nil
}

func toBool(v jsonvalue.Value) (bool, error) {
	text, _ := scalarText(v)
	if text != "true" && text != "false" {
		return false, mismatch(v, "true or false")
	}
	return text == "true", nil
}

// integerText rewrites 12.0 and 1.2e1 as 12.
func integerText(v jsonvalue.Value) string {
	text, _ := scalarText(v)
	return string(decimal.Respell([]byte(text), 0))
}

func toInt(v jsonvalue.Value, bits int) (int64, error) {
	n, err := strconv.ParseInt(integerText(v), 10, bits)
	if err != nil {
		return 0, mismatch(v, fmt.Sprintf("a whole number of %d bits", bits))
	}
	return n, nil
}

func toUint(v jsonvalue.Value, bits int) (uint64, error) {
	n, err := strconv.ParseUint(integerText(v), 10, bits)
	if err != nil {
		return 0, mismatch(v, fmt.Sprintf("an unsigned number of %d bits", bits))
	}
	return n, nil
}

func toFloat(v jsonvalue.Value, bits int) (float64, error) {
	text, _ := scalarText(v)
	f, err := strconv.ParseFloat(text, bits)
	if err != nil {
		return 0, mismatch(v, fmt.Sprintf("a float of %d bits", bits))
	}
	// A float may round a fraction, as its type says. A whole number may be an id, which would become another.
	if n, err := decimal.Parse(text); err == nil && !strings.ContainsAny(text, ".eE") && strconv.FormatFloat(f, 'f', -1, bits) != n.String() && f != 0 {
		return 0, mismatch(v, fmt.Sprintf("a number that a float of %d bits keeps every digit of", bits))
	}
	return f, nil
}

func toBytes(v jsonvalue.Value) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(v.Str())
	if err != nil || !v.IsString() {
		return nil, mismatch(v, "base64")
	}
	return data, nil
}
