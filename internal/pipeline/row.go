package pipeline

import "github.com/semel/semel/internal/pipeline/codec"

// maxKeptBuffer keeps one huge record from holding its memory for good.
const maxKeptBuffer = 16 << 10

// row is the value that passes from step to step. The engine reuses a source's rows from batch to
// batch, and each keeps its buffer and the row that is made from it, so records cost no allocation.
type row struct {
	codec.Record
	buffer []byte
	// next lists, through sibling, the rows that were made from this one: one for each line of steps that
	// shares it. Layout tells them apart.
	next, sibling *row
	layout        *codec.Layout
	// kafka is set only in a pipeline whose expressions read it.
	kafka kafkaRecord
	// dropped marks a result that a filter refused, on its way to delete its row in a database.
	dropped bool
	// paired says that a join has taken the row that derived gives.
	paired  bool
	repeats repeats
}

// repeats says which bounds of a window's result are written as an earlier window's were.
type repeats struct{ start, end bool }

func (r *row) context(now int64) codec.Context { return codec.Context{Now: now, Kafka: &r.kafka} }

// derived returns the row for what a step makes of this one, given the layout that only that step writes.
func (r *row) derived(layout *codec.Layout) *row {
	out := r.next
	for out != nil && out.layout != layout {
		out = out.sibling
	}
	if out == nil {
		out = &row{sibling: r.next, layout: layout}
		r.next = out
	}
	if out.dropped, out.paired, out.repeats = r.dropped, false, r.repeats; r.kafka.reader != nil {
		out.kafka = r.kafka
	}
	return out
}

// pairing is derived for a record that may be in several pairs, of which only the first can have that row.
func (r *row) pairing(layout *codec.Layout) *row {
	if r.paired {
		return new(row)
	}
	out := r.derived(layout)
	r.paired, out.dropped, out.repeats = true, false, repeats{}
	return out
}

// room returns the row's buffer, emptied.
func (r *row) room() []byte {
	if cap(r.buffer) > maxKeptBuffer {
		return nil
	}
	return r.buffer[:0]
}

// set makes the row an object that a step wrote into its room, and finds the fields of later steps.
func (r *row) set(object []byte, later *codec.Layout) error {
	if r.buffer, r.JSON = object, object; later.Empty() {
		return nil
	}
	return later.Scan(&r.Record, object)
}

func reuse(slot **row) *row {
	if *slot == nil {
		*slot = new(row)
	}
	(*slot).dropped, (*slot).paired = false, false
	return *slot
}

func appendRow(dst []byte, r *row) ([]byte, error) { return append(dst, r.JSON...), nil }
