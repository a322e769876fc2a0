package schema

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/semel/semel/internal/engine"
)

func startRegistry(t *testing.T, options ...srfake.Option) (*srfake.Registry, Registry) {
	server := srfake.New(options...)
	t.Cleanup(server.Close)
	return server, Registry{URLs: []string{server.URL()}}
}

func fileText(path string) string { return string(must(os.ReadFile(path))) }

func TestFramingAgreesWithConfluentsClient(t *testing.T) {
	server, registry := startRegistry(t)
	order := sr.Schema{Type: sr.TypeProtobuf, Schema: fileText(protoFile.File), References: []sr.SchemaReference{{Name: "shop/buyer.proto", Subject: "buyer", Version: 1}}}
	server.SeedSchema("a", 1, 1, sr.Schema{Schema: fileText(avroFile.File)})
	server.SeedSchema("buyer", 1, 2, sr.Schema{Type: sr.TypeProtobuf, Schema: fileText("testdata/shop/buyer.proto")})
	server.SeedSchema("p", 1, 3, order)
	server.SeedSchema("q", 1, 4, order)
	for _, c := range []struct {
		config       Config
		record, json string
	}{
		{Config{Format: Avro, Subject: "a"}, avroOrder, avroOrderJSON},
		{Config{Format: Protobuf, Subject: "p", Message: "shop.Event.Order"}, protoOrder, protoOrderJSON},
		{Config{Format: Protobuf, Subject: "q"}, protoPing, `{"count":3}`},
	} {
		c.config.Registry = registry
		got, err := must(NewDecoder(Config{Format: c.config.Format, Registry: registry})).Decode([]byte("x"), unhex(c.record), nil)
		if string(got) != "x"+c.json {
			t.Errorf("got %s, %v; want %s", got, err, c.json)
		}
		got, err = must(NewEncoder(c.config)).Encode(nil, []byte(c.json))
		if !bytes.Equal(got, unhex(c.record)) {
			t.Errorf("got %x, %v; want %s", got, err, c.record)
		}
	}
	decoder := must(NewDecoder(Config{Format: Protobuf, Registry: registry, Message: "Event.Order"}))
	for record, want := range map[string]string{
		protoPing: "it is a shop.Ping", avroOrder: "is AVRO", "00000000030210": "message that its schema lacks",
		"0000000003": "lacks the Protobuf message indexes", "0000000063": "no schema 99", "00ffffffff00": "header", "7b7d": "header",
	} {
		_, err := decoder.Decode(nil, unhex(record), nil)
		if wantError(t, err, want); errors.Is(err, engine.ErrUnavailable) {
			t.Errorf("%s would stall the task", record)
		}
	}
}

