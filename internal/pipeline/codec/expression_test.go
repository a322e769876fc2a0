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
		`19.99 * 100`:                  `1999`,
		`0.1 + 0.2 == 0.3`:             `true`,
		`id * 100000`:                  `900719925474099300000`,
		`big + 1`:                      `18446744073709551616`,
		`big == 18446744073709551615`:  `true`,
		`"é" != "" && 0.10000000000000000001 > 0.1`: `true`,
		`-price`:                             `-1.5`,
		`-9223372036854775807 - count`:       `-9223372036854775810`,
		`id / 2`:                             `4503599627370496.5`,
		`1 / count`:                          `0.3333333333333333`,
		`1 / count * 3`:                      `1`,
		`price % 1`:                          `0.5`,
		`price ** 2 + 2 ** 64 + 2 ** -1`:     `18446744073709551618.75`,
		`1.05 ** 30 > 4.32 && 4 ** 0.5 == 2`: `true`,
		`text == 12 && text != 13 && text > 9 && text > "9" && 12.0 == text`:                        `true`,
		`text == "12.0" || text == true || type == 0`:                                               `false`,
		`count == "3" && "true" == (count > 0) && trim(text) == 12`:                                 `true`,
		`text in [11, 12] && text in 10..15 && count in ["3"] && text not in [1] && price in [1.5]`: `true`,
		`[count, {a: price}] == [3.0, {a: 1.5}]`:                                                    `true`,
		`[text * 2, text + 1, text + text]`:                                                         `[24,13,"1212"]`,
		`float("19.99") * 100`:                                                                      `1999`,
		`[int(price), round(price), floor(-price), ceil(price), abs(-price), int(big)]`:             `[1,2,-2,2,1.5,18446744073709551615]`,
		`[type(price), type(1.0), string(1234567.5)]`:                                               `["float","float","1234567.5"]`,
		`[max(id, id - 1), min([price, 2], 7), mean(0.1, 0.2), median([3, 1, 2.5, 0])]`:             `[9007199254740993,1.5,0.15,1.75]`,
		`[sum([0.1, 0.2]), sum(items, .n * 0.5), sum(1..3), reduce([0.1, 0.2], #acc + #)]`:          `[0.3,4503599627370496.5,6,0.3]`,
		`[sort([big, big - 1, 0.5]), sort(["10", "9"]), sort(["b", "9", "10"], "desc")]`:            `[[0.5,18446744073709551614,18446744073709551615],["9","10"],["b","9","10"]]`,
		`sortBy([1, 3, 2], big - #)`:                                                                `[3,2,1]`,
		`uniq([1, 1.0, "1", 2.5, 2.50])`:                                                            `[1,"1",2.5]`,
		`[user.tags[count / 2], user.tags[:price][0], log2(0.5)]`:                                   `["y","x",-1]`,
		`fromJSON(' {"id": 1780921717355446273, "a": [ 1 , 0.10 ]} ')`:                              `{"a":[1,0.1],"id":1780921717355446273}`,
		`(duration("10m") * count).Minutes() + (-duration("1m")).Seconds()`:                         `-30`,
		`sha256("abc")`: `"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"`,
		`sha256(count) == sha256("3") && sha256(gone) == nil`: `true`,
		`now()`:             `"2024-05-01T12:00:00.123Z"`,
		`now().UnixMilli()`: `1714564800123`,
		`now() - duration("1h") > date("2024-05-01 10:59:00")`: `true`,
	} {
		evaluator, r := bind(t, Compile, source)
		if got, err := evaluator.Append([]byte("="), r, Context{Now: 1714564800123}); err != nil || string(got) != "="+want {
			t.Errorf("%s: got %s, %v, want %s", source, got, err, want)
		}
	}
}

func TestExpressionFailuresAreDeadLetters(t *testing.T) {
	for source, detail := range map[string]string{
		`gone > 1`:              "no value in gone",
		`type > 1`:              "string > int",
		`2 * type > 1`:          "type is \"",
		`big * big > 0`:         "more than 38 digits",
		`count`:                 "not true or false",
		`count % (count-3) > 0`: "divide by zero",
	} {
		evaluator, r := bind(t, CompileCondition, source)
		if _, err := evaluator.Test(r, Context{}); reason(err) != flow.Expression || !strings.Contains(err.Error(), detail) {
			t.Errorf("%s: got %v", source, err)
		}
	}
	evaluator, r := bind(t, Compile, `count / 0`)
	if _, err := evaluator.Append(nil, r, Context{}); reason(err) != flow.Expression {
		t.Errorf("an infinite result: got %v", err)
	}
}

func TestWrongExpressionsDoNotCompile(t *testing.T) {
	for _, source := range []string{`a ==`, `a = 1`, `lowr(a) == "x"`, `1 + "a" > 0`, `"text"`, `len($env) > 0`, `kafka_header() == 1`, `abs(1, 2) > 0`} {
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
