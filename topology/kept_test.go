package topology_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/topology"
)

func TestARowThatIsNullDoesNotShowTheRowBeforeIt(t *testing.T) {
	b, lists := topology.New("trial"), topology.JSON[[]string]()
	lists.Reuses = true
	words := topology.Map(topology.From(b, "rows", topology.String()), func(text string) []string {
		return slices.Collect(strings.FieldsSeq(text))
	}).Through(lists)
	rows := topology.Rows[[]string]{Keyed: words.ByKey(), Codec: lists}
	found := topology.Lookup(topology.From(b, "asks", topology.String()).ByKey(), rows, "words", topology.Inner, topology.LookupMode{})
	topology.Map(found, func(p topology.Pair[string, []string]) string { return fmt.Sprint(*p.Right) }).To("out", topology.String())
	r := trial{must(must(b.Build()).NewDriver(topology.DriverConfig{})), t}
	for _, record := range [][3]string{{"rows", "a", "x"}, {"rows", "b", " "}, {"asks", "a", "?"}, {"asks", "b", "?"}} {
		r.check(r.Send(topology.Record{Topic: record[0], Key: []byte(record[1]), Value: []byte(record[2])}))
	}
	r.wantInAnyOrder("[x]", "[]")
}

func (r trial) wantInAnyOrder(want ...string) {
	r.t.Helper()
	var got []string
	for _, output := range r.Outputs() {
		got = append(got, string(output.Value))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

// A bucket's first record is in its header while it is small and alone.
func TestAJoinKeepsRecordsOfAnySizeAndNumber(t *testing.T) {
	for _, sizes := range [][]int{{1}, {2000}, {1, 2}, {1, 2000}, {2000, 1}, {1, 2, 3}} {
		for _, reuses := range []bool{false, true} {
			b, codec := topology.New("trial"), topology.JSON[pass]()
			codec.Reuses = reuses
			from := func(topic string) topology.Keyed[pass] {
				return topology.From(b, topic, codec).EventTime(func(p pass) time.Time { return time.UnixMilli(p.Time) }).KeyBy(area)
			}
			topology.Map(topology.Pairs(from("entries"), from("exits"), "trips", topology.Left, topology.Between(0, time.Minute).Grace(0)), func(p topology.Pair[pass, pass]) string {
				return fmt.Sprint(p.Left.Area, " ", len(p.Left.Car), " ", p.Right != nil)
			}).To("out", topology.String())
			r := trial{must(must(b.Build()).NewDriver(topology.DriverConfig{})), t}
			send := func(topic, area string, size int) {
				record := recordOf(pass{Area: area, Car: strings.Repeat("c", size), Time: noon.UnixMilli()})
				record.Topic = topic
				r.check(r.Send(record))
				r.check(r.Restart())
			}
			var want []string
			for _, size := range sizes {
				send("entries", "north", size)
				send("entries", "south", size)
				want = append(want, fmt.Sprint("north ", size, " true"), fmt.Sprint("south ", size, " false"))
			}
			send("exits", "north", 1)
			r.check(r.End())
			r.wantInAnyOrder(want...)
		}
	}
}
