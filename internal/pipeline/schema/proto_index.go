package schema

import (
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Confluent's header names a message by its place among those that the schema's text declares. A field of
// type map<…> declares none, though the compiler makes an entry message for it. Java's client registers that
// entry spelled out, with "option map_entry = true", and then it does count.

// withMapEntries hands a file to the compiler, which refuses that option in text, and notes the entries that have it.
func withMapEntries(path, text string, spelledOut map[protoreflect.FullName]bool) (found protocompile.SearchResult, _ error) {
	if !strings.Contains(text, "map_entry") {
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(path, strings.NewReader(text), handler)
	if err != nil {
		return found, err
	}
	parsed, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return found, err
	}
	found.Proto = parsed.FileDescriptorProto()
	markEntries(protoreflect.FullName(found.Proto.GetPackage()), found.Proto.MessageType, spelledOut)
	return found, nil
}

func markEntries(parent protoreflect.FullName, messages []*descriptorpb.DescriptorProto, spelledOut map[protoreflect.FullName]bool) {
	for _, message := range messages {
		name := parent.Append(protoreflect.Name(message.GetName()))
		markEntries(name, message.NestedType, spelledOut)
		for i, option := range message.GetOptions().GetUninterpretedOption() {
			if len(option.Name) == 1 && option.Name[0].GetNamePart() == "map_entry" {
				spelledOut[name] = option.GetIdentifierValue() == "true"
				message.Options.MapEntry = new(spelledOut[name])
				message.Options.UninterpretedOption = slices.Delete(message.Options.UninterpretedOption, i, i+1)
				break
			}
		}
	}
}

func (d *protoDefinition) isDeclared(message protoreflect.MessageDescriptor) bool {
	return !message.IsMapEntry() || d.spelledOut[message.FullName()]
}

// declared returns the message at a place, or nil.
func (d *protoDefinition) declared(siblings protoreflect.MessageDescriptors, index int64) protoreflect.MessageDescriptor {
	for i := range siblings.Len() {
		if message := siblings.Get(i); d.isDeclared(message) {
			if index--; index == -1 {
				return message
			}
		}
	}
	return nil
}

// indexOf is the path of a message through those that enclose it, as Confluent's header gives it.
func (d *protoDefinition) indexOf(message protoreflect.Descriptor) []int {
	if message.Parent() == nil {
		return nil
	}
	index := message.Index()
	if parent, nested := message.Parent().(protoreflect.MessageDescriptor); nested {
		for i := range message.Index() {
			if !d.isDeclared(parent.Messages().Get(i)) {
				index--
			}
		}
	}
	return append(d.indexOf(message.Parent()), index)
}
