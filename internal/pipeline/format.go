package pipeline

import (
	"cmp"
	"slices"

	"github.com/semel/semel/internal/pipeline/schema"
)

func hasSchema(format string) bool {
	return format == string(schema.Avro) || format == string(schema.Protobuf)
}

func (s Schema) config(format string, maxSize int64) schema.Config {
	config := schema.Config{Format: schema.Format(format), File: s.File, Message: s.Message, Subject: s.Subject, MaxSize: int(maxSize)}
	if r := s.Registry; r != nil {
		config.Registry = schema.Registry{URLs: r.URLs, Username: r.Username, Password: r.Password.Reveal(), Token: r.Token.Reveal(), TLS: r.TLS}
	}
	return config
}

// SourceDecoder returns the decoder of an Avro or Protobuf source, and nil for JSON.
func (p *Pipeline) SourceDecoder() (*schema.Decoder, error) {
	if !hasSchema(p.Source.Format) || p.jsonInput {
		return nil, nil
	}
	return schema.NewDecoder(p.Source.Schema.config(p.Source.Format, p.Source.MaxRecordSize))
}

// SinkEncoder returns the encoder of an Avro or Protobuf sink, and nil for any other.
func (p *Pipeline) SinkEncoder(k KafkaSink) (*schema.Encoder, error) {
	if !hasSchema(k.Format) {
		return nil, nil
	}
	config := k.Schema.config(k.Format, p.Source.MaxRecordSize)
	config.Subject = cmp.Or(config.Subject, k.Topic+"-value")
	return schema.NewEncoder(config)
}

// ResultDecoder returns the decoder of the first Kafka sink's records, or nil if they are JSON.
func (p *Pipeline) ResultDecoder() (*schema.Decoder, error) {
	if len(p.Sink.Kafka) == 0 {
		return nil, nil
	}
	switch k := p.Sink.Kafka[0]; {
	case hasSchema(k.Format):
		return schema.NewDecoder(k.Schema.config(k.Format, p.Source.MaxRecordSize))
	case k.Format == "" && !slices.ContainsFunc(p.Steps, Step.rewrites):
		return p.SourceDecoder()
	}
	return nil, nil
}
