// Package schema turns Avro and Protobuf records into JSON and back, by a schema from a file or
// from a Confluent-compatible registry.
package schema

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
)

// Format is a binary record format.
type Format string

// The formats.
const (
	Avro     Format = "avro"
	Protobuf Format = "protobuf"
)

const (
	defaultMaxSize = 16 << 20
	maxDepth       = 1000
)

// ErrTooLarge marks a record that is past a limit of size or nesting.
var ErrTooLarge = errors.New("too large")

var (
	errTooDeep   = fmt.Errorf("%w: nested more than %d levels deep", ErrTooLarge, maxDepth)
	errTruncated = errors.New("the record ends too early for its schema")
)

// Config names a schema. It needs a File, a Registry or both. With a Registry, records carry
// Confluent's header; without, they are bare.
type Config struct {
	Format Format
	// File is an .avsc or .proto file. Beside a Registry, it is the reader's schema for a Decoder,
	// and an Encoder registers it.
	File string
	// Text is the schema itself, in place of a File.
	Text string
	// Scalars lets an Avro schema be of any type, as a key's often is.
	Scalars bool
	// Raw leaves Protobuf messages in their own bytes, in place of JSON.
	Raw bool
	// Message names the Protobuf message. The default is the file's first or, for a Decoder with a
	// Registry, the one that each record names.
	Message  string
	Registry Registry
	// Subject is where an Encoder finds or registers its schema.
	Subject string
	// MaxSize bounds a record, in either form, in bytes. The default is 16 MiB.
	MaxSize int
}

// Registry says how to reach a schema registry.
type Registry struct {
	URLs                      []string
	Username, Password, Token string
	TLS                       *tls.Config
}

// source is the text of a schema, with those that it refers to.
type source struct {
	// name is the one that other schemas import it by.
	name, text string
	references []*source
}

// definition is a parsed schema.
type definition interface {
	// reader reads records written with this schema. As gives the wanted shape, or is nil.
	reader(as definition) (convert, error)
	writer() (*writer, error)
}

// convert appends the other form of a record to dst.
type convert func(dst, record []byte) ([]byte, error)

type writer struct {
	convert convert
	fields  []string
	// index is the Protobuf message's place in its file.
	index  []int
	header []byte
}

// setup is what a Decoder and an Encoder both start from.
type setup struct {
	Config
	registry *registry
	source   *source
	file     definition
}

func newSetup(c Config) (s setup, err error) {
	if c.MaxSize <= 0 {
		c.MaxSize = defaultMaxSize
	}
	s.Config = c
	switch {
	case c.Format != Avro && c.Format != Protobuf:
		return s, fmt.Errorf("the format %q has no schemas; use avro or protobuf", c.Format)
	case c.File == "" && c.Text == "" && len(c.Registry.URLs) == 0:
		return s, fmt.Errorf("%s needs a schema; name a file or a registry", c.Format)
	case c.Format == Avro && c.Message != "":
		return s, errors.New("only protobuf has messages; remove message")
	}
	if len(c.Registry.URLs) > 0 {
		if s.registry, err = newRegistry(c.Registry, c.Format); err != nil {
			return s, err
		}
	}
	switch {
	case c.Text != "":
		s.source = &source{text: c.Text}
	case c.File == "":
		return s, nil
	default:
		if s.source, err = readSource(c.File); err != nil {
			return s, err
		}
	}
	if c.Format == Avro {
		s.file, err = s.parseAvro(s.source)
	} else {
		s.file, err = s.parseProtoFile()
	}
	if err != nil {
		return s, fmt.Errorf("%s: %w", cmp.Or(c.File, "the schema"), err)
	}
	return s, nil
}

// parse parses a schema from the registry.
func (s *setup) parse(from *source) (definition, error) {
	if s.Format == Avro {
		return s.parseAvro(from)
	}
	return s.parseProto(from, nil)
}

// Ping checks that the registry, if there is one, answers and lets us in.
func (s *setup) Ping(ctx context.Context) error {
	if s.registry == nil {
		return nil
	}
	return s.registry.ping(ctx)
}

func tooLarge(limit int) error {
	return fmt.Errorf("%w: the record takes more than %d bytes, as it is or converted", ErrTooLarge, limit)
}

// fieldError says where in a record a fault lies.
type fieldError struct {
	path  string
	cause error
}

func (e *fieldError) Error() string { return "field " + e.path + ": " + e.cause.Error() }
func (e *fieldError) Unwrap() error { return e.cause }

func inField(name string, err error) error {
	const maxPath = 200
	if inner, ok := errors.AsType[*fieldError](err); ok {
		if len(inner.path) < maxPath {
			inner.path = name + "." + inner.path
		}
		return inner
	}
	return &fieldError{path: name, cause: err}
}
