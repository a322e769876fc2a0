//go:build integration

package operations

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/semel/semel/integration/harness"
)

const (
	flightAvro = `{"type": "record", "name": "Flight", "fields": [
		{"name": "scheduled", "type": {"type": "long", "logicalType": "timestamp-millis"}},
		{"name": "tailnum", "type": ["null", "string"]}, {"name": "origin", "type": "string"}]}`
	flightProto = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; message Unused {}
		message Flight { google.protobuf.Timestamp scheduled = 1; optional string tailnum = 2; string origin = 3; }`
	flightTime   = "time: {field: scheduled, format: rfc3339}"
	flightDedup  = "dedup: {name: aircraft, key: tailnum, within: 12h}"
	firstFlights = 20_780
	noTailnum    = 155
)

type flight struct {
	Scheduled time.Time `json:"scheduled" avro:"scheduled"`
	Tailnum   *string   `json:"tailnum"   avro:"tailnum"`
	Origin    string    `json:"origin"    avro:"origin"`
}

func (f flight) tail() string {
	if f.Tailnum == nil {
		return ""
	}
	return *f.Tailnum
}

func readFlights(t *testing.T) (flights []flight) {
	unzipped, err := gzip.NewReader(strings.NewReader(readFile(t, "examples/data/flights-2013-01.jsonl.gz")))
	harness.Check(t, err)
	text, err := io.ReadAll(unzipped)
	harness.Check(t, err)
	for line := range bytes.Lines(text) {
		flights = append(flights, fromJSON[flight](t, string(line)))
	}
	return flights
}

func summaryOf(t *testing.T, lines string) (summary []string) {
	for line := range strings.Lines(lines) {
		f := fromJSON[flight](t, line)
		summary = append(summary, fmt.Sprint(f.Scheduled.Unix(), f.tail(), f.Origin))
	}
	slices.Sort(summary)
	return summary
}

func TestFlightsInEveryFormat(t *testing.T) {
	files, flights := newJob(t), readFlights(t)
	files.source, files.step = flightTime, flightDedup
	wanted := summaryOf(t, files.semel("run", "--input", harness.Root(t)+"/examples/data/flights-2013-01.jsonl.gz").Want(0).Stdout)
	want(t, "the results of JSON Lines", len(wanted), firstFlights)

	var csv strings.Builder
	csv.WriteString("scheduled,tailnum,origin\n")
	for _, f := range flights {
		fmt.Fprintf(&csv, "%s,%s,%s\n", f.Scheduled.Format(time.RFC3339), f.tail(), f.Origin)
	}
	fromCSV := files.semel("run", "--input", harness.WriteFile(t, "flights.csv", csv.String())).Want(0)
	want(t, "CSV agreeing with JSON Lines", slices.Equal(summaryOf(t, fromCSV.Stdout), wanted), true)
	want(t, "the dead letters of CSV", strings.Count(fromCSV.Stderr, `"missing_key"`), noTailnum)

	avroSchema := avro.MustParse(flightAvro)
	for format, c := range map[string]struct {
		schema sr.Schema
		encode func(flight) ([]byte, error)
	}{
		"avro": {sr.Schema{Schema: flightAvro}, func(f flight) ([]byte, error) { return avro.Marshal(avroSchema, f) }},
		"protobuf": {sr.Schema{Schema: flightProto, Type: sr.TypeProtobuf}, func(f flight) ([]byte, error) {
			scheduled, err := proto.Marshal(timestamppb.New(f.Scheduled))
			message := []byte{2, 2} // One message index, which is 1, in zigzag form.
			for i, field := range [][]byte{scheduled, []byte(f.tail()), []byte(f.Origin)} {
				if len(field) > 0 {
					message = protowire.AppendBytes(protowire.AppendTag(message, protowire.Number(i+1), protowire.BytesType), field)
				}
			}
			return message, err
		}},
	} {
		t.Run(format, func(t *testing.T) {
			j, registry := newJob(t), srfake.New()
			t.Cleanup(registry.Close)
			registry.SeedSchema("flights-value", 1, 7, c.schema)
			var refusals atomic.Int32
			registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				down := refusals.Add(1) <= 3
				if down {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				return down
			})
			j.source, j.step = fmt.Sprintf("%s, keyed_by: tailnum, format: %s, schema: {registry: {url: %q}}", flightTime, format, registry.URL()), flightDedup
			var records []*kgo.Record
			asJSON := map[string]json.RawMessage{}
			for _, f := range flights {
				body, err := c.encode(f)
				harness.Check(t, err)
				value := "\x00\x00\x00\x00\x07" + string(body)
				records, asJSON[value] = append(records, harness.Record(f.tail(), value)), []byte(toJSON(t, f)+"\n")
			}
			j.kafka.Produce(j.input, records...)
			j.runToEnd()
			var passed strings.Builder
			for _, r := range j.kafka.Read(j.output) {
				passed.Write(asJSON[string(r.Value)]) // Only a record that kept its bytes is found.
			}
			want(t, "agreeing with JSON Lines", slices.Equal(summaryOf(t, passed.String()), wanted), true)
			want(t, "the dead letters", j.semel("dead-letters list", "--summary", "--json").Want(0).Stdout, fmt.Sprintf(`{"missing_key":%d}`+"\n", noTailnum))
		})
	}
}
