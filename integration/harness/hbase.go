package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// gohbase logs every connection, and all that it retries.
func init() { logrus.SetOutput(io.Discard) }

// Table looks at an HBase table, and does to it what operators do. Each call makes a new client,
// since an old one backs off for long after an outage.
type Table struct {
	ZooKeeper, Name string
	t               T
}

// HBaseTable names a table of the default namespace.
func HBaseTable(t T, zookeeper, name string) Table { return Table{zookeeper, name, t} }

// Scan visits rows in key order, until visit returns false.
func (h Table) Scan(visit func(cells []*hrpc.Cell) bool) error {
	return h.scan(h.Name, "", "", visit)
}

// ScanFrom is Scan from the start of a region.
func (h Table) ScanFrom(region Region, visit func(cells []*hrpc.Cell) bool) error {
	return h.scan(h.Name, string(region.info.GetStartKey()), "", visit)
}

func (h Table) scan(table, from, to string, visit func([]*hrpc.Cell) bool) error {
	client := gohbase.NewClient(h.ZooKeeper)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	request, err := hrpc.NewScanRangeStr(ctx, table, from, to, hrpc.NumberOfRows(2000))
	if err != nil {
		return err
	}
	rows := client.Scan(request)
	defer rows.Close()
	for {
		row, err := rows.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("scanning %s: %w", table, err)
		}
		if !visit(row.Cells) {
			return nil
		}
	}
}

// Region is an open region.
type Region struct {
	// EncodedName is the hash that ends the region's name.
	EncodedName string
	Server      string
	info        *pb.RegionInfo
}

// Regions waits until no region of the table is in transition, and lists them in key order.
func (h Table) Regions() (regions []Region) {
	h.t.Helper()
	Eventually(h.t, func() (unsettled error) {
		regions = nil
		err := h.scan("hbase:meta", h.Name+",,", h.Name+" ,,", func(cells []*hrpc.Cell) bool {
			column := map[string][]byte{}
			for _, cell := range cells {
				column[string(cell.Qualifier)] = cell.Value
			}
			info := new(pb.RegionInfo)
			if unsettled = proto.Unmarshal(bytes.TrimPrefix(column["regioninfo"], []byte("PBUF")), info); unsettled != nil || info.GetSplit() {
				return unsettled == nil
			}
			name := cells[0].Row
			if string(column["state"]) != "OPEN" {
				unsettled = fmt.Errorf("region %q is %s", name, column["state"])
			}
			regions = append(regions, Region{EncodedName: string(name[len(name)-33 : len(name)-1]), Server: string(column["sn"]), info: info})
			return unsettled == nil
		})
		if err == nil && len(regions) == 0 {
			err = fmt.Errorf("table %s has no regions", h.Name)
		}
		return errors.Join(err, unsettled)
	})
	return regions
}

// Move moves a region to another server, which HBase must have.
func (h Table) Move(region Region) {
	h.t.Helper()
	admin := h.admin()
	Eventually(h.t, func() error {
		if !slices.ContainsFunc(h.Regions(), func(r Region) bool { return r.EncodedName == region.EncodedName && r.Server == region.Server }) {
			return nil
		}
		status, err := admin.ClusterStatus()
		if err != nil {
			return err
		}
		for _, live := range status.GetLiveServers() {
			s := live.GetServer()
			if name := fmt.Sprintf("%s,%d,%d", s.GetHostName(), s.GetPort(), s.GetStartCode()); name != region.Server {
				move, err := hrpc.NewMoveRegion(Context(h.t), []byte(region.EncodedName), hrpc.WithDestinationRegionServer(name))
				Check(h.t, err)
				return errors.Join(errors.New("the region has not moved"), admin.MoveRegion(move))
			}
		}
		return errors.New("there is no other region server")
	})
}

