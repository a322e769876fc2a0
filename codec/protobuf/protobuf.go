// Package protobuf is the topology.Codec of Protobuf messages, bare or from a Confluent-compatible registry.
package protobuf

import (
	"google.golang.org/protobuf/proto"

	"github.com/semel/semel/codec"
	"github.com/semel/semel/codec/internal/framing"
	"github.com/semel/semel/internal/pipeline/schema"
	"github.com/semel/semel/topology"
)

// Config says how messages are framed. With the zero value they are bare.
type Config struct {
	Registry codec.Registry
	// Subject is where a sink finds its schema. Without it, a codec with a Registry only decodes.
	Subject string
	// File is a .proto file for a sink to register. Without it, the subject's latest schema is used.
	File string
}

// Codec converts messages of a generated type, such as *pb.Order. A record whose header names another
// message is refused. It calls no server until it is used.
func Codec[M proto.Message](config Config) (topology.Codec[M], error) {
	var none M
	kind, options := none.ProtoReflect().Type(), proto.MarshalOptions{Deterministic: true}
	unmarshal := func(data []byte, into *M) error {
		*into = kind.New().Interface().(M)
		return proto.Unmarshal(data, *into)
	}
	if len(config.Registry.URLs) == 0 {
		return topology.Codec[M]{Decode: unmarshal, Encode: func(dst []byte, m M) ([]byte, error) { return options.MarshalAppend(dst, m) }}, nil
	}
	return framing.Codec(schema.Config{
		Format: schema.Protobuf, Raw: true, File: config.File, Message: string(kind.Descriptor().FullName()),
		Registry: schema.Registry(config.Registry), Subject: config.Subject,
	}, unmarshal, func(m M) ([]byte, error) { return options.Marshal(m) })
}
