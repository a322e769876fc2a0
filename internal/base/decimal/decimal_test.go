package decimal

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
)

func rational(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// spelled favours the edges of 64 bits and of 38 digits.
func spelled(random *rand.Rand) string {
	edges := []string{"0", "1", "2", "5", "3", "100", "9223372036854775807", "9223372036854775808", "999999999999999999", strings.Repeat("9", MaxDigits)}
	digits := edges[random.IntN(len(edges))]
	if random.IntN(2) == 0 {
		digits = fmt.Sprintf("%019d%019d", random.Int64(), random.Int64())[random.IntN(MaxDigits):]
	}
	if point := random.IntN(2 * len(digits)); point < len(digits) {
		digits = "0" + digits[:point] + "." + digits[point:]
	}
	if random.IntN(5) == 0 {
		digits += fmt.Sprint("e", random.IntN(21)-20)
	}
	return []string{"", "-"}[random.IntN(2)] + digits
}

// verdict says what a computation should make of an exact result.
func verdict(exact *big.Rat) error {
	places, ends := exact.FloatPrec()
	if !ends {
		return ErrEndless
	}
	if len(strings.TrimLeft(strings.Replace(exact.FloatString(places), ".", "", 1), "-0")) > MaxDigits {
		return ErrDigits
	}
	return nil
}

func TestArithmeticAgreesWithMathBig(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 38))
	for range 10_000 {
		textA, textB := spelled(random), spelled(random)
		a, errA := Parse(textA)
		b, errB := Parse(textB)
		if err := errors.Join(errA, errB); err != nil {
			t.Fatal(textA, textB, err)
		}
		x, y := rational(textA), rational(textB)
		check := func(name string, compute func(Number) (Number, error), exact *big.Rat) {
			got, err := compute(b)
			again, _ := Parse(got.String())
			if want := verdict(exact); !errors.Is(err, want) || err == nil && (rational(got.String()).Cmp(exact) != 0 || again != got) {
				t.Fatalf("%s %s %s: got %#v, %v; want %s, %v", textA, name, textB, got, err, exact.FloatString(80), want)
			}
		}
		truncated := func(r *big.Rat) *big.Rat { return new(big.Rat).SetInt(new(big.Int).Quo(r.Num(), r.Denom())) }
		rounded := func(rounding Rounding) func(Number) (Number, error) {
			return func(Number) (Number, error) { return a.Round(rounding), nil }
		}
		check("+", a.Add, new(big.Rat).Add(x, y))
		check("-", a.Sub, new(big.Rat).Sub(x, y))
		check("*", a.Mul, new(big.Rat).Mul(x, y))
		check("int", rounded(TowardZero), truncated(x))
		check("round", rounded(Nearest), rational(x.FloatString(0)))
		check("floor", rounded(Floor), new(big.Rat).SetInt(new(big.Int).Div(x.Num(), x.Denom())))
		if y.Sign() != 0 {
			quotient := new(big.Rat).Quo(x, y)
			check("/", a.Quo, quotient)
			check("%", a.Rem, new(big.Rat).Sub(x, new(big.Rat).Mul(truncated(quotient), y)))
		}
		if a.Cmp(b) != x.Cmp(y) || (a == b) != (x.Cmp(y) == 0) || a.Round(Ceiling) != a.Neg().Round(Floor).Neg() {
			t.Fatalf("%s and %s compare as %d, or have a wrong ceiling", textA, textB, a.Cmp(b))
		}
		if got, _ := a.Float64(); got != first(x.Float64()) {
			t.Fatalf("%s is the float %v", textA, got)
		}
	}
}

func first(f float64, _ bool) float64 { return f }

func TestSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"1000": "1000", "1000.0": "1000", "1e3": "1000", "+1E+3": "1000", "-0.0": "0", "007": "7", ".5": "0.5", "-0.050": "-0.05", "1e300": "1e+300",
		"": "", "-": "", ".": "", "1e": "", "1.2.3": "", "NaN": "", "Inf": "", "0x10": "", "1_000": "", "1e5x": "", "1e1_0": "", "1e99999999999": "",
	} {
		if n, err := Parse(text); want == "" && err == nil || want != "" && (err != nil || n.String() != want) {
			t.Errorf("%q: got %s, %v; want %q", text, n, err, want)
		}
	}
}
