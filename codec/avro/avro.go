// Package avro is the topology.Codec of Avro records, bare or from a Confluent-compatible registry.
package avro

import (
	"encoding/json"

	"github.com/semel/semel/codec"
	"github.com/semel/semel/codec/internal/framing"
	"github.com/semel/semel/internal/pipeline/schema"
	"github.com/semel/semel/topology"
)

// Config names a schema. It needs a Schema, a Registry or both.
type Config struct {
	// Schema is the text of one. Beside a Registry it is the reader's schema, and a sink registers it.
	Schema   string
	Registry codec.Registry
	// Subject is where a sink finds or registers its schema. Without it, a codec with a Registry only decodes.
	Subject string
}

// Codec converts records as package encoding/json would their JSON form, so T has json tags. A timestamp
// fits a time.Time, bytes a []byte, and a decimal a json.Number. It calls no server until it is used.
func Codec[T any](config Config) (topology.Codec[T], error) {
	return framing.Codec(
		schema.Config{Format: schema.Avro, Text: config.Schema, Registry: schema.Registry(config.Registry), Subject: config.Subject},
		func(data []byte, into *T) error { return json.Unmarshal(data, into) },
		func(value T) ([]byte, error) { return json.Marshal(value) })
}
