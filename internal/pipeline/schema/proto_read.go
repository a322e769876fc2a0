package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// Two bytes of input can be a message that takes hundreds in memory, so a record's values are
// counted before it is parsed. A message counts as messageWeight of them.
const (
	maxProtoValues = 1 << 20
	messageWeight  = 8
)

func (d *protoDefinition) reader(as definition) (convert, error) {
	wanted, _ := as.(*protoDefinition)
	return func(dst, record []byte) ([]byte, error) {
		descriptor, body, err := d.messageOf(record, wanted)
		if err != nil {
			return dst, err
		}
		budget := maxProtoValues
		if err := weigh(descriptor, body, 1, &budget); err != nil {
			return dst, err
		}
		if d.raw {
			return append(dst, body...), nil
		}
		message := dynamicpb.NewMessage(descriptor)
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(body, message); err != nil {
			return dst, fmt.Errorf("it is not a %s: %w", descriptor.FullName(), err)
		}
		w := newJSONWriter(dst, d.limit)
		if err := w.protoFields(message); err != nil {
			return dst, err
		}
		return w.Buf, nil
	}, nil
}

// messageOf reads the message indexes that end Confluent's header.
func (d *protoDefinition) messageOf(record []byte, wanted *protoDefinition) (message protoreflect.MessageDescriptor, body []byte, err error) {
	if !d.framed {
		message, err = d.chosen()
		return message, record, err
	}
	count, size := binary.Varint(record)
	if size <= 0 || count < 0 {
		return nil, nil, errors.New("its header lacks the Protobuf message indexes")
	}
	body, siblings := record[size:], d.file.Messages()
	// A count of zero is short for the one index 0.
	for range max(count, 1) {
		var index int64
		if count > 0 {
			index, size = binary.Varint(body)
			body = body[max(size, 0):]
		}
		if message = d.declared(siblings, index); size <= 0 || message == nil || message.IsMapEntry() {
			return nil, nil, errors.New("its header names a message that its schema lacks")
		}
		siblings = message.Messages()
	}
	name := message.FullName()
	if d.name != "" && message != d.message {
		return nil, nil, fmt.Errorf("it is a %s, and the pipeline reads %s", name, d.name)
	}
	if wanted != nil {
		if message = findMessage(wanted.file, name); message == nil {
			return nil, nil, fmt.Errorf("it is a %s, which the schema file lacks", name)
		}
	}
	return message, body, nil
}

// weigh checks the limits. It leaves other faults for the parser to name.
func weigh(message protoreflect.MessageDescriptor, body []byte, depth int, budget *int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	for *budget -= messageWeight; len(body) > 0 && *budget >= 0; *budget-- {
		number, kind, tagSize := protowire.ConsumeTag(body)
		if tagSize < 0 {
			return nil
		}
		size := protowire.ConsumeFieldValue(number, kind, body[tagSize:])
		if size < 0 {
			return nil
		}
		value, field := body[tagSize:tagSize+size], message.Fields().ByNumber(number)
		body = body[tagSize+size:]
		if field == nil || kind != protowire.BytesType && kind != protowire.StartGroupType {
			continue
		}
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		if field.Message() != nil {
			if err := weigh(field.Message(), value, depth+1, budget); err != nil {
				return err
			}
		} else if field.IsList() && field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind {
			*budget -= len(value)
		}
	}
	if *budget < 0 {
		return fmt.Errorf("%w: it holds more than %d values", ErrTooLarge, maxProtoValues)
	}
	return nil
}

// protoFields differs from protojson in what expressions and keys need: 64-bit integers are
// numbers, and equal messages give equal text.
func (w *jsonWriter) protoFields(message protoreflect.Message) error {
	if err := w.open('{'); err != nil {
		return err
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.HasPresence() && !field.HasDefault() && !message.Has(field) {
			continue
		}
		w.FieldStart(string(field.Name()))
		var err error
		switch value := message.Get(field); {
		case field.IsList():
			err = w.protoList(field, value.List())
		case field.IsMap():
			err = w.protoMap(field.MapValue(), value.Map())
		default:
			err = w.protoValue(field, value)
		}
		if err != nil {
			return inField(string(field.Name()), err)
		}
		w.Comma()
	}
	return w.close('}')
}

func (w *jsonWriter) protoList(field protoreflect.FieldDescriptor, list protoreflect.List) error {
	if err := w.open('['); err != nil {
		return err
	}
	for i := range list.Len() {
		if err := w.protoValue(field, list.Get(i)); err != nil {
			return err
		}
		w.Comma()
	}
	return w.close(']')
}

func (w *jsonWriter) protoMap(field protoreflect.FieldDescriptor, entries protoreflect.Map) error {
	if err := w.open('{'); err != nil {
		return err
	}
	var keys []protoreflect.MapKey
	for key := range entries.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
	for _, key := range keys {
		if err := w.text([]byte(key.String())); err != nil {
			return err
		}
		w.RawStr(":")
		if err := w.protoValue(field, entries.Get(key)); err != nil {
			return err
		}
		w.Comma()
	}
	return w.close('}')
}

func (w *jsonWriter) protoValue(field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return w.protoMessage(value.Message())
	case protoreflect.StringKind:
		return w.text([]byte(value.String()))
	case protoreflect.BytesKind:
		w.binary(value.Bytes())
	case protoreflect.BoolKind:
		w.Bool(value.Bool())
	case protoreflect.FloatKind:
		w.float(value.Float(), 32)
	case protoreflect.DoubleKind:
		w.float(value.Float(), 64)
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		w.UInt64(value.Uint())
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			w.Str(string(known.Name()))
		} else {
			w.Int32(int32(value.Enum()))
		}
	default:
		w.Int64(value.Int())
	}
	return w.checkSize()
}

func (w *jsonWriter) protoMessage(message protoreflect.Message) error {
	if inner := wrapped(message.Descriptor()); inner != nil {
		return w.protoValue(inner, message.Get(inner))
	}
	if !ownJSON(message.Descriptor()) {
		return w.protoFields(message)
	}
	text, err := protojson.Marshal(message.Interface())
	if err != nil {
		return err
	}
	// protojson varies its spaces on purpose.
	compact := bytes.NewBuffer(w.Buf)
	if err := json.Compact(compact, text); err != nil {
		return err
	}
	w.Buf = compact.Bytes()
	return w.checkSize()
}
