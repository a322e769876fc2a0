package kafka

import (
	"hash/crc32"
	"hash/fnv"

	"github.com/semel/semel/internal/base/murmur"
)

// Partitioner is how a producer picks the partition of a key.
type Partitioner struct {
	Name string
	Of   func(key []byte, partitions int32) int32
}

// Partitioners are the defaults of the common clients: Java's and franz-go's, librdkafka's, and Sarama's.
var Partitioners = []Partitioner{
	{"murmur2", murmur.Of},
	{"crc32", func(key []byte, n int32) int32 { return int32(crc32.ChecksumIEEE(key) % uint32(n)) }},
	{"fnv1a", func(key []byte, n int32) int32 {
		hash := fnv.New32a()
		hash.Write(key)
		partition := int32(hash.Sum32()) % n
		return max(partition, -partition)
	}},
}
