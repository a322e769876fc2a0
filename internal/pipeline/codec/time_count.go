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
	if n, ok := plainDigits(text); ok {
		return count{Int: n, Float: float64(n), Whole: true}, true
	}
	whole := true
	for _, c := range text {
		switch {
		case '0' <= c && c <= '9' || c == '-':
		case c == '.' || c == 'e' || c == 'E' || c == '+':
			whole = false
		default:
			return count{}, false // ParseFloat would take "NaN", "0x1p4" and the like.
		}
	}
	if whole {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return count{Int: n, Float: float64(n), Whole: true}, true
		}
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return count{Float: f}, err == nil
}

// plainDigits reads what most times are: digits alone, and too few to overflow.
func plainDigits(text []byte) (n int64, ok bool) {
	const safeDigits = 18
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(text) > 0 && len(text) <= safeDigits
}
