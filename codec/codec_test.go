package codec_test

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/semel/semel/codec"
	"github.com/semel/semel/codec/avro"
	"github.com/semel/semel/codec/protobuf"
	"github.com/semel/semel/topology"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// doubled runs a record, given in hex, through a step that changes it and a repartition topic.
func doubled[T any](t *testing.T, c topology.Codec[T], double func(T) T, record, header string) string {
	t.Helper()
	b := topology.New("codecs")
	topology.Map(topology.From(b, "in", c), double).Through(c).KeyBy(topology.Text("all", func(T) string { return "all" })).
		Dedup("seen", topology.Within(0)).To("out", c)
	driver := must(must(b.Build()).NewDriver(topology.DriverConfig{}))
	input := topology.Record{Value: must(hex.DecodeString(record))}
	if header != "" {
		input.Headers = []topology.Header{{Key: "__value_schema_id", Value: must(hex.DecodeString(header))}}
	}
	if err := driver.Send(input); err != nil {
		t.Fatal(err)
	}
	if output := driver.Outputs()[0]; output.Reason == "" {
		return fmt.Sprintf("%x, %d headers", output.Value, len(output.Headers))
	}
	return "refused"
}

func TestCodecs(t *testing.T) {
	const priceSchema = `{"type":"record","name":"Price","fields":[{"name":"n","type":"long"},{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}`
	server := srfake.New()
	defer server.Close()
	server.SeedSchema("prices", 1, 1, sr.Schema{Schema: priceSchema})
	server.SeedSchema("spans", 1, 2, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; package google.protobuf; message Other {} message Duration { int64 seconds = 1; int32 nanos = 2; }`})
	registry := codec.Registry{URLs: []string{server.URL()}}

	type price struct {
		N      int64       `json:"n"`
		Amount json.Number `json:"amount"`
	}
	prices := func(config avro.Config, record, header string) string {
		return doubled(t, must(avro.Codec[price](config)), func(p price) price { return price{2 * p.N, p.Amount} }, record, header)
	}
	spans := func(config protobuf.Config, record, header string) string {
		return doubled(t, must(protobuf.Codec[*durationpb.Duration](config)), func(d *durationpb.Duration) *durationpb.Duration { return durationpb.New(2 * d.AsDuration()) }, record, header)
	}
	for i, c := range [][2]string{
		{prices(avro.Config{Schema: priceSchema}, "020407cf", ""), "040407cf, 0 headers"},
		{prices(avro.Config{Registry: registry, Subject: "prices"}, "0000000001020407cf", ""), "0000000001040407cf, 0 headers"},
		{prices(avro.Config{Registry: registry, Subject: "prices"}, "020407cf", "0000000001"), "0000000001040407cf, 0 headers"},
		{spans(protobuf.Config{}, "0803", ""), "0806, 0 headers"},
		{spans(protobuf.Config{Registry: registry, Subject: "spans"}, "0803", "00000000020202"), "000000000202020806, 0 headers"},
		{spans(protobuf.Config{Registry: registry, Subject: "spans"}, "0000000002000803", ""), "refused"},
		{doubled(t, topology.Int64(), func(n int64) int64 { return 2 * n }, "ffffffffffffffff", ""), "fffffffffffffffe, 0 headers"},
		{doubled(t, topology.Int32(), func(n int32) int32 { return 2 * n }, "0000000100", ""), "refused"},
		{doubled(t, topology.String(), func(s string) string { return s + s }, "61", ""), "6161, 0 headers"},
	} {
		if c[0] != c[1] {
			t.Errorf("case %d: got %s, want %s", i, c[0], c[1])
		}
	}
}
