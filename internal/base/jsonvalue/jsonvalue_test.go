package jsonvalue_test

import (
	"strings"
	"testing"

	"github.com/semel/semel/internal/base/jsonvalue"
)

func TestAt(t *testing.T) {
	record := jsonvalue.Parse([]byte(` { "id" : 12345678901234567890.10 , "a": {"b": [ 1, {"c": "x\ny"} ]},
		"twice": 1, "twice": 2, "\u00e9": null, "": {} } `))
	for path, want := range map[string]string{
		"id": "12345678901234567890.10", "a/b/0": "1", "a/b/1/c": `"x\ny"`, "twice": "2", "é": "null", "": "{}",
		"a/b/2": "", "id/0": "", "none/0": "",
	} {
		got := record.At(strings.Split(path, "/")...)
		if string(got.Raw()) != want || got.Exists() != (want != "") || got.IsNull() != (want == "" || want == "null") {
			t.Errorf("%q is %q, want %q", path, got.Raw(), want)
		}
	}
}

func TestStringsComeBackAsTheyWent(t *testing.T) {
	for _, text := range []string{"", "a\"b\\", "é\n\x00😀"} {
		if got := jsonvalue.Parse(jsonvalue.OfString(text).Raw()).Str(); got != text {
			t.Errorf("got %q, want %q", got, text)
		}
	}
}

func TestWhatIsNotJSONIsMissing(t *testing.T) {
	for _, text := range []string{"", " ", `{"a":1`, `{"a":1} x`, "nul"} {
		if jsonvalue.Parse([]byte(text)).Exists() {
			t.Errorf("%q was taken for JSON", text)
		}
	}
}
