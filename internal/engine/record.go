package engine

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// The headers that semel adds to dead letters. Results have the last.
const (
	ReasonHeader = "semel-reason"
	DetailHeader = "semel-detail"
	SourceHeader = "semel-source"
)

// DeleteHeader marks a null record of the results topic that removes a row. It holds that row.
const DeleteHeader = "semel-delete"

// The headers in which Confluent's serializers may name a record's schemas.
const (
	KeySchemaHeader   = "__key_schema_id"
	ValueSchemaHeader = "__value_schema_id"
)

// TruncatedNote is in the detail of a dead letter that lacks some of its record.
const TruncatedNote = "; truncated from "

// Record is a Kafka record. A nil Key or Value is null.
type Record struct {
	Key, Value []byte
	Headers    []Header
	// Timestamp is negative if the record has none.
	Timestamp int64
	Offset    int64
}

// Header is a Kafka record header.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header with a name, as Kafka's clients do, or nil.
func (r *Record) Header(name string) []byte {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}

// Clone returns a record that shares no memory with this one.
func (r *Record) Clone() Record {
	clone := Record{Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Timestamp: r.Timestamp, Offset: r.Offset}
	for _, h := range r.Headers {
		clone.Headers = append(clone.Headers, Header{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
	}
	return clone
}

// Origin is the place that a record came from.
type Origin struct {
	// Topic may be empty if Offset is negative.
	Topic     string
	Partition int32
	// Offset is negative for a record that no single input gave, such as a window's result.
	Offset int64
}

// ParseSource reads the value of a SourceHeader. The topic is empty if it names no record.
func ParseSource(source string) Origin {
	topic, place, _ := strings.Cut(source, "/")
	first, second, _ := strings.Cut(place, "/")
	partition, partitionErr := strconv.ParseUint(first, 10, 31)
	offset, offsetErr := strconv.ParseUint(second, 10, 63)
	if partitionErr != nil || offsetErr != nil {
		return Origin{Offset: -1}
	}
	return Origin{Topic: topic, Partition: int32(partition), Offset: int64(offset)}
}
