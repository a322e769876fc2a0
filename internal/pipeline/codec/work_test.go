package codec

import (
	"strings"
	"testing"
)

func TestTheWorkOnOneRecordIsBounded(t *testing.T) {
	for _, c := range []struct {
		source string
		items  int
		want   string
	}{
		{`any(a, # > 1)`, 7_500_000, "more than 1000000 items"},
		{`len(a) > 0 && a[0] == 1`, 900_000, ""},
		{`all(a, # in a)`, 50_000, "search through"},
		{`let b = a; all(a, any(b, # == 1))`, 50_000, "search through"},
		{`len(uniq(a)) == 1`, 50_000, "search through"},
		{`all(a, # in [1, 2] && # <= len(a) && # == a[0])`, 50_000, ""},
		{`all(a, # in a && string(#) contains "1") && len(uniq(a)) == 1`, 100, ""},
	} {
		expression, err := CompileCondition(c.source)
		if err != nil {
			t.Fatalf("%s: %v", c.source, err)
		}
		var l Layout
		keep, err := expression.Bind(&l).Test(scan(t, &l, `{"a":[1`+strings.Repeat(",1", c.items-1)+`]}`), Context{})
		if c.want == "" && (err != nil || !keep) || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s over %d items: got %t, %v; want %q", c.source, c.items, keep, err, c.want)
		}
	}
}
