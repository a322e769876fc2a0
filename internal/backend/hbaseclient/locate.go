package hbaseclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sort"
	"time"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"
)

const (
	dialLimit = 5 * time.Second
	// messageMagic starts each protobuf message that HBase stores.
	messageMagic = "PBUF"
)

var errNoRegion = errors.New("a region is not open on any server")

// location is a region, which holds the rows with start <= row < stop. An empty stop is no limit.
type location struct {
	name, start, stop []byte
	server            server
}

func (l *location) holds(row []byte) bool {
	return bytes.Compare(l.start, row) <= 0 && (len(l.stop) == 0 || bytes.Compare(row, l.stop) < 0)
}

func (l *location) specifier() *pb.RegionSpecifier {
	return &pb.RegionSpecifier{Type: pb.RegionSpecifier_REGION_NAME.Enum(), Value: l.name}
}

// regions is where the table was at one moment, in key order.
type regions []location

func (r regions) find(row []byte) (*location, error) {
	after := sort.Search(len(r), func(i int) bool { return bytes.Compare(r[i].start, row) > 0 })
	if after == 0 || !r[after-1].holds(row) || r[after-1].server.address == "" {
		return nil, errNoRegion
	}
	return &r[after-1], nil
}

// Locate finds the table's regions, unless they are known. It may return ErrNoTable.
func (c *Client) Locate(ctx context.Context) error {
	return c.onRegions(ctx, func(*regions) error { return nil })
}

func (c *Client) locate(ctx context.Context) (*regions, error) {
	if known := c.regions.Load(); known != nil {
		return known, nil
	}
	select {
	case c.locating <- struct{}{}:
		defer func() { <-c.locating }()
	case <-ctx.Done():
		return nil, fmt.Errorf("no answer on where the regions are: %w", ctx.Err())
	}
	if known := c.regions.Load(); known != nil {
		return known, nil
	}
	var found regions
	err := c.onServer(ctx, metaHolder, func(holder server) (err error) {
		found, err = c.readMeta(ctx, holder)
		return err
	})
	if err != nil {
		return nil, err
	}
	c.regions.Store(&found)
	return &found, nil
}

func (c *Client) readMeta(ctx context.Context, holder server) (regions, error) {
	meta := &location{name: []byte("hbase:meta,,1"), server: holder}
	var found regions
	add := func(row Row) error {
		info, at := new(pb.RegionInfo), location{name: row.Key(), server: server{service: regionService}}
		for cell := range row.Cells() {
			switch string(cell.Qualifier) {
			case "regioninfo":
				if err := proto.Unmarshal(bytes.TrimPrefix(cell.Value, []byte(messageMagic)), info); err != nil {
					return fmt.Errorf("%w: %w", errGarbled, err)
				}
			case "server":
				at.server.address = string(cell.Value)
			}
		}
		if info.TableName != nil && !info.GetOffline() && !info.GetSplit() {
			at.start, at.stop = info.StartKey, info.EndKey
			found = append(found, at)
		}
		return nil
	}
	// hbase:meta orders rows by table name first, and a space sorts before all that a name holds.
	pages := scanner{from: []byte(c.config.Table + ",,"), to: []byte(c.config.Table + " ,,"), left: math.MaxInt, visit: add}
	for !pages.done {
		if err := c.scanPage(ctx, meta, &pages); err != nil {
			return nil, err
		}
	}
	if len(found) == 0 {
		return nil, ErrNoTable
	}
	return found, nil
}