// Split splits the region that holds a row key, there. No region may start with that key yet.
func (h Table) Split(at []byte) {
	h.t.Helper()
	admin := h.admin()
	var asked time.Time
	refusal := errors.New("the region has not split")
	Eventually(h.t, func() error {
		var parent *pb.RegionInfo
		for _, region := range h.Regions() {
			if bytes.Compare(region.info.GetStartKey(), at) <= 0 {
				parent = region.info
			}
		}
		if bytes.Equal(parent.GetStartKey(), at) {
			return nil
		}
		// The daughter of a recent split refuses until it has compacted.
		if time.Since(asked) > time.Second {
			asked = time.Now()
			info, err := proto.Marshal(parent)
			Check(h.t, err)
			// gohbase has no SplitTableRegionRequest. Its fields are the region and the key.
			request := new(pb.MoveRegionResponse)
			fields := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), info)
			request.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(fields, 2, protowire.BytesType), at))
			if err := h.call(admin, "SplitRegion", request); err != nil {
				refusal = err
			}
		}
		return refusal
	})
}

// Truncate disables the table and replaces it with an empty one, as `truncate_preserve` does.
func (h Table) Truncate() {
	h.t.Helper()
	admin, before := h.admin(), h.Regions()[0].EncodedName
	Check(h.t, admin.DisableTable(hrpc.NewDisableTable(Context(h.t), []byte(h.Name))))
	name := &pb.TableName{Namespace: []byte("default"), Qualifier: []byte(h.Name)}
	Check(h.t, h.call(admin, "truncateTable", &pb.TruncateTableRequest{TableName: name, PreserveSplits: new(true)}))
	Eventually(h.t, func() error {
		if h.Regions()[0].EncodedName == before {
			return errors.New("the table has not been truncated")
		}
		return nil
	})
}

// AwaitRest waits until HBase has stopped flushing and compacting the table. Nothing may write to it.
func (h Table) AwaitRest() {
	h.t.Helper()
	// A region server reports to the master every 3 s.
	const twoReports, limit = 6 * time.Second, 20 * time.Minute
	admin := h.admin()
	var last []uint64
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(twoReports) {
		status, err := admin.ClusterStatus()
		Check(h.t, err)
		var work []uint64
		for _, server := range status.GetLiveServers() {
			for _, region := range server.GetServerLoad().GetRegionLoads() {
				if bytes.HasPrefix(region.GetRegionSpecifier().GetValue(), []byte(h.Name+",")) {
					work = append(work, uint64(region.GetStorefiles()), uint64(region.GetMemstoreSize_MB()), region.GetCurrentCompacted_KVs())
				}
			}
		}
		if work != nil && slices.Equal(work, last) {
			return
		}
		last = work
	}
	h.t.Fatalf("HBase is still at work on table %s after %s", h.Name, limit)
}

// Create creates the table, with one family.
func (h Table) Create(family string) {
	h.t.Helper()
	Check(h.t, h.admin().CreateTable(hrpc.NewCreateTable(Context(h.t), []byte(h.Name), map[string]map[string]string{family: nil})))
}

// Drop disables and deletes the table.
func (h Table) Drop() {
	h.t.Helper()
	admin := h.admin()
	Check(h.t, admin.DisableTable(hrpc.NewDisableTable(Context(h.t), []byte(h.Name))))
	Check(h.t, admin.DeleteTable(hrpc.NewDeleteTable(Context(h.t), []byte(h.Name))))
}

// admin is never closed: closing gohbase's admin client panics.
func (h Table) admin() gohbase.AdminClient { return gohbase.NewAdminClient(h.ZooKeeper) }

// masterCall is a call that gohbase lacks. It borrows the plumbing of one that it has.
type masterCall struct {
	*hrpc.MoveRegion
	method  string
	request proto.Message
}

func (c masterCall) Name() string           { return c.method }
func (c masterCall) ToProto() proto.Message { return c.request }

func (h Table) call(admin gohbase.AdminClient, method string, request proto.Message) error {
	plumbing, err := hrpc.NewMoveRegion(Context(h.t), nil)
	if err == nil {
		_, err = admin.(gohbase.RPCClient).SendRPC(masterCall{plumbing, method, request})
	}
	return err
}
