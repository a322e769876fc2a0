package schema

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/semel/semel/internal/base/jsonvalue"
)

func (d *protoDefinition) writer() (*writer, error) {
	descriptor, err := d.chosen()
	if err != nil {
		return nil, err
	}
	w := &writer{index: d.indexOf(descriptor), convert: func(dst, object []byte) ([]byte, error) {
		if d.raw {
			return append(dst, object...), nil
		}
		v, err := parseObject(object)
		if err != nil {
			return nil, err
		}
		message := dynamicpb.NewMessage(descriptor)
		if err := fillFields(message, v, 1); err != nil {
			return nil, err
		}
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, message)
	}}
	for i := range descriptor.Fields().Len() {
		field := descriptor.Fields().Get(i)
		w.fields = append(w.fields, string(field.Name()), field.JSONName())
	}
	return w, nil
}

func fillFields(message protoreflect.Message, object jsonvalue.Value, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	if !object.IsObject() {
		return mismatch(object, "an object")
	}
	fields := message.Descriptor().Fields()
	for name, v := range object.Parts {
		field := fields.ByName(protoreflect.Name(name))
		if field == nil {
			field = fields.ByJSONName(name)
		}
		if field == nil || v.IsNull() {
			continue
		}
		if err := fillField(message, field, v, depth); err != nil {
			return inField(name, err)
		}
	}
	return nil
}

func fillField(message protoreflect.Message, field protoreflect.FieldDescriptor, v jsonvalue.Value, depth int) error {
	switch {
	case field.IsList():
		if !v.IsArray() {
			return mismatch(v, "an array")
		}
		list := message.Mutable(field).List()
		for _, item := range v.Parts {
			value, err := toProto(field, item, depth)
			if err != nil {
				return err
			}
			list.Append(value)
		}
	case field.IsMap():
		if !v.IsObject() {
			return mismatch(v, "an object")
		}
		entries := message.Mutable(field).Map()
		for name, item := range v.Parts {
			key, err := toProto(field.MapKey(), jsonvalue.OfString(name), depth)
			if err != nil {
				return err
			}
			value, err := toProto(field.MapValue(), item, depth)
			if err != nil {
				return err
			}
			entries.Set(key.MapKey(), value)
		}
	default:
		if oneof := field.ContainingOneof(); oneof != nil && message.WhichOneof(oneof) != nil {
			return mismatch(v, "the only value of the oneof "+string(oneof.Name()))
		}
		value, err := toProto(field, v, depth)
		if err != nil {
			return err
		}
		message.Set(field, value)
	}
	return nil
}

func toProto(field protoreflect.FieldDescriptor, v jsonvalue.Value, depth int) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		message := dynamicpb.NewMessage(field.Message())
		return protoreflect.ValueOfMessage(message), fillMessage(message, v, depth+1)
	case protoreflect.StringKind:
		text, err := toString(v)
		return protoreflect.ValueOfString(text), err
	case protoreflect.BytesKind:
		data, err := toBytes(v)
		return protoreflect.ValueOfBytes(data), err
	case protoreflect.BoolKind:
		truth, err := toBool(v)
		return protoreflect.ValueOfBool(truth), err
	case protoreflect.FloatKind:
		f, err := toFloat(v, 32)
		return protoreflect.ValueOfFloat32(float32(f)), err
	case protoreflect.DoubleKind:
		f, err := toFloat(v, 64)
		return protoreflect.ValueOfFloat64(f), err
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		n, err := toUint(v, 32)
		return protoreflect.ValueOfUint32(uint32(n)), err
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		n, err := toUint(v, 64)
		return protoreflect.ValueOfUint64(n), err
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		n, err := toInt(v, 32)
		return protoreflect.ValueOfInt32(int32(n)), err
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByName(protoreflect.Name(v.Str())); known != nil {
			return protoreflect.ValueOfEnum(known.Number()), nil
		}
		n, err := toInt(v, 32)
		if err != nil {
			err = mismatch(v, "a value of "+string(field.Enum().Name()))
		}
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(n)), err
	}
	n, err := toInt(v, 64)
	return protoreflect.ValueOfInt64(n), err
}

func fillMessage(message *dynamicpb.Message, v jsonvalue.Value, depth int) error {
	descriptor := message.Descriptor()
	if inner := wrapped(descriptor); inner != nil {
		return fillField(message, inner, v, depth)
	}
	if !ownJSON(descriptor) {
		return fillFields(message, v, depth)
	}
	text := string(v.Raw())
	if millis, err := toInt(v, 64); err == nil && descriptor.Name() == "Timestamp" {
		text = strconv.Quote(time.UnixMilli(millis).UTC().Format(time.RFC3339Nano))
	}
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal([]byte(text), message); err != nil {
		return mismatch(v, "a "+string(descriptor.FullName()))
	}
	return nil
}
