package hbaseclient

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"path"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/tsuna/gohbase/pb"
	"github.com/tsuna/gohbase/region"
	"go.uber.org/zap"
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
	found, err := c.readMeta(ctx)
	if err != nil {
		return nil, err
	}
	c.regions.Store(&found)
	return &found, nil
}

func (c *Client) readMeta(ctx context.Context) (regions, error) {
	holder := new(pb.MetaRegionServer)
	if err := c.readZNode(ctx, "meta-region-server", holder); err != nil {
		return nil, err
	}
	meta := &location{name: []byte("hbase:meta,,1"), server: server{addressOf(holder.GetServer()), region.RegionClient}}
	var found regions
	add := func(row Row) error {
		info, at := new(pb.RegionInfo), location{name: row.Key(), server: server{service: region.RegionClient}}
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

func addressOf(name *pb.ServerName) string {
	return net.JoinHostPort(name.GetHostName(), strconv.Itoa(int(name.GetPort())))
}

// readZNode uses a session of its own: look-ups are rare, and a new session has no back-off.
func (c *Client) readZNode(ctx context.Context, name string, into proto.Message) error {
	name = path.Join("/", c.config.ZNode, name)
	var data []byte
	done := make(chan error, 1)
	limited, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	go func() {
		session, _, err := zk.Connect(slices.Clone(c.config.ZooKeeper), dialLimit, zk.WithLogInfo(false), zk.WithLogger(debugLogger{c.config.Logger}))
		if err == nil {
			context.AfterFunc(limited, session.Close)
			data, _, err = session.Get(name)
		}
		done <- err
	}()
	var err error
	select {
	case err = <-done:
	case <-limited.Done():
		err = errors.New("no answer")
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("no answer from ZooKeeper: %w", ctx.Err())
	case errors.Is(err, zk.ErrNoNode):
		return fmt.Errorf("ZooKeeper has no %s; start HBase, or correct the znode", name)
	case err != nil:
		return fmt.Errorf("%w ZooKeeper: %w", errUnreachable, err)
	}
	// HBase puts 0xFF, a length, and that many bytes of its own before the message.
	const headerSize = 1 + 4
	if len(data) >= headerSize && data[0] == 0xFF {
		data = data[min(len(data), headerSize+int(binary.BigEndian.Uint32(data[1:]))):]
	}
	if message, ok := bytes.CutPrefix(data, []byte(messageMagic)); !ok || proto.Unmarshal(message, into) != nil {
		return fmt.Errorf("%s in ZooKeeper is not HBase's; correct the znode", name)
	}
	return nil
}

type debugLogger struct{ logger *zap.Logger }

func (l debugLogger) Printf(format string, args ...any) { l.logger.Sugar().Debugf(format, args...) }
