package schema

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"time"

	"github.com/go-faster/jx"
	"github.com/hamba/avro/v2"
)

// avroDefinition is parsed by hamba/avro. Its values are walked here, because that library's
// generic decoder has no bound on nesting and allocates for each of them.
type avroDefinition struct {
	root    avro.Schema
	limit   int
	scalars bool
}

// Registries hold schemas with names such as my-server.shop, which Java's clients have long let pass.
func init() { avro.SkipNameValidation = true }

func (s *setup) parseAvro(from *source) (definition, error) {
	root, err := parseAvroInto(&avro.SchemaCache{}, from, map[*source]bool{})
	if err != nil {
		return nil, err
	}
	root = deref(root)
	if root.Type() != avro.Record && root.Type() != avro.Union && !s.Scalars {
		return nil, fmt.Errorf("the schema describes a %s; semel needs a record, or a union of records", root.Type())
	}
	return &avroDefinition{root: root, limit: s.MaxSize, scalars: s.Scalars}, nil
}

func parseAvroInto(names *avro.SchemaCache, from *source, done map[*source]bool) (avro.Schema, error) {
	for _, reference := range from.references {
		if !done[reference] {
			done[reference] = true
			if _, err := parseAvroInto(names, reference, done); err != nil {
				return nil, err
			}
		}
	}
	parsed, err := avro.ParseWithCache(from.text, "", names)
	if err != nil && !jx.Valid([]byte(from.text)) {
		// The library would quote the whole text as the name of an unknown type.
		return nil, errors.New("it is not JSON, which an Avro schema is")
	}
	return parsed, err
}

var defaultKey = regexp.MustCompile(`"default"\s*:`)

// hideDefaults is for a writer's schema. Reading never uses its defaults, and registries hold many
// schemas with ill-typed ones, which the library refuses.
func hideDefaults(s *source, done map[*source]bool) {
	if done[s] {
		return
	}
	done[s], s.text = true, defaultKey.ReplaceAllString(s.text, `"unused":`)
	for _, reference := range s.references {
		hideDefaults(reference, done)
	}
}

func deref(s avro.Schema) avro.Schema {
	if ref, ok := s.(*avro.RefSchema); ok {
		return ref.Schema()
	}
	return s
}

// clock is a logical type that counts units since 1970, or since midnight.
type clock struct {
	unit   time.Duration
	layout string
}

const (
	day         = 24 * time.Hour
	localLayout = "2006-01-02 15:04:05.999999999"
	timeLayout  = "15:04:05.999999999"
)

var clocks = map[avro.LogicalType]clock{
	avro.Date:                 {day, time.DateOnly},
	avro.TimeMillis:           {time.Millisecond, timeLayout},
	avro.TimeMicros:           {time.Microsecond, timeLayout},
	avro.TimestampMillis:      {time.Millisecond, time.RFC3339Nano},
	avro.TimestampMicros:      {time.Microsecond, time.RFC3339Nano},
	"timestamp-nanos":         {time.Nanosecond, time.RFC3339Nano},
	avro.LocalTimestampMillis: {time.Millisecond, localLayout},
	avro.LocalTimestampMicros: {time.Microsecond, localLayout},
	"local-timestamp-nanos":   {time.Nanosecond, localLayout},
}

func clockOf(s avro.Schema) (clock, bool) {
	primitive, ok := s.(*avro.PrimitiveSchema)
	if !ok {
		return clock{}, false
	}
	// The library keeps a logical type that it does not know as a property.
	name, _ := primitive.Prop("logicalType").(string)
	if primitive.Logical() != nil {
		name = string(primitive.Logical().Type())
	}
	found, ok := clocks[avro.LogicalType(name)]
	return found, ok
}

// at returns false for a count that the layout cannot show.
func (c clock) at(count int64) (time.Time, bool) {
	const firstSecond, lastSecond = -62135596800, 253402300799 // the years 1 to 9999
	seconds, nanos := int64(int32(count))*int64(day/time.Second), int64(0)
	if c.unit != day {
		perSecond := int64(time.Second / c.unit)
		seconds, nanos = count/perSecond, count%perSecond*int64(c.unit)
	}
	if c.layout == timeLayout {
		return time.Unix(seconds, nanos), count >= 0 && count < int64(day/c.unit)
	}
	return time.Unix(seconds, nanos), seconds > firstSecond && seconds <= lastSecond
}

// count is the inverse of at. It drops what is finer than the unit.
func (c clock) count(text string) (int64, bool) {
	t, err := time.Parse(c.layout, text)
	switch {
	case err != nil:
		return 0, false
	case c.layout == timeLayout:
		t = t.AddDate(1970, 0, 0)
	case c.unit == day:
		return t.Unix() / int64(day/time.Second), true
	case c.unit == time.Nanosecond:
		return t.UnixNano(), time.Unix(0, t.UnixNano()).Equal(t)
	}
	return t.Unix()*int64(time.Second/c.unit) + int64(t.Nanosecond())/int64(c.unit), true
}

// maxDecimalDigits keeps the quadratic conversions of a decimal cheap.
const maxDecimalDigits = 1000

func decimalOf(s avro.Schema) *avro.DecimalLogicalSchema {
	if typed, ok := s.(avro.LogicalTypeSchema); ok {
		if decimal, ok := typed.Logical().(*avro.DecimalLogicalSchema); ok && decimal.Precision() <= maxDecimalDigits {
			return decimal
		}
	}
	return nil
}

func powerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}
