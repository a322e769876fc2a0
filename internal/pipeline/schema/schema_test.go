package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// These bytes come from the serializers of confluent-kafka 2.16.2 for Python.
const (
	avroOrder  = "0000000001feffffffffffffffff0180c1dbcafdd88b06018ae7ce2004fb1e0206e4baac02084f736c6f000208000237020e04000000000000f83f060100020261cdcccc3d0000ff"
	protoOrder = "000000000304020208ffffffffffffffffff01120b08f8f4c8b106108094ef3a1a050a03e4baac20012a0bffffffffffffffffff01023207080715cdcccc3d42004a0200ff"
	protoPing  = "0000000004000803"

	avroOrderJSON = `{"id":9223372036854775807,"at":"2024-05-01T12:50:00.123456Z","day":"1969-12-31","opens":"09:30:00.005","price":-12.50,` +
		`"buyer":{"city":"京","friend":{"city":"Oslo","friend":null}},"state":"PAID","tags":["7",7,1.5,true],"weights":{"a":0.1},"hash":"AP8="}`
	protoOrderJSON = `{"order_id":18446744073709551615,"at":"2024-05-01T12:50:00.123456Z","buyer":{"city":"京"},"state":"PAID",` +
		`"amounts":[-9223372036854775808,1],"weights":{"7":0.1},"stock":0,"hash":"AP8=","gift":false,"others":[]}`
)

var (
	avroFile  = Config{Format: Avro, File: "testdata/order.avsc"}
	protoFile = Config{Format: Protobuf, File: "testdata/order.proto", Message: "Event.Order"}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func unhex(text string) []byte { return must(hex.DecodeString(text)) }

func inline(t testing.TB, format Format, text string) Config {
	path := filepath.Join(t.TempDir(), "schema")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Config{Format: format, File: path}
}

func recordOf(fields string) string { return `{"type":"record","name":"R","fields":[` + fields + `]}` }

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAvroValuesSurviveBothWays(t *testing.T) {
	logical := func(kind, name string) string { return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, kind, name) }
	const (
		decimal = `{"type":"fixed","name":"D","size":4,"logicalType":"decimal","precision":5,"scale":2}`
		shapes  = `[{"type":"record","name":"A","fields":[{"name":"a","type":"int"}]},{"type":"record","name":"B","fields":[{"name":"a","type":"int"},{"name":"b","type":"int"}]}]`
	)
	for _, c := range []struct{ kind, in, want string }{
		{logical("long", "timestamp-millis"), `1714567800001`, `"2024-05-01T12:50:00.001Z"`},
		{logical("long", "timestamp-millis"), `"1970-01-01T07:59:59.999+08:00"`, `"1969-12-31T23:59:59.999Z"`},
		{logical("long", "timestamp-millis"), `9223372036854775807`, `9223372036854775807`},
		{logical("long", "timestamp-nanos"), `1714567800000000001`, `"2024-05-01T12:50:00.000000001Z"`},
		{logical("long", "local-timestamp-millis"), `"2024-05-01 12:50:00"`, `"2024-05-01 12:50:00"`},
		{logical("long", "timestamp-millis"), `"yesterday"`, `field v: "yesterday" is not a time like`},
		{`["null","long"]`, `"9007199254740993"`, `9007199254740993`},
		{`"int"`, `12.0`, `12`},
		{`"int"`, `2147483648`, `not a whole number of 32 bits`},
		{`"long"`, `1.5`, `not a whole number`},
		{`"string"`, `1.50`, `"1.50"`},
		{`"string"`, `null`, `null is not a string`},
		{`"double"`, `"-Infinity"`, `"-Infinity"`},
		{decimal, `-1.28`, `-1.28`},
		{decimal, `"1e2"`, `100.00`},
		{decimal, `0.001`, `not a decimal(5,2)`},
		{decimal, `1000`, `not a decimal(5,2)`},
		{decimal, `1e999999999`, `not a decimal(5,2)`},
		{shapes, `{"a":1,"b":2}`, `{"a":1,"b":2}`},
		{shapes, `{"b":2}`, `of any type in the union`},
	} {
		config := inline(t, Avro, recordOf(`{"name":"v","type":`+c.kind+`}`))
		encoded, err := must(NewEncoder(config)).Encode(nil, []byte(`{"other":1,"v":`+c.in+`}`))
		if !json.Valid([]byte(c.want)) {
			wantError(t, err, c.want)
			continue
		}
		got, decodeErr := must(NewDecoder(config)).Decode(nil, encoded, nil)
		if string(got) != `{"v":`+c.want+`}` {
			t.Errorf("%s as %s: got %s, %v, %v; want %s", c.in, c.kind, got, err, decodeErr, c.want)
		}
	}
}

