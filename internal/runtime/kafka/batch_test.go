package kafka

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// Batches and their blocks are used again, and a record may be in either, or in neither.
func TestBatchesKeepRecordsOfEverySize(t *testing.T) {
	random, topic := rand.New(rand.NewPCG(19, 2)), &Topic{Partitions: 1}
	type filled struct {
		batch  *Batch
		values [][]byte
	}
	var open [3]filled
	for n := range 300 {
		f := &open[random.IntN(len(open))]
		if f.batch != nil {
			for i, want := range f.values {
				if got := f.batch.Records[i].Content().Value; !bytes.Equal(got, want) {
					t.Fatalf("round %d: record %d, of %d bytes, has changed", n, i, len(want))
				}
			}
			f.batch.Release()
		}
		*f = filled{batch: NewBatch()}
		for range 1 + random.IntN(5) {
			size := []int{100, batchBytes * 3 / 4, BlockSize, batchBytes}[random.IntN(4)] + random.IntN(9) - 4
			value := bytes.Repeat([]byte{byte(random.Uint32())}, size)
			f.batch.Add(topic, 0, nil, value)
			f.values = append(f.values, value)
		}
	}
}
