// Package decimal is exact decimal numbers. Those that fit 64 bits are computed here, and the rest
// by cockroachdb/apd.
package decimal

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

const (
	// MaxDigits is the most digits that a computed number may have.
	MaxDigits = 38
	// maxSpelled bounds the length and the exponent of a number that is read, and so the cost of using it.
	maxSpelled = 1000
	// smallDigits is how many digits are sure to fit an int64.
	smallDigits = 18
)

// The errors of this package.
var (
	ErrSyntax = errors.New("it is not a number")
	ErrDigits = fmt.Errorf("it has more than %d digits", MaxDigits)
	ErrZero   = errors.New("divide by zero")
)

var powers = func() (p [smallDigits + 1]int64) {
	for i := range p {
		p[i] = int64(math.Pow10(i))
	}
	return p
}()

// Number is a decimal number. Each has one representation, so == compares values. The zero value is 0.
type Number struct {
	// A small number is digits / 10^places, with no zero at the end of its fraction.
	digits int64
	places int
	// wide is the text of any other.
	wide string
}

// Int returns a whole number.
func Int(n int64) Number { return Number{digits: n} }

// Float returns the shortest decimal that reads as f.
func Float(f float64) (Number, error) {
	var room [32]byte
	return Parse(strconv.AppendFloat(room[:0], f, 'g', -1, 64))
}

func small(digits int64, places int) Number {
	for places > 0 && digits%10 == 0 {
		digits, places = digits/10, places-1
	}
	return Number{digits: digits, places: places}
}

// Parse reads digits with an optional sign, point and exponent. It may give more than MaxDigits.
func Parse[Text string | []byte](text Text) (Number, error) {
	var digits int64
	count, point := 0, -1
	for i := range len(text) {
		switch c := text[i]; {
		case c-'0' <= 9:
			digits, count = digits*10+int64(c-'0'), count+1
		case c == '.' && point < 0:
			point = count
		case i == 0 && (c == '-' || c == '+'):
		case c|0x20 == 'e' && count > 0:
			return parseWide(string(text))
		default:
			return Number{}, ErrSyntax
		}
	}
	switch {
	case count == 0:
		return Number{}, ErrSyntax
	case count > smallDigits:
		return parseWide(string(text))
	case text[0] == '-':
		digits = -digits
	}
	if point < 0 {
		return Int(digits), nil
	}
	return small(digits, count-point), nil
}

func parseWide(text string) (Number, error) {
	if _, err := strconv.ParseFloat(text, 64); errors.Is(err, strconv.ErrSyntax) {
		return Number{}, ErrSyntax
	}
	var d apd.Decimal
	if len(text) > maxSpelled {
		return Number{}, ErrDigits
	}
	if _, _, err := d.SetString(text); err != nil || d.Exponent > maxSpelled || d.Exponent < -maxSpelled {
		return Number{}, ErrDigits
	}
	return fromWide(&d), nil
}

func fromWide(d *apd.Decimal) Number {
	if d.Reduce(d); d.IsZero() {
		return Number{}
	}
	if places := max(0, -int(d.Exponent)); places <= smallDigits && d.Exponent <= smallDigits {
		var shifted apd.Decimal
		shifted.Set(d).Exponent += int32(places)
		if digits, err := shifted.Int64(); err == nil {
			return Number{digits: digits, places: places}
		}
	}
	if d.Exponent > MaxDigits || int64(d.Exponent)+d.NumDigits() < -MaxDigits {
		return Number{wide: d.Text('e')}
	}
	return Number{wide: d.Text('f')}
}

func (n Number) widened() *apd.Decimal {
	if n.wide == "" {
		return apd.New(n.digits, int32(-n.places))
	}
	d, _, _ := apd.NewFromString(n.wide) // apd wrote the text.
	d.Reduce(d)
	return d
}

// Fits reports whether the number has at most MaxDigits. Zeros before the first other digit do not count.
func (n Number) Fits() bool {
	if n.wide == "" {
		return true
	}
	d := n.widened()
	return d.NumDigits()+max(0, int64(d.Exponent)) <= MaxDigits
}

// Places counts the digits after the point.
func (n Number) Places() int {
	if n.wide == "" {
		return n.places
	}
	return max(0, -int(n.widened().Exponent))
}

// Parts returns the number as digits × 10^exponent, with no exponent above zero.
func (n Number) Parts() (digits *big.Int, exponent int64) {
	text := n.widened().Text('f')
	digits, _ = new(big.Int).SetString(strings.Replace(text, ".", "", 1), 10) // apd wrote the text.
	return digits, int64(-n.Places())
}

// Int64 returns false for a number that has a fraction, or is too large.
func (n Number) Int64() (int64, bool) { return n.digits, n.wide == "" && n.places == 0 }

// Float64 returns the nearest float, and whether that prints as this number.
func (n Number) Float64() (f float64, same bool) {
	const safeDigits = 1e15
	if n.wide == "" && -safeDigits < n.digits && n.digits < safeDigits {
		return float64(n.digits) / float64(powers[n.places]), true
	}
	f, _ = strconv.ParseFloat(n.String(), 64) // Out of range is an infinity, which Float refuses.
	back, err := Float(f)
	return f, err == nil && back == n
}

// Append adds the number to dst, as JSON. Only one with a long run of zeros gets an exponent.
func (n Number) Append(dst []byte) []byte {
	if n.wide != "" {
		return append(dst, n.wide...)
	}
	if n.places == 0 {
		return strconv.AppendInt(dst, n.digits, 10)
	}
	if n.digits < 0 {
		dst = append(dst, '-')
	}
	unit := uint64(powers[n.places])
	dst = strconv.AppendUint(dst, magnitude(n.digits)/unit, 10)
	// The added unit keeps the fraction's first zeros, and its 1 makes room for the point.
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+magnitude(n.digits)%unit, 10)
	dst[point] = '.'
	return dst
}

func (n Number) String() string { return string(n.Append(nil)) }

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) { return n.Append(nil), nil }

// Respell replaces text[from:] with its number's own spelling, if it is a number.
func Respell(text []byte, from int) []byte {
	if n, err := Parse(bytes.TrimSpace(text[from:])); err == nil {
		return n.Append(text[:from])
	}
	return text
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}
