package wire

import "bytes"

// JSONBody returns the JSON in a Kafka key or value: what follows a byte-order mark, or the zero byte
// and schema id that Confluent's JSON Schema serializer puts first.
func JSONBody(data []byte) []byte {
	const framing = 5
	if len(data) > framing && data[0] == 0 {
		return data[framing:]
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF"))
}
