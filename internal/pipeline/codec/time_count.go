package codec

import "strconv"

// count is a number of some unit of time. Int is exact, and counts only if Whole.
type count struct {
	Int   int64
	Float float64
	Whole bool
}

// parseCount reads a finite decimal number.
func parseCount(text []byte) (count, bool) {
	// Up to this many digits cannot overflow. Most times are such plain numbers.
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
			return count{}, false // ParseFloat would take "NaN", "0x1p4" and the like.
		}
	}
	if whole && plain {
		return count{Int: value, Float: float64(value), Whole: true}, true
	}
	if whole {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return count{Int: n, Float: float64(n), Whole: true}, true
		}
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return count{Float: f}, err == nil
}
