package codec

import (
	"fmt"
	"strings"
	"testing"

	"github.com/semel/semel/internal/engine/flow"
)

const sampleEvent = `{"id":9007199254740993,"big":18446744073709551615,"price":1.50,"count":3,"type":"a<b","none":null,
	"user":{"name":"Ann","tags":["x","y"]},"items":[{"n":9007199254740993}],"user-id":7,"text":"12"}`

func bind(t *testing.T, compile func(string) (*Expression, error), source string) (*Evaluator, *Record) {
	t.Helper()
	expression, err := compile(source)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	var l Layout
	return expression.Bind(&l), scan(t, &l, sampleEvent)
}

func TestExpressionValues(t *testing.T) {
	for source, want := range map[string]string{
		`id`:                           `9007199254740993`,
		`id + 1`:                       `9007199254740994`,
		`id == 9007199254740992`:       `false`,
		`big`:                          `18446744073709551615`,
		`count > 0 ? big : 0`:          `18446744073709551615`,
		`string(big)`:                  `"18446744073709551615"`,
		`big == -1`:                    `false`,
		`price`:                        `1.50`,
		`price * count`:                `4.5`,
		`type + "!"`:                   `"a<b!"`,
		`type(count)`:                  `"int"`,
		`lower(user.name)`:             `"ann"`,
		`user["name"]`:                 `"Ann"`,
		`user.tags[1]`:                 `"y"`,
		`"x" in user.tags`:             `true`,
		`items[0].n`:                   `9007199254740993`,
		`map(items, .n)`:               `[9007199254740993]`,
		`$env["user-id"]`:              `7`,
		`int(text) + 1`:                `13`,
		`let n = count * 2; n + count`: `9`,
		`gone`:                         `null`,
		`gone.deeper.still == nil`:     `true`,
		`gone?.deeper ?? "default"`:    `"default"`,
		`gone != "ping"`:               `true`,
		`(none ?? 0) + 1`:              `1`,
		`{name: user.name}`:            `{"name":"Ann"}`,
		`now()`:                        `"2024-05-01T12:00:00.123Z"`,
		`now().UnixMilli()`:            `1714564800123`,
		`now() - duration("1h") > date("2024-05-01 10:59:00")`: `true`,
	} {
		evaluator, r := bind(t, Compile, source)
		if got, err := evaluator.Append([]byte("="), r, 1714564800123); err != nil || string(got) != "="+want {
			t.Errorf("%s: got %s, %v, want %s", source, got, err, want)
		}
	}
}

func TestExpressionFailuresAreDeadLetters(t *testing.T) {
	for source, detail := range map[string]string{
		`gone > 1`:              "no value in gone",
		`text > 1`:              "string > int",
		`big + 1 > 0`:           "invalid operation",
		`count`:                 "not true or false",
		`count % (count-3) > 0`: "divide by zero",
	} {
		evaluator, r := bind(t, CompileCondition, source)
		if _, err := evaluator.Test(r, 0); reason(err) != flow.Expression || !strings.Contains(err.Error(), detail) {
			t.Errorf("%s: got %v", source, err)
		}
	}
	evaluator, r := bind(t, Compile, `count / 0`)
	if _, err := evaluator.Append(nil, r, 0); reason(err) != flow.Expression {
		t.Errorf("an infinite result: got %v", err)
	}
}

func TestWrongExpressionsDoNotCompile(t *testing.T) {
	for _, source := range []string{`a ==`, `a = 1`, `lowr(a) == "x"`, `1 + "a" > 0`, `"text"`, `len($env) > 0`} {
		if _, err := CompileCondition(source); err == nil {
			t.Errorf("%s compiled", source)
		}
	}
}

func TestExpressionListsItsFields(t *testing.T) {
	for source, want := range map[string]string{
		`a.b`:                     "[a.b] true",
		`(a?.b)`:                  "[a.b] true",
		`a.b ?? a.b`:              "[a.b] false",
		`let x = a; x.b + c[0].d`: "[a c] false",
		`true ? a : a`:            "[a] false",
	} {
		e, err := Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(e.Paths, e.Plain); got != want {
			t.Errorf("%s: got %s, want %s", source, got, want)
		}
	}
}
