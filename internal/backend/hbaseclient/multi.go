package hbaseclient

import (
	"cmp"
	"iter"
	"sync"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/semel/semel/internal/base/keysort"
)

// The generated messages cost several allocations a row, so Multi is encoded here. These are the
// field numbers in HBase's Client.proto.
const (
	requestRegionAction                         = 1
	regionActionRegion, regionActionAction      = 1, 3
	specifierType, specifierValue               = 1, 2
	actionIndex, actionMutation, actionGet      = 1, 2, 3
	getRow                                      = 1
	mutationRow, mutationType                   = 1, 2
	mutationDurability, mutationCellCount       = 6, 8
	responseRegionResult                        = 1
	regionResultOutcome, regionResultException  = 1, 2
	outcomeIndex, outcomeResult, outcomeFailure = 1, 2, 3
	resultCellCount                             = 2
)

// durability is named in each put, so that no setting of the table turns the log off.
const durability = pb.MutationProto_SYNC_WAL

// multi is a request to one server, for rows of any of its regions.
type multi struct {
	encoded        []byte
	put            Mutation
	rows, rowLimit int
}

var multis = sync.Pool{New: func() any { return new(multi) }}

func newMulti(rowLimit int) *multi {
	m := multis.Get().(*multi)
	*m = multi{encoded: m.encoded[:0], put: Mutation{block: m.put.block[:0]}, rowLimit: rowLimit}
	return m
}

func (m *multi) full() bool {
	return m.rows >= m.rowLimit || len(m.encoded)+len(m.put.block) >= bytesPerRequest
}

// addRegion takes the leading rows that the region holds, as far as they fit, and returns the rest.
func (m *multi) addRegion(at *location, b *batch, rows []keysort.Item) []keysort.Item {
	regionAction := m.begin(requestRegionAction)
	specifier := m.begin(regionActionRegion)
	m.number(specifierType, int(pb.RegionSpecifier_REGION_NAME))
	m.bytes(specifierValue, at.name)
	m.end(specifier)
	for ; len(rows) > 0 && !m.full() && at.holds(b.key(rows[0].Index)); rows = rows[1:] {
		m.addRow(b, rows[0].Index)
	}
	m.end(regionAction)
	return rows
}

func (m *multi) addRow(b *batch, index int) {
	action := m.begin(regionActionAction)
	m.number(actionIndex, index)
	if b.fill == nil {
		get := m.begin(actionGet)
		m.bytes(getRow, b.key(index))
		m.end(get)
	} else {
		m.put.row, m.put.count, m.put.deletes = b.key(index), 0, false
		b.fill(index, &m.put)
		kind := pb.MutationProto_PUT
		if m.put.deletes {
			kind = pb.MutationProto_DELETE
		}
		mutation := m.begin(actionMutation)
		m.bytes(mutationRow, m.put.row)
		m.number(mutationType, int(kind))
		m.number(mutationDurability, int(durability))
		m.number(mutationCellCount, m.put.count)
		m.end(mutation)
	}
	m.end(action)
	m.rows++
}

func (m *multi) number(field protowire.Number, value int) {
	m.encoded = protowire.AppendVarint(protowire.AppendTag(m.encoded, field, protowire.VarintType), uint64(value))
}

func (m *multi) bytes(field protowire.Number, value []byte) {
	m.encoded = protowire.AppendBytes(protowire.AppendTag(m.encoded, field, protowire.BytesType), value)
}

// begin opens a nested message. It leaves three bytes for the length, which end fills with a padded
// varint. That allows 2 MiB, and a request is cut at half of it.
func (m *multi) begin(field protowire.Number) (start int) {
	m.encoded = append(protowire.AppendTag(m.encoded, field, protowire.BytesType), 0, 0, 0)
	return len(m.encoded)
}

func (m *multi) end(start int) {
	size := len(m.encoded) - start
	m.encoded[start-3], m.encoded[start-2], m.encoded[start-1] = byte(size)|0x80, byte(size>>7)|0x80, byte(size>>14)
}

func (m *multi) call() *call {
	request := new(emptypb.Empty)
	request.ProtoReflect().SetUnknown(m.encoded)
	return &call{method: "Multi", request: request, requestCells: m.put.block, response: new(emptypb.Empty), takesTurn: len(m.put.block) > 0}
}

// takeResults marks the rows that succeeded, and returns the first failure among the others.
func (b *batch) takeResults(response, cells []byte) (failure error) {
	for regionResult := range fields(response) {
		if regionResult.number != responseRegionResult {
			continue
		}
		for part := range fields(regionResult.bytes) {
			if part.number == regionResultException {
				failure = cmp.Or(failure, parseException(part.bytes))
			}
			if part.number != regionResultOutcome {
				continue
			}
			index, count, thrown := parseOutcome(part.bytes)
			if thrown != nil {
				if failure == nil {
					failure = parseException(thrown)
				}
				continue
			}
			row, rest, err := cutRow(cells, count)
			if err != nil || index < 0 || index >= len(b.done) {
				return errGarbled
			}
			if cells = rest; len(row) > 0 && b.found != nil {
				if err := b.found(index, row); err != nil {
					return err
				}
			}
			b.done[index] = true
		}
	}
	return failure
}

func parseOutcome(outcome []byte) (index, cellCount int, exception []byte) {
	index = -1
	for part := range fields(outcome) {
		switch part.number {
		case outcomeIndex:
			index = int(part.integer)
		case outcomeFailure:
			exception = part.bytes
		case outcomeResult:
			for member := range fields(part.bytes) {
				if member.number == resultCellCount {
					cellCount = int(member.integer)
				}
			}
		}
	}
	return index, cellCount, exception
}

func parseException(encoded []byte) error {
	var pair pb.NameBytesPair
	if proto.Unmarshal(encoded, &pair) != nil {
		return errGarbled
	}
	return thrown(pair.GetName(), string(pair.Value))
}

type field struct {
	number  protowire.Number
	integer uint64
	bytes   []byte
}

// fields stops at damage. Rows are then left without a result, which the caller notices.
func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			number, kind, n := protowire.ConsumeTag(message)
			if n < 0 {
				return
			}
			f, value := field{number: number}, message[n:]
			switch kind {
			case protowire.VarintType:
				f.integer, n = protowire.ConsumeVarint(value)
			case protowire.BytesType:
				f.bytes, n = protowire.ConsumeBytes(value)
			default:
				n = protowire.ConsumeFieldValue(number, kind, value)
			}
			if n < 0 || !yield(f) {
				return
			}
			message = value[n:]
		}
	}
}