func TestASchemaFileIsRegisteredWithItsImports(t *testing.T) {
	_, registry := startRegistry(t)
	config := protoFile
	config.Registry, config.Subject = registry, "orders-value"
	record := must(must(NewEncoder(config)).Encode(nil, []byte(protoOrderJSON)))
	if again := must(must(NewEncoder(config)).Encode(nil, []byte(protoOrderJSON))); !bytes.Equal(record, again) {
		t.Error("a second start registered another schema")
	}
	if got, err := must(NewDecoder(Config{Format: Protobuf, Registry: registry})).Decode(nil, record, nil); string(got) != protoOrderJSON {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEvolution(t *testing.T) {
	server, registry := startRegistry(t)
	server.SeedSchema("place", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Place","fields":[{"name":"city","type":"string"}]}`})
	server.SeedSchema("old", 1, 2, sr.Schema{References: []sr.SchemaReference{{Name: "Place", Subject: "place", Version: 1}}, Schema: recordOf(
		`{"name":"uid","type":"int"},{"name":"gone","type":"Place"},{"name":"kind","type":{"type":"enum","name":"K","symbols":["A","B"]}},{"name":"note","type":["null","string"]}`)})
	old := must(NewEncoder(Config{Format: Avro, Registry: registry, Subject: "old"}))
	config := inline(t, Avro, recordOf(`{"name":"id","aliases":["uid"],"type":["null","long"]},{"name":"note","type":"string"},
		{"name":"kind","type":{"type":"enum","name":"K","symbols":["A","OTHER"],"default":"OTHER"}},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"},"default":1000},{"name":"maybe","type":["null","int"],"default":null},
		{"name":"more","default":{"m":{"k":[1.5]},"f":"\u00ff","e":"A","n":null,"b":"\u00ff"},"type":{"type":"record","name":"M","fields":[{"name":"e","type":"K"},{"name":"b","type":"bytes","default":"\u00ff"},
			{"name":"n","type":["null","int"],"default":null},{"name":"f","type":{"type":"fixed","name":"F","size":1}},{"name":"m","type":{"type":"map","values":{"type":"array","items":"float"}}}]}}`))
	config.Registry = registry
	decoder := must(NewDecoder(config))
	got, err := decoder.Decode(nil, must(old.Encode(nil, []byte(`{"uid":7,"gone":{"city":"x"},"kind":"B","note":"n"}`))), nil)
	if want := `{"id":7,"kind":"OTHER","note":"n","at":"1970-01-01T00:00:01Z","maybe":null,"more":{"e":"A","b":"/w==","n":null,"f":"/w==","m":{"k":[1.5]}}}`; string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	_, err = decoder.Decode(nil, must(old.Encode(nil, []byte(`{"uid":7,"gone":{"city":"x"},"kind":"A"}`))), nil)
	wantError(t, err, "field note: it was written as null")

	server.SeedSchema("sloppy", 1, 4, sr.Schema{Schema: recordOf(`{"name":"a","type":"string","default":null}`)})
	if got, err := must(NewDecoder(Config{Format: Avro, Registry: registry})).Decode(nil, unhex("00000000040278"), nil); string(got) != `{"a":"x"}` {
		t.Errorf("an ill-typed default: got %s, %v", got, err)
	}

	server.SeedSchema("proto", 1, 3, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message M { int32 uid = 1; string gone = 2; }`})
	record := must(must(NewEncoder(Config{Format: Protobuf, Registry: registry, Subject: "proto"})).Encode(nil, []byte(`{"uid":7,"gone":"x"}`)))
	config = inline(t, Protobuf, `syntax = "proto3"; message First {} message M { int64 id = 1; bool added = 3; }`)
	config.Registry = registry
	if got, err := must(NewDecoder(config)).Decode(nil, record, nil); string(got) != `{"id":7,"added":false}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAFailingRegistryIsNeverTheRecordsFault(t *testing.T) {
	server, registry := startRegistry(t)
	server.SeedSchema("a", 1, 1, sr.Schema{Schema: fileText(avroFile.File)})
	config := Config{Format: Avro, Registry: registry, Subject: "a"}
	decoder, encoder := must(NewDecoder(config)), must(NewEncoder(config))
	calls := func() []error {
		_, err := decoder.Decode(nil, unhex(avroOrder), nil)
		return []error{err, encoder.Prepare()}
	}
	for status, body := range map[int]string{200: "{}", 202: "<html>", 401: "", 403: `{"error_code":40301}`, 404: `{"error_code":404}`, 429: "", 500: `{"error_code":50001}`} {
		server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
			return true
		})
		for _, err := range calls() {
			if !errors.Is(err, engine.ErrUnavailable) {
				t.Errorf("HTTP %d: got %v", status, err)
			}
		}
		server.ClearInterceptors()
	}
	if err := errors.Join(append(calls(), decoder.Ping(t.Context()))...); err != nil {
		t.Fatalf("once it is back: %v", err)
	}
	server.Close()
	if err := errors.Join(calls()...); err != nil {
		t.Errorf("a known schema needed the registry: %v", err)
	}
	if _, err := decoder.Decode(nil, unhex(protoPing), nil); !errors.Is(err, engine.ErrUnavailable) {
		t.Errorf("a closed port: got %v", err)
	}
}

func TestUnknownIDsDoNotDisplaceSchemas(t *testing.T) {
	server, registry := startRegistry(t, srfake.WithAuth("Bearer token"))
	server.SeedSchema("a", 1, 1, sr.Schema{Schema: fileText(avroFile.File)})
	var requests atomic.Int64
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { return requests.Add(1) < 0 })
	registry.Token = "token"
	decoder := must(NewDecoder(Config{Format: Avro, Registry: registry}))
	const ids = maxCachedSchemas + 100
	for id := 2; id <= ids; id++ {
		must(decoder.Decode(nil, unhex(avroOrder), nil))
		for range 2 {
			_, err := decoder.Decode(nil, []byte{0, 0, 0, byte(id >> 8), byte(id)}, nil)
			wantError(t, err, "has no schema")
		}
	}
	if len(decoder.known) != maxCachedSchemas || requests.Load() != ids {
		t.Errorf("%d cached after %d requests", len(decoder.known), requests.Load())
	}
}
