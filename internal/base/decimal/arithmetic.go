package decimal

import (
	"cmp"
	"errors"
	"math"
	"math/bits"

	"github.com/cockroachdb/apd/v3"
)

// ErrEndless says that a quotient has no last digit.
var ErrEndless = errors.New("the quotient does not end")

// roomy has enough digits for any quotient that ends, of two numbers that fit.
var roomy = apd.BaseContext.WithPrecision(6 * MaxDigits)

// widely computes with apd, and refuses a result that does not fit.
func widely(operation func(result, a, b *apd.Decimal) (apd.Condition, error), a, b Number) (Number, error) {
	var result apd.Decimal
	if condition, err := operation(&result, a.widened(), b.widened()); err != nil || condition.Inexact() {
		return Number{}, ErrDigits
	}
	return fitting(&result)
}

func fitting(d *apd.Decimal) (Number, error) {
	if n := fromWide(d); n.Fits() && d.Exponent >= -maxSpelled {
		return n, nil
	}
	return Number{}, ErrDigits
}

func product(a, b int64) (int64, bool) {
	high, low := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, high == 0 && low <= math.MaxInt64
}

// aligned gives two small numbers the same places, if they stay small.
func aligned(a, b Number) (x, y int64, places int, ok bool) {
	places = max(a.places, b.places)
	x, okX := product(a.digits, powers[places-a.places])
	y, okY := product(b.digits, powers[places-b.places])
	return x, y, places, okX && okY && a.wide == "" && b.wide == ""
}

// Cmp returns -1, 0 or 1, as n is less than, equal to or greater than other.
func (n Number) Cmp(other Number) int {
	if x, y, _, ok := aligned(n, other); ok {
		return cmp.Compare(x, y)
	}
	return n.widened().Cmp(other.widened())
}

// Neg returns -n.
func (n Number) Neg() Number {
	if n.wide == "" && n.digits != math.MinInt64 {
		return Number{digits: -n.digits, places: n.places}
	}
	d := n.widened()
	return fromWide(d.Neg(d))
}

// Add returns n + other.
func (n Number) Add(other Number) (Number, error) {
	if x, y, places, ok := aligned(n, other); ok && (x+y > x) == (y > 0) {
		return small(x+y, places), nil
	}
	return widely(roomy.Add, n, other)
}

// Sub returns n - other.
func (n Number) Sub(other Number) (Number, error) { return n.Add(other.Neg()) }

// Mul returns n × other.
func (n Number) Mul(other Number) (Number, error) {
	if digits, ok := product(n.digits, other.digits); ok && n.wide == "" && other.wide == "" && n.places+other.places <= smallDigits {
		return small(digits, n.places+other.places), nil
	}
	return widely(roomy.Mul, n, other)
}

// Quo returns n / other, or ErrEndless.
func (n Number) Quo(other Number) (Number, error) {
	if other == (Number{}) {
		return Number{}, ErrZero
	}
	if x, y, _, ok := aligned(n, other); ok {
		// The quotient ends if the divisor, without its twos and fives, divides the dividend.
		rest := magnitude(y) >> bits.TrailingZeros64(magnitude(y))
		for rest%5 == 0 {
			rest /= 5
		}
		if magnitude(x)%rest != 0 {
			return Number{}, ErrEndless
		}
		for places, power := range powers {
			if scaled, ok := product(x, power); ok && scaled%y == 0 {
				return small(scaled/y, places), nil
			}
		}
	}
	var result apd.Decimal
	switch condition, err := roomy.Quo(&result, n.widened(), other.widened()); {
	case err != nil:
		return Number{}, ErrDigits
	case condition.Inexact():
		return Number{}, ErrEndless
	}
	return fitting(&result)
}

// Rem returns what is left of n after dividing by other. It has the sign of n.
func (n Number) Rem(other Number) (Number, error) {
	if other == (Number{}) {
		return Number{}, ErrZero
	}
	if x, y, places, ok := aligned(n, other); ok {
		return small(x%y, places), nil
	}
	return widely(roomy.Rem, n, other)
}

// Rounding says which whole number a fraction goes to.
type Rounding = apd.Rounder

// The ways to round. Nearest takes a half away from zero.
const (
	Nearest    = apd.RoundHalfUp
	Floor      = apd.RoundFloor
	Ceiling    = apd.RoundCeiling
	TowardZero = apd.RoundDown
)

// Round returns a whole number.
func (n Number) Round(rounding Rounding) Number {
	if n.Places() == 0 {
		return n
	}
	var whole, fraction apd.Decimal
	n.widened().Modf(&whole, &fraction)
	negative := fraction.Negative
	if rounding.ShouldAddOne(&whole.Coeff, negative, fraction.Abs(&fraction).Cmp(apd.New(5, -1))) {
		whole.Coeff.Add(&whole.Coeff, apd.NewBigInt(1))
	}
	whole.Negative = negative
	return fromWide(&whole)
}
