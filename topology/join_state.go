package topology

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/engine/statekey"
	"github.com/semel/semel/internal/engine/wire"
	"github.com/semel/semel/state"
)

// Stores cannot list the keys with a prefix. So a join cuts time into buckets, and keeps for each key, side
// and bucket a header, and the records numbered from 0. A record writes its own entry and one header,
// however hot its key. A bucket is as wide as the interval, so a record's partners lie in the end of one
// and the start of the next, and the headers alone tell whether it has any.
//
// Most buckets get one record. While it is the only one it stays in the header, which halves the entries.

// mostInHeader is the size above which a record has its own entry from the start.
const mostInHeader = 1 << 10

// These name a side in state keys and tags.
const (
	leftSide  = 'l'
	rightSide = 'r'
)

type joinShape struct {
	kind                 JoinKind
	before, after, grace int64
}

func opposite(side byte) byte { return leftSide + rightSide - side }

func (j *joinShape) width() int64 { return j.before + j.after + 1 }

func (j *joinShape) bucket(t int64) int64 {
	bucket := t / j.width()
	if t < bucket*j.width() {
		return bucket - 1
	}
	return bucket
}

// buckets gives those of the first and last of a record's partners.
func (j *joinShape) buckets(first, last int64) (from, to int64) {
	if from = j.bucket(first); last < (from+1)*j.width() {
		return from, from
	}
	return from, from + 1
}

// partners gives the first and last time of those that a record pairs with.
func (j *joinShape) partners(side byte, t int64) (first, last int64) {
	if side == leftSide {
		return t - j.before, t + j.after
	}
	return t - j.after, t + j.before
}

// settles is the stream time at which each of a record's partners has come or is late.
func (j *joinShape) settles(side byte, t int64) int64 {
	_, last := j.partners(side, t)
	return last + j.grace + 1
}

// givesAlone reports whether a side's records come out when they find no other.
func (j *joinShape) givesAlone(side byte) bool {
	return j.kind == Outer || side == leftSide && j.kind != Inner
}

// hold is how far behind stream time the earliest result may lie.
func (j *joinShape) hold() (hold int64) {
	hold = j.grace
	for _, side := range []byte{leftSide, rightSide} {
		if j.givesAlone(side) {
			hold = max(hold, j.settles(side, 0)-1)
		}
	}
	return hold
}

func appendHeaderKey(name []byte, side byte, bucket int64) []byte {
	return statekey.AppendNumber(append(name, statekey.Separator, side), bucket)
}

// joinHeader describes the records of one key, side and bucket.
type joinHeader struct {
	count, first, last int64
	// largest is the size of the largest entry.
	largest int64
	// only is the bucket's one record, if that has no entry of its own.
	only []byte
}

func (h *joinHeader) parse(value []byte) bool {
	r := wire.NewReader(value)
	h.count, h.first = r.Int(), r.Int()
	h.last, h.largest = h.first+r.Int(), r.Int()
	if h.count == 1 {
		h.only = r.Rest()
	}
	return r.Done()
}

func (h *joinHeader) append(dst []byte) []byte {
	for _, number := range [...]int64{h.count, h.first, h.last - h.first, h.largest} {
		dst = binary.AppendVarint(dst, number)
	}
	return append(dst, h.only...)
}

func (h *joinHeader) overlaps(first, last int64) bool {
	return h.count > 0 && h.last >= first && h.first <= last
}

// joinState reads and writes the entries of the current key.
type joinState struct {
	*joinShape
	scope      *flow.Scope
	key, value []byte
	// spelled has the latest buckets as parts of keys. A record needs up to three in a row, many times over.
	spelled [4]struct {
		bucket int64
		part   []byte
	}
}

func (j *joinState) headerKey(side byte, bucket int64) []byte {
	known := &j.spelled[bucket&3]
	if known.part == nil || known.bucket != bucket {
		known.bucket, known.part = bucket, statekey.AppendNumber(known.part[:0], bucket)
	}
	j.key = append(append(append(j.key[:0], j.scope.Name...), statekey.Separator, side), known.part...)
	return j.key
}

func (j *joinState) recordKey(side byte, bucket, n int64) []byte {
	j.key = statekey.AppendNumber(j.headerKey(side, bucket), n)
	return j.key
}

func (j *joinState) header(side byte, bucket int64) (h joinHeader) {
	if e, found := j.scope.Get(j.headerKey(side, bucket)); found && !h.parse(e.Value) {
		_ = j.scope.Damaged(j.key) // That ends the task.
		return joinHeader{}
	}
	return h
}

