package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
)

func path(t testing.TB, dotted string) Path {
	t.Helper()
	p, err := ParsePath(dotted)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func scan(t testing.TB, l *Layout, value string) *Record {
	t.Helper()
	r := new(Record)
	if err := l.Scan(r, []byte(value)); err != nil {
		t.Fatalf("%s: %v", value, err)
	}
	return r
}

// scanField finds one field of a record.
func scanField(t testing.TB, dotted, value string) (*Record, Field) {
	t.Helper()
	var l Layout
	f := l.Field(path(t, dotted))
	return scan(t, &l, value), f
}

func reason(err error) string {
	if refusal, ok := errors.AsType[*engine.Refusal](err); ok {
		return refusal.Reason
	}
	return fmt.Sprint(err)
}

var malformedRecords = []string{
	``, ` `, `null`, `1`, `"a"`, `[{}]`, `{`, `{"a"`, `{"a":`, `{"a":1`, `{"a":1,}`, `{,}`, `{"a" 1}`, `{a:1}`, `{'a':1}`,
	`{"a":01}`, `{"a":1.}`, `{"a":NaN}`, `{"a":tru}`, `{"z":[1,]}`, `{"z":"\x"}`, `{"a":"\u12"}`, "{\"a\":\"\n\"}", "{\"a\":\"\xff\"}",
	`{}{}`, `{} x`, `{}-`, `{}"`, `{}[`, `{}t`, `{},`, `{}}`, "{}\x00", "\x00\x00\x00\x00\x01", "\ufeff{}", `{"a":{"b":1}`,
}

func TestAnythingButOneObjectIsMalformed(t *testing.T) {
	var l Layout
	l.Field(Path{"a", "b"})
	for _, value := range malformedRecords {
		if got := reason(l.Scan(new(Record), []byte(value))); got != flow.Malformed {
			t.Errorf("%q: got %s", value, got)
		}
	}
	if got := reason(l.Scan(new(Record), nil)); got != flow.Malformed {
		t.Errorf("a null value: got %s", got)
	}
}

func TestDepthLimit(t *testing.T) {
	nested := func(levels int, open, end string) string {
		return `{"a":` + strings.Repeat(open, levels-1) + "1" + strings.Repeat(end, levels-1) + "}"
	}
	for value, want := range map[string]string{
		nested(1000, "[", "]"):                         "<nil>",
		nested(1000, `{"a":`, "}"):                     "<nil>",
		nested(1001, "[", "]"):                         flow.TooLarge,
		nested(1001, `{"a":`, "}"):                     flow.TooLarge,
		nested(1_000_000, "[", ""):                     flow.TooLarge,
		`{"a":"` + strings.Repeat("[", 5000) + `"}`:    "<nil>",
		`{"a":[` + strings.Repeat("[],", 5000) + `1]}`: "<nil>",
	} {
		if got := reason(new(Layout).Scan(new(Record), []byte(value))); got != want {
			t.Errorf("%.20s... of %d bytes: got %s, want %s", value, len(value), got, want)
		}
	}
}

func TestFindsFields(t *testing.T) {
	for _, c := range []struct{ path, value, want string }{
		{"a", ` { "b" : 1 , "a" : [ 1 ] } `, `[ 1 ]`},
		{"a", `{"\u0061":1}`, `1`},
		{"a", `{"a":1,"a":2}`, `2`},
		{"a", `{"b":{"a":1}}`, ``},
		{"a.b", `{"a":{"b":"x"}}`, `"x"`},
		{"a.b", `{"a":{"b":"x"},"a":{}}`, ``},
		{"a.b", `{"a":[{"b":1}]}`, ``},
		{"a.b", `{"a.b":1}`, ``},
		{`a\.b`, `{"a.b":1}`, `1`},
	} {
		r, f := scanField(t, c.path, c.value)
		if got := string(r.Raw(f)); got != c.want {
			t.Errorf("%s of %s: got %q, want %q", c.path, c.value, got, c.want)
		}
	}
}

func TestManyFieldsAndReuse(t *testing.T) {
	var l Layout
	var last Field
	for i := range 20 {
		last = l.Field(Path{fmt.Sprint("f", i)})
	}
	r := scan(t, &l, `{"f19":true}`)
	if got := string(r.Raw(last)); got != "true" {
		t.Fatalf("got %q", got)
	}
	if err := l.Scan(r, []byte(`{"other":1234}`)); err != nil || len(r.Raw(last)) != 0 {
		t.Fatalf("the last record's field is still there: %q, %v", r.Raw(last), err)
	}
}

func TestKeyText(t *testing.T) {
	for _, c := range []struct {
		raw  string
		want string
	}{
		{raw: `123`, want: "123"},
		{raw: `"123"`, want: "123"},
		{raw: `1.50`, want: "1.50"},
		{raw: `18446744073709551615`, want: "18446744073709551615"},
		{raw: `"\u4eac"`, want: "京"},
		{raw: `"\ud83d\ude00"`, want: "😀"},
		{raw: `false`, want: "false"},
		{raw: `" Jfk "`, want: " Jfk "},
		{raw: `null`, want: flow.MissingKey},
		{raw: `{}`, want: flow.MissingKey},
		{raw: `[1]`, want: flow.MissingKey},
	} {
		r, f := scanField(t, "k", `{"k":`+c.raw+`}`)
		text, err := r.AppendText([]byte("k="), f)
		if got := strings.TrimPrefix(string(text), "k="); err != nil && reason(err) != c.want || err == nil && got != c.want {
			t.Errorf("%s: got %q, %v, want %q", c.raw, got, err, c.want)
		}
	}
}

func writes(value string) func([]byte, int) []byte {
	return func(dst []byte, _ int) []byte { return append(dst, value...) }
}

func TestMark(t *testing.T) {
	for _, c := range []struct{ path, value, want string }{
		{"dup", `{}`, `{"dup":true}`},
		{"dup", "{ \"a\": 1.0 }\n", "{ \"a\": 1.0,\"dup\":true }\n"},
		{"dup", `{"a":"{"}`, `{"a":"{","dup":true}`},
		{"dup", `{"dup": "no", "a":{"dup":1}}`, `{"dup": true, "a":{"dup":1}}`},
		{"m.dup", `{"a":1}`, `{"a":1,"m":{"dup":true}}`},
		{"m.dup", `{"m":{ },"a":1}`, `{"m":{"dup":true },"a":1}`},
		{"m.dup", `{"m":{"x":1,"dup":false}}`, `{"m":{"x":1,"dup":true}}`},
		{"m.dup", `{"m":null,"a":1}`, `{"m":{"dup":true},"a":1}`},
		{`say "x"`, `{}`, `{"say \"x\"":true}`},
	} {
		var l Layout
		marker := NewSetter(&l, path(t, c.path))
		if got := string(marker.Append(nil, scan(t, &l, c.value), writes("true"))); got != c.want {
			t.Errorf("%s in %s: got %s, want %s", c.path, c.value, got, c.want)
		}
	}
}

func TestShapeNestsPaths(t *testing.T) {
	shape := NewShape([]Path{{"u", "id"}, {"n"}, {"u", "geo", "city"}})
	got := shape.Append(nil, func(dst []byte, i int) []byte { return fmt.Append(dst, i) })
	if want := `{"u":{"id":0,"geo":{"city":2}},"n":1}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func decodeStandard(value []byte) (map[string]any, error) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	err := decoder.Decode(&object)
	return object, err
}

// FuzzRecord holds the scanner and the marker to encoding/json.
func FuzzRecord(f *testing.F) {
	for _, value := range append(malformedRecords, `{"k":"\u4eac","a":{"b":1e3,"dup":[]}}`, `{"a":{"b":1},"a":2,"k":-0}`) {
		f.Add([]byte(value))
	}
	f.Fuzz(agreesWithStandard())
}

// TestDamagedRecords changes a few bytes of valid records, at every alignment.
func TestDamagedRecords(t *testing.T) {
	const alphabet = "{}[]\",:\\ \t\n\x00\x1f\x7f\x80\xe4-+.0129eEuUabkfnrtg/"
	valid := []string{
		`{"k":"a long text, with \"escapes\" \\ \u4Eac and 京 in it","a":{"b":[1,-0.5e+10,true,false,null,{}],"c":[]}}`,
		` { "\u006b" : "x" , "a" : { "b" : 10E-2 } , "a" : { "dup" : [ [ ] , "" ] } } `,
	}
	check, random := agreesWithStandard(), rand.New(rand.NewPCG(1, 1))
	for range 50_000 {
		value := []byte(valid[random.IntN(len(valid))])
		for range random.IntN(3) {
			at, added := random.IntN(len(value)), random.IntN(len(alphabet))
			value = slices.Replace(value, at, at+random.IntN(2), []byte(alphabet[added:added+random.IntN(2)])...)
		}
		if random.IntN(10) == 0 {
			value = value[:random.IntN(len(value))]
		}
		check(t, value)
	}
}

func agreesWithStandard() func(*testing.T, []byte) {
	var l Layout
	key, nested, marker := l.Field(Path{"k"}), l.Field(Path{"a", "b"}), NewSetter(&l, Path{"a", "dup"})
	return func(t *testing.T, value []byte) {
		var r Record
		err := l.Scan(&r, value)
		want, _ := decodeStandard(value)
		if valid := json.Valid(value) && utf8.Valid(value) && want != nil; valid != (err == nil) && reason(err) != flow.TooLarge {
			t.Fatalf("%q: valid is %v, and Scan gave %v", value, valid, err)
		}
		if err != nil {
			return
		}
		if text, isString := want["k"].(string); isString && !strings.ContainsRune(text, utf8.RuneError) {
			if got, _ := r.AppendText(nil, key); string(got) != text {
				t.Fatalf("k is %q, want %q", got, text)
			}
		}
		inner, isObject := want["a"].(map[string]any)
		if _, present := inner["b"]; present != (len(r.Raw(nested)) > 0) {
			t.Fatalf("a.b is %q", r.Raw(nested))
		}
		if !isObject {
			inner = map[string]any{}
		}
		inner["dup"], want["a"] = false, inner
		marked := marker.Append(nil, &r, writes("false"))
		if got, err := decodeStandard(marked); err != nil || !json.Valid(marked) || !reflect.DeepEqual(got, want) {
			t.Fatalf("marked as %s", marked)
		}
	}
}