func TestProtobufTakesLooseJSON(t *testing.T) {
	encoder, decoder := must(NewEncoder(protoFile)), must(NewDecoder(protoFile))
	encoded := must(encoder.Encode(nil, []byte(`{"orderId":"7","at":1714567800001,"note":12,"state":9,"buyer":null,"other":1}`)))
	const want = `{"order_id":7,"at":"2024-05-01T12:50:00.001Z","state":9,"amounts":[],"weights":{},"note":"12","hash":"","gift":false,"others":[]}`
	if got := must(decoder.Decode(nil, encoded, nil)); string(got) != want {
		t.Errorf("got %s", got)
	}
	if empty := must(encoder.Encode(nil, []byte(`{}`))); empty == nil {
		t.Error("a message of defaults became null")
	}
	_, err := encoder.Encode(nil, []byte(`{"state":"LOST"}`))
	wantError(t, err, `field state: "LOST" is not a value of State`)
	if got := encoder.Lacks("gift", "is_deduplicated"); !slices.Equal(got, []string{"is_deduplicated"}) {
		t.Errorf("lacks %q", got)
	}
}

func TestProtobufWellKnownAndBuiltInTypes(t *testing.T) {
	config := inline(t, Protobuf, `syntax = "proto3";
		import "google/protobuf/struct.proto"; import "google/protobuf/duration.proto"; import "google/type/date.proto"; import "confluent/meta.proto";
		message M { google.protobuf.Struct s = 1; google.protobuf.Duration d = 2 [(confluent.field_meta) = {tags: "a"}]; google.type.Date day = 3; }`)
	const want = `{"s":{"a":[1,"x y",null],"b":true},"d":"1.500s","day":{"year":2024,"month":5,"day":1}}`
	if got := must(must(NewDecoder(config)).Decode(nil, must(must(NewEncoder(config)).Encode(nil, []byte(want))), nil)); string(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestLimits(t *testing.T) {
	deepProto := []byte{}
	for range 2 * maxDepth {
		deepProto = protowire.AppendBytes([]byte{0x12}, deepProto)
	}
	buyer := Config{Format: Protobuf, File: "testdata/shop/buyer.proto"}
	chain := inline(t, Avro, recordOf(`{"name":"next","type":["null","R"]}`))
	nulls := inline(t, Avro, recordOf(`{"name":"v","type":{"type":"array","items":"null"}}`))
	nulls.MaxSize = 1 << 20
	for name, c := range map[string]struct {
		config Config
		record []byte
	}{
		"deep Avro":      {chain, bytes.Repeat([]byte{2}, 1<<20)},
		"endless nulls":  {nulls, binary.AppendVarint(nil, 1<<60)},
		"long record":    {nulls, make([]byte, 2<<20)},
		"deep Protobuf":  {buyer, deepProto},
		"empty messages": {protoFile, bytes.Repeat([]byte{0x5a, 0}, 1<<20)},
	} {
		if _, err := must(NewDecoder(c.config)).Decode(nil, c.record, nil); !errors.Is(err, ErrTooLarge) || len(err.Error()) > 400 {
			t.Errorf("%s: got %.500v", name, err)
		}
	}
	twins := inline(t, Avro, recordOf(`{"name":"n","type":["null","R",{"type":"record","name":"S","fields":[{"name":"n","type":["null","R","S"]}]}]}`))
	twins.MaxSize = 1 << 16
	intricate := strings.Repeat(`{"n":`, 60) + "1" + strings.Repeat("}", 60)
	if _, err := must(NewEncoder(twins)).Encode(nil, []byte(intricate)); !errors.Is(err, ErrTooLarge) {
		t.Errorf("nested unions: got %v", err)
	}
}

func TestBadConfigs(t *testing.T) {
	for want, config := range map[string]Config{
		"name a file or a registry": {Format: Avro},
		"is not JSON":               {Format: Avro, File: protoFile.File},
		"needs a record":            inline(t, Avro, `"string"`),
		"no message Nope":           {Format: Protobuf, File: protoFile.File, Message: "Nope"},
		"schema:2:1: syntax error":  inline(t, Protobuf, "syntax = \"proto3\"\nmessage M {}"),
		"below the schema file":     inline(t, Protobuf, `syntax = "proto3"; import "../x.proto";`),
		"as username and password":  {Format: Avro, Registry: Registry{URLs: []string{"http://me:secret@registry.invalid"}}},
	} {
		_, err := NewDecoder(config)
		wantError(t, err, want)
	}
	_, err := must(NewDecoder(protoFile)).Decode(nil, unhex(protoOrder), nil)
	wantError(t, err, "name the registry")
}

// checkRecord asserts that whatever decodes is JSON, and still decodes once it is encoded again.
func checkRecord(t *testing.T, decoder *Decoder, encoder *Encoder, record []byte) bool {
	first, err := decoder.Decode(nil, record, nil)
	if err != nil {
		return false
	}
	if !json.Valid(first) {
		t.Fatalf("%x gave %s", record, first)
	}
	if encoded, err := encoder.Encode(nil, first); err == nil {
		if _, err := decoder.Decode(nil, encoded, nil); err != nil {
			t.Fatalf("%s was encoded as %x: %v", first, encoded, err)
		}
	}
	return true
}

var bareOrders = []struct {
	config Config
	record []byte
}{{avroFile, unhex(avroOrder)[5:]}, {protoFile, unhex(protoOrder)[8:]}}

func TestDamagedRecordsAreRefusedOrValid(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, c := range bareOrders {
		decoder, encoder, decoded := must(NewDecoder(c.config)), must(NewEncoder(c.config)), 0
		for range 3000 {
			record := slices.Clone(c.record)
			record[random.IntN(len(record))] = byte(random.Uint32())
			if checkRecord(t, decoder, encoder, record) {
				decoded++
			}
		}
		if decoded < 300 || decoded > 2700 {
			t.Errorf("%s: %d of 3000 damaged records decoded", c.config.Format, decoded)
		}
	}
	decoder := must(NewDecoder(avroFile))
	for size := range len(bareOrders[0].record) {
		if _, err := decoder.Decode(nil, bareOrders[0].record[:size], nil); err == nil {
			t.Errorf("the first %d bytes passed for a record", size)
		}
	}
}

func FuzzRecords(f *testing.F) {
	var decoders []*Decoder
	var encoders []*Encoder
	for _, c := range bareOrders {
		decoders, encoders = append(decoders, must(NewDecoder(c.config))), append(encoders, must(NewEncoder(c.config)))
		f.Add(c.record)
	}
	f.Add([]byte(avroOrderJSON))
	f.Add([]byte(protoOrderJSON))
	f.Fuzz(func(t *testing.T, data []byte) {
		for i, decoder := range decoders {
			checkRecord(t, decoder, encoders[i], data)
			if encoded, err := encoders[i].Encode(nil, data); err == nil && !checkRecord(t, decoder, encoders[i], encoded) {
				t.Fatalf("%s was encoded as %x, which does not decode", data, encoded)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, c := range bareOrders {
		b.Run(string(c.config.Format), func(b *testing.B) {
			decoder, out := must(NewDecoder(c.config)), []byte(nil)
			b.ReportAllocs()
			for b.Loop() {
				out = must(decoder.Decode(out[:0], c.record, nil))
			}
		})
	}
}
