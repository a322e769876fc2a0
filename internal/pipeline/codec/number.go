package codec

import (
	"bytes"
	"strconv"

	"github.com/semel/semel/internal/engine/flow"
)

// Number is a decimal number. Int is exact, and counts only if Whole.
type Number struct {
	Int   int64
	Float float64
	Whole bool
}

// ParseNumber reads a finite decimal number.
func ParseNumber(text []byte) (Number, bool) {
	// Up to this many digits cannot overflow. Most times and counts are such plain numbers.
	const safeDigits = 18
	whole, plain, value := true, len(text) > 0 && len(text) <= safeDigits, int64(0)
	for _, c := range text {
		switch {
		case '0' <= c && c <= '9':
			value = value*10 + int64(c-'0')
		case c == '-':
			plain = false
		case c == '.' || c == 'e' || c == 'E' || c == '+':
			whole = false
		default:
			return Number{}, false // ParseFloat would take "NaN", "0x1p4" and the like.
		}
	}
	if whole && plain {
		return Number{Int: value, Float: float64(value), Whole: true}, true
	}
	if whole {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return Number{Int: n, Float: float64(n), Whole: true}, true
		}
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return Number{Float: f}, err == nil
}

// Number reads a field that holds a number, or a string with one in it, as CSV gives. A field that
// is missing, null or empty is not present.
func (r *Record) Number(f Field) (n Number, present bool, err error) {
	raw := r.Raw(f)
	if len(raw) == 0 || raw[0] == 'n' {
		return n, false, nil
	}
	text := unquote(raw)
	if text = bytes.TrimSpace(text); len(text) == 0 {
		return n, false, nil
	}
	if n, present = ParseNumber(text); !present {
		return n, false, flow.Refusef(flow.Expression, "%s is %s, which is not a number", f, excerpt(raw, 40))
	}
	return n, true, nil
}
