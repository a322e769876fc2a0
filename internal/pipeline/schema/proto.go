package schema

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/linker"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// builtIn holds the files that registries know without a reference, besides Protobuf's own.
//
//go:embed builtin
var builtIn embed.FS

type protoDefinition struct {
	file protoreflect.FileDescriptor
	// message is nil unless the pipeline names one.
	message protoreflect.MessageDescriptor
	// name is what the pipeline calls its message.
	name        string
	framed, raw bool
	limit       int
	// spelledOut has the map entries that the text declares as messages.
	spelledOut map[protoreflect.FullName]bool
}

// parseProtoFile finds imports in the file's folder, and notes them as its references.
func (s *setup) parseProtoFile() (definition, error) {
	s.source.name = filepath.Base(s.File)
	parsed, err := s.parseProto(s.source, func(path string) (*source, error) {
		if !filepath.IsLocal(path) {
			return nil, errors.New("an import must lie in or below the schema file's folder")
		}
		return readSource(filepath.Join(filepath.Dir(s.File), path))
	})
	if err != nil {
		return nil, err
	}
	_, err = parsed.chosen()
	return parsed, err
}

func (s *setup) parseProto(root *source, load func(path string) (*source, error)) (*protoDefinition, error) {
	if root.name == "" {
		root.name = "(registered schema)"
	}
	sources := map[string]*source{}
	for queue := []*source{root}; len(queue) > 0; queue = queue[1:] {
		if sources[queue[0].name] == nil {
			sources[queue[0].name] = queue[0]
			queue = append(queue, queue[0].references...)
		}
	}
	spelledOut := map[protoreflect.FullName]bool{}
	find := protocompile.ResolverFunc(func(path string) (found protocompile.SearchResult, err error) {
		if sources[path] == nil {
			if text, err := builtIn.ReadFile("builtin/" + path); err == nil {
				return protocompile.SearchResult{Source: strings.NewReader(string(text))}, nil
			}
			if load == nil {
				return found, fmt.Errorf("%s: %w among the schema's references", path, fs.ErrNotExist)
			}
			loaded, err := load(path)
			if err != nil {
				return found, err
			}
			loaded.name, sources[path] = path, loaded
		}
		return withMapEntries(path, sources[path].text, spelledOut)
	})
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(find), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), root.name)
	if err != nil {
		return nil, err
	}
	if load != nil {
		noteImports(files[0], sources)
	}
	d := &protoDefinition{file: files[0], name: s.Message, framed: s.registry != nil, raw: s.Raw, limit: s.MaxSize, spelledOut: spelledOut}
	for _, name := range []string{s.Message, string(files[0].Package()) + "." + s.Message} {
		if d.message == nil {
			d.message = findMessage(files[0], protoreflect.FullName(name))
		}
	}
	return d, nil
}

func findMessage(file protoreflect.FileDescriptor, name protoreflect.FullName) protoreflect.MessageDescriptor {
	message, _ := file.(linker.File).FindDescriptorByName(name).(protoreflect.MessageDescriptor)
	return message
}

func noteImports(file protoreflect.FileDescriptor, sources map[string]*source) {
	importer := sources[file.Path()]
	if len(importer.references) > 0 {
		return
	}
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); sources[imported.Path()] != nil {
			importer.references = append(importer.references, sources[imported.Path()])
			noteImports(imported, sources)
		}
	}
}

// chosen returns the message that the pipeline names, or else the first.
func (d *protoDefinition) chosen() (protoreflect.MessageDescriptor, error) {
	switch {
	case d.message != nil:
		return d.message, nil
	case d.name != "":
		return nil, fmt.Errorf("the schema has no message %s", d.name)
	case d.file.Messages().Len() == 0:
		return nil, errors.New("the schema has no message")
	}
	return d.file.Messages().Get(0), nil
}

// ownJSON reports whether the message is a well-known type with a JSON form of its own.
func ownJSON(message protoreflect.MessageDescriptor) bool {
	return message.FullName().Parent() == "google.protobuf" &&
		slices.Contains([]protoreflect.Name{"Timestamp", "Duration", "Struct", "Value", "ListValue", "FieldMask"}, message.Name())
}

// wrapped returns the one field of a well-known wrapper such as Int64Value, or nil.
func wrapped(message protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	if message.ParentFile().Path() != "google/protobuf/wrappers.proto" {
		return nil
	}
	return message.Fields().ByNumber(1)
}
