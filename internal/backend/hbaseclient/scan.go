package hbaseclient

import (
	"bytes"
	"context"
	"slices"

	"github.com/tsuna/gohbase/pb"
)

const (
	rowsPerPage  = 4096
	bytesPerPage = 2 << 20
)

// scanner is the position of a scan. The server keeps none, so a scan outlives any region.
type scanner struct {
	from, to []byte
	left     int
	visit    func(Row) error
	done     bool
}

// Scan visits the first limit rows with from <= row < to, in order. An empty to is no limit. The
// visitor may keep a Row.
func (c *Client) Scan(ctx context.Context, from, to []byte, limit int, visit func(Row) error) error {
	// A call may outlast this one, so it gets copies.
	s := scanner{from: bytes.Clone(from), to: bytes.Clone(to), left: limit, visit: visit}
	for s.moveTo(s.from); !s.done; {
		err := c.onRegions(ctx, func(known *regions) error {
			at, err := known.find(s.from)
			if err != nil {
				return err
			}
			return c.scanPage(ctx, at, &s)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) moveTo(row []byte) {
	s.from, s.done = row, s.left <= 0 || len(s.to) > 0 && bytes.Compare(row, s.to) >= 0
}

func (c *Client) scanPage(ctx context.Context, at *location, s *scanner) error {
	page := new(pb.ScanResponse)
	rpc := &call{method: "Scan", response: page, request: &pb.ScanRequest{
		Region:       at.specifier(),
		Scan:         &pb.Scan{StartRow: s.from, StopRow: s.to, MaxResultSize: new(uint64(bytesPerPage))},
		NumberOfRows: new(uint32(min(s.left, rowsPerPage))),
		CloseScanner: new(true),
	}}
	if err := c.send(ctx, at.server, rpc); err != nil {
		return err
	}
	var row Row
	for block, i := rpc.responseCells, 0; i < len(page.CellsPerResult); i++ {
		var err error
		if row, block, err = cutRow(block, int(page.CellsPerResult[i])); err == nil {
			err = s.visit(row)
		}
		if err != nil {
			return err
		}
		s.left--
	}
	switch more := page.GetMoreResultsInRegion(); {
	case more && len(row) == 0:
		return errGarbled
	case more:
		s.from, s.done = slices.Concat(row.Key(), []byte{0}), s.left <= 0
	case len(at.stop) == 0:
		s.done = true
	default:
		s.moveTo(at.stop)
	}
	return nil
}
