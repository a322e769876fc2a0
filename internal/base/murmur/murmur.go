// Package murmur places a key as Java's producer does.
package murmur

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// sticky keeps no state for records that have a key.
var sticky = kgo.StickyKeyPartitioner(nil).ForTopic("")

// Partitioner serves one goroutine. It holds the record that franz-go wants, so that a key costs no allocation.
type Partitioner struct{ keyed kgo.Record }

// Of returns the partition of a key, which is not nil.
func (p *Partitioner) Of(key []byte, partitions int32) int32 {
	p.keyed.Key = key
	partition := sticky.Partition(&p.keyed, int(partitions))
	p.keyed.Key = nil
	return int32(partition)
}

var partitioners = sync.Pool{New: func() any { return new(Partitioner) }}

// Of is Partitioner.Of for any goroutine.
func Of(key []byte, partitions int32) int32 {
	p := partitioners.Get().(*Partitioner)
	defer partitioners.Put(p)
	return p.Of(key, partitions)
}
