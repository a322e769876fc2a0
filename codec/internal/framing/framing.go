// Package framing makes a topology.Codec of a schema's decoder and encoder.
package framing

import (
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/pipeline/schema"
	"github.com/semel/semel/topology"
)

// Codec takes the functions between a value and the form that package schema converts records to.
func Codec[T any](config schema.Config, unmarshal func([]byte, *T) error, marshal func(T) ([]byte, error)) (c topology.Codec[T], _ error) {
	decoder, err := schema.NewDecoder(config)
	if err != nil {
		return c, err
	}
	decode := func(data, header []byte, into *T) error {
		plain, err := decoder.Decode(nil, data, header)
		if err != nil {
			return err
		}
		return unmarshal(plain, into)
	}
	c.Decode = func(data []byte, into *T) error { return decode(data, nil, into) }
	c.DecodeRecord = func(info topology.Info, data []byte, into *T) error {
		// The header is about the source's bytes, and not about those that Encode made for a repartition topic.
		if source := info.Value(); len(source) == len(data) && (len(data) == 0 || &source[0] == &data[0]) {
			return decode(data, info.Header(engine.ValueSchemaHeader), into)
		}
		return decode(data, nil, into)
	}
	if len(config.Registry.URLs) > 0 && config.Subject == "" {
		return c, nil
	}
	encoder, err := schema.NewEncoder(config)
	c.Encode = func(dst []byte, value T) ([]byte, error) {
		plain, err := marshal(value)
		if err != nil {
			return nil, err
		}
		return encoder.Encode(dst, plain)
	}
	return c, err
}
