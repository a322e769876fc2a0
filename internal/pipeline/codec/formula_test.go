package codec

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestFormulasAgreeWithTheMachine(t *testing.T) {
	random := rand.New(rand.NewPCG(15, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var arithmetic func(depth int) string
	arithmetic = func(depth int) string {
		if depth == 0 {
			return pick("a", "b", "n.c", "-a", "100", "-3", "0.10", "0", "18446744073709551615")
		}
		return "(" + arithmetic(random.IntN(depth)) + pick(" + ", " - ", " * ", " / ") + arithmetic(random.IntN(depth)) + ")"
	}
	value := func() string {
		return pick("19.99", "-0.50", "0", "-0", "7", "1.0", "2e3", "1780921717355446273", "1e37", "1e999", `"12"`, "null", "true", "[1]")
	}
	computed := 0
	for range 300 {
		source := arithmetic(1 + random.IntN(3))
		expression, err := Compile(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		var l Layout
		direct, machine := expression.Bind(&l), expression.Bind(&l)
		if machine.formula = nil; direct.formula == nil {
			t.Fatalf("%s has no formula", source)
		}
		for range 20 {
			r := scan(t, &l, fmt.Sprintf(`{"a":%s,"b":%s,"n":{"c":%s}}`, value(), value(), value()))
			got, gotErr := direct.Append(nil, r, Context{})
			want, wantErr := machine.Append(nil, r, Context{})
			if string(got) != string(want) || fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
				t.Fatalf("%s on %s: got %s and %v, want %s and %v", source, r.JSON, got, gotErr, want, wantErr)
			}
			if _, ok := direct.formula(r); ok {
				computed++
			}
		}
	}
	if computed < 1000 {
		t.Errorf("formulas gave only %d of the results", computed)
	}
}
