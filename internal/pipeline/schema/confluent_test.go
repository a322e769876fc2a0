package schema

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
)

// The records and headers come from the serializers of confluent-kafka 2.16.2 for Python, but for
// lineAfterAMap. Java's client gives that one its index, by skipping the entry that map<…> implies.
const (
	cartText = `syntax = "proto3"; package shop; import "google/type/dayofweek.proto";
message Cart { ENTRY message Line { string sku = 1; google.type.DayOfWeek day = 2; } message Note { string text = 1; } }`
	spelledEntry = `repeated .shop.Cart.CountsEntry counts = 1; message CountsEntry { option map_entry = true; string key = 1; int32 value = 2; }`

	cart, lineAfterAnEntry, lineAfterAMap = "0000000001000a050a01611002", "00000000010400020a01611001", "00000000010400000a01611001"
	lineJSON                              = `{"sku":"a","day":"MONDAY"}`

	looseNames = `{"type":"record","name":"Item","namespace":"my-server.shop","fields":[{"name":"größe","type":"int"}]}`
)

func cartSchema(entry string) sr.Schema {
	return sr.Schema{Type: sr.TypeProtobuf, Schema: strings.Replace(cartText, "ENTRY", entry, 1)}
}

func TestSchemasAsRegistriesHoldThem(t *testing.T) {
	for _, c := range []struct {
		schema                sr.Schema
		message, record, json string
	}{
		{cartSchema(spelledEntry), "Cart", cart, `{"counts":{"a":2}}`},
		{cartSchema(spelledEntry), "Cart.Line", lineAfterAnEntry, lineJSON},
		{cartSchema("map<string, int32> counts = 1;"), "Cart.Line", lineAfterAMap, lineJSON},
		{sr.Schema{Schema: looseNames}, "", "000000000154", `{"größe":42}`},
	} {
		server, registry := startRegistry(t)
		server.SeedSchema("s", 1, 1, c.schema)
		config := Config{Format: Format(strings.ToLower(c.schema.Type.String())), Registry: registry, Subject: "s"}
		if got, err := must(NewDecoder(config)).Decode(nil, unhex(c.record), nil); string(got) != c.json {
			t.Errorf("%s: got %s, %v; want %s", c.record, got, err, c.json)
		}
		config.Message = c.message
		if got, err := must(NewEncoder(config)).Encode(nil, []byte(c.json)); !bytes.Equal(got, unhex(c.record)) {
			t.Errorf("%s: got %x, %v; want %s", c.json, got, err, c.record)
		}
	}
}

func TestSchemaGUIDsInHeaders(t *testing.T) {
	server, registry := startRegistry(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		found, known := map[string]sr.Schema{
			"/schemas/guids/bd50852f-c3d1-4e90-92bc-cb4959d7fa44": cartSchema(spelledEntry),
			"/schemas/guids/6b2d96a5-8576-45d9-88d3-3fca764d3b6e": {Schema: looseNames},
		}[r.URL.Path]
		return known && json.NewEncoder(w).Encode(found) == nil
	})
	for _, c := range []struct {
		format               Format
		header, record, json string
	}{
		{Protobuf, "01bd50852fc3d14e9092bccb4959d7fa44040002", "0a01611001", lineJSON},
		{Avro, "016b2d96a5857645d988d33fca764d3b6e", "54", `{"größe":42}`},
	} {
		decoder := must(NewDecoder(Config{Format: c.format, Registry: registry}))
		if got, err := decoder.Decode(nil, unhex(c.record), unhex(c.header)); string(got) != c.json {
			t.Errorf("got %s, %v; want %s", got, err, c.json)
		}
		_, err := decoder.Decode(nil, unhex(c.record), []byte("junk"))
		wantError(t, err, "neither an id nor a GUID")
	}
}

func TestEachBuiltInFileCanBeImported(t *testing.T) {
	files := must(fs.Glob(builtIn, "builtin/google/type/*.proto"))
	text := `syntax = "proto3"; message M { google.type.PostalAddress to = 1; }`
	for _, file := range files {
		text += `import "` + strings.TrimPrefix(file, "builtin/") + `";`
	}
	if _, err := NewDecoder(inline(t, Protobuf, text)); err != nil || len(files) != 17 {
		t.Errorf("%d files: %v", len(files), err)
	}
}

func TestANumberIsNotRoundedIntoAnother(t *testing.T) {
	for kind, value := range map[string]string{"long": "1.0000000000000000001", "double": "9007199254740993", "float": "16777217"} {
		_, err := must(NewEncoder(inline(t, Avro, recordOf(`{"name":"n","type":"`+kind+`"}`)))).Encode(nil, []byte(`{"n":`+value+`}`))
		wantError(t, err, value+" is not")
	}
}