// wantPartners announces the headers that firstPartner reads.
func (j *joinState) wantPartners(side byte, t int64) {
	first, last := j.partners(side, t)
	for bucket, end := j.buckets(first, last); bucket <= end; bucket++ {
		j.scope.Want(j.headerKey(opposite(side), bucket))
	}
}

// firstPartner returns the first bucket in which a record has one.
func (j *joinState) firstPartner(side byte, t int64) (bucket int64, found bool) {
	first, last := j.partners(side, t)
	for bucket, end := j.buckets(first, last); bucket <= end; bucket++ {
		if h := j.header(opposite(side), bucket); h.overlaps(first, last) {
			return bucket, true
		}
	}
	return 0, false
}

// add enters a record in its header, and returns its number. A nil record is only counted.
func (j *joinState) add(side byte, t int64, record []byte) (n int64) {
	bucket := j.bucket(t)
	h := j.header(side, bucket)
	next := joinHeader{count: h.count + 1, first: t, last: t, largest: max(h.largest, int64(len(record)))}
	if h.count > 0 {
		next.first, next.last = min(h.first, t), max(h.last, t)
	} else if len(record) <= mostInHeader {
		next.only, record = record, nil
	}
	j.value = next.append(j.value[:0])
	// It lasts until every record that could pair with one of its own has settled.
	j.scope.Put(state.Entry{Key: j.key, Value: j.value, Expiry: (bucket+2)*j.width() + j.grace, Flags: state.FixedExpiry})
	j.putRecord(side, h.first, 0, j.onlyRecord(side, &h))
	j.putRecord(side, t, h.count, record)
	return h.count
}

func (j *joinState) putRecord(side byte, t, n int64, record []byte) {
	if len(record) > 0 {
		j.value = append(binary.AppendVarint(j.value[:0], t), record...)
		j.scope.Put(state.Entry{Key: j.recordKey(side, j.bucket(t), n), Value: j.value, Expiry: j.settles(side, t), Flags: state.FixedExpiry})
	}
}

// onlyRecord lets a header's record expire when an entry of its own would.
func (j *joinState) onlyRecord(side byte, h *joinHeader) []byte {
	if j.scope.Expired(j.settles(side, h.first)) {
		return nil
	}
	return h.only
}

// record returns none for one that has settled. Only the first of a bucket needs the header.
func (j *joinState) record(side byte, bucket int64, h *joinHeader, n int64) (t int64, record []byte) {
	if len(h.only) > 0 {
		return h.first, j.onlyRecord(side, h)
	}
	e, found := j.scope.Get(j.recordKey(side, bucket, n))
	t, size := binary.Varint(e.Value)
	if found && size <= 0 {
		_ = j.scope.Damaged(j.key) // That ends the task.
		return 0, nil
	}
	return t, e.Value[size:]
}

// fetch reads a run of records together.
func (j *joinState) fetch(side byte, bucket int64, h *joinHeader, from, to int64) {
	if j.scope.Expect(int((to - from) * h.largest)); len(h.only) == 0 {
		j.scope.Fetch(int(to-from), func(i int) []byte { return j.recordKey(side, bucket, from+int64(i)) })
	}
}

// bucketsInspected is how many buckets inspect looks at, up to the latest at least.
const bucketsInspected = 2048

func (j *joinShape) inspect(step string) func(engine.KeyQuery) (*engine.KeyState, error) {
	return func(q engine.KeyQuery) (*engine.KeyState, error) {
		name := slices.Clip(statekey.AppendName(nil, step, q.Key))
		from := max(j.bucket(max(q.StreamTime, -1<<60)-j.grace)-1, j.bucket(max(q.Latest, -1<<60))-bucketsInspected+2)
		var keys [][]byte
		for bucket := from; bucket < from+bucketsInspected; bucket++ {
			keys = append(keys, appendHeaderKey(name, leftSide, bucket), appendHeaderKey(name, rightSide, bucket))
		}
		entries, err := q.Get(keys)
		var counts [2]int64
		for i, e := range entries {
			var h joinHeader
			if !h.parse(e.Value) {
				return nil, damagedRow(step)
			}
			if j.settles([...]byte{leftSide, rightSide}[i%2], h.last) > q.StreamTime {
				counts[i%2] += h.count
			}
		}
		if counts == [2]int64{} {
			return nil, err
		}
		meaning := fmt.Sprintf("Up to %d records of the first input and %d of the second wait for partners.", counts[0], counts[1])
		return keyState(Values{"left": asJSON(counts[0]), "right": asJSON(counts[1])}, meaning, err)
	}
}
