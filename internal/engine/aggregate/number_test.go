package aggregate

import (
	"encoding/hex"
	"testing"

	"github.com/semel/semel/internal/base/decimal"
)

// The accumulators are fixtures: all but the last three are as the first release stores them.
func TestStoredNumbersCarryOn(t *testing.T) {
	for _, c := range []struct {
		method              Method
		stored, input, want string
	}{
		{&Sum{Limited: true}, "6906", "123456789012345678.25", "123456789012345681.25"},
		{&Sum{Limited: true}, "663fb999999999999a", "0.2", "0.3"},
		{&Sum{Limited: true}, "64030207cf", "-0.00000000000000000001", "19.98999999999999999999"},
		{&Sum{Limited: true}, "6400020100000000000000000000000000000000", "1", "340282366920938463463374607431768211457"},
		{Extreme{Sign: 1}, "663fb999999999999a", "0.10000000000000000001", "0.10000000000000000001"},
		{Extreme{Sign: 1}, "6400020100000000000000ff", "1.5", "18446744073709551871"},
		{Extreme{Sign: -1}, "6400020100000000000000ff", "18446744073709551870", "18446744073709551870"},
		{Extreme{Sign: -1}, "6401000100000000000000ff", "0", "-1844674407370955187.1"},
	} {
		stored, _ := hex.DecodeString(c.stored)
		input, _ := decimal.Parse(c.input)
		next, err := c.method.Add(nil, stored, AppendDecimal(nil, input), nil)
		if got, _ := c.method.Result(next); err != nil || string(got) != c.want {
			t.Errorf("%s and %s: got %s, %v; want %s", c.stored, c.input, got, err, c.want)
		}
	}
}
