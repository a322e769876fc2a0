package processor

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/topology"
	"github.com/semel/semel/txn"
)

var writeTablesFixture = flag.String("write-tables-fixture", "", "save this release's topics of a lookup, a join and sessions to a new `file`")

// shopOf gives each visit its user's name, pairs it with the user's orders, and cuts visits into sessions.
func shopOf() *topology.Builder {
	b, user := topology.New("job"), topology.Text("user", func(v visit) string { return v.User })
	from := func(topic string) *topology.Stream[visit] {
		return topology.From(b, topic, topology.JSON[visit]()).EventTime(func(v visit) time.Time { return time.UnixMilli(v.Time) })
	}
	second := func(v *visit) any {
		if v == nil {
			return "none"
		}
		return v.Time / 1000 % 3600
	}
	visits, orders := from("in"), from("orders")
	names := topology.Rows[string]{Keyed: topology.From(b, "names", topology.String()).PassTombstones().ByKey(), Codec: topology.String()}
	topology.Map(topology.Lookup(visits.KeyBy(user), names, "who", topology.Left, topology.LookupMode{}), func(p topology.Pair[visit, string]) string {
		if p.Right == nil {
			return fmt.Sprint(p.Left.User, "@", second(p.Left), " is nobody")
		}
		return fmt.Sprint(p.Left.User, "@", second(p.Left), " is ", *p.Right)
	}).To("named", topology.String())
	within := topology.Between(0, time.Minute).Grace(time.Second)
	topology.Map(topology.Pairs(visits.KeyBy(user), orders.KeyBy(user), "bought", topology.Left, within), func(p topology.Pair[visit, visit]) string {
		return fmt.Sprint(p.Left.User, "@", second(p.Left), " ordered ", second(p.Right))
	}).To("paired", topology.String())
	topology.Map(visits.KeyBy(user).Window(topology.Session(time.Minute).Grace(5*time.Second)).Count("sessions"), func(w topology.WindowCount) string {
		return fmt.Sprint(w.Key[0], " ", w.Value, " in ", w.End.Sub(w.Start))
	}).To("out", topology.String())
	return b
}

// In the second fixture, a join has records in its headers.
func TestTopicsOfFormatThreeOpen(t *testing.T) {
	fixtures := []string{"testdata/topics-v3.json", "testdata/topics-v3-joins.json"}
	if *writeTablesFixture != "" {
		fixtures = append(fixtures, *writeTablesFixture)
		synctest.Test(t, func(t *testing.T) {
			k := newKeptRun(t)
			for _, topic := range []string{"in", "orders", "names"} {
				k.create(topic, 1)
			}
			name := func(user string, value []byte) { k.broker.Produce("names", 0, []byte(user), value) }
			for user, value := range map[string]string{"ann": "Ann", "bob": "Bob", "cy": "Cy"} {
				name(user, []byte(value))
			}
			k.check(k.run(t.Context(), shopOf()))
			name("bob", nil)
			k.check(k.run(t.Context(), shopOf()))
			// The first visit has joined its session, and the others still wait for stream time.
			k.sendTo("in", 0, "ann", 1*time.Second)
			k.sendTo("in", 0, "ann", 20*time.Second)
			k.sendTo("in", 0, "bob", 21*time.Second)
			k.sendTo("orders", 0, "eve", 5*time.Second)
			k.check(k.run(t.Context(), shopOf()))
			name("cy", nil)
			name("eve", []byte("Eve"))
			k.sendTo("orders", 0, "ann", 10*time.Second)
			k.leaveEnvelopes(shopOf())
			k.save(*writeTablesFixture)
		})
	}
	for _, fixture := range fixtures {
		for _, trimmed := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				k := loadKeptRun(t, fixture)
				if k.markerFormat() != engine.TablesFormat {
					t.Errorf("%s has format %d", fixture, k.markerFormat())
				}
				if trimmed {
					k.trimToLiveState()
				}
				for _, user := range []string{"ann", "bob", "cy", "eve"} {
					k.sendTo("in", 0, user, 30*time.Second)
				}
				k.sendTo("in", 0, "zed", time.Hour-time.Second)
				k.sendTo("orders", 0, "bob", 25*time.Second)
				k.sendTo("orders", 0, "yan", time.Hour)
				k.check(k.run(t.Context(), shopOf()))
				for topic, want := range map[string][]string{
					"named":  {"ann@1 is Ann", "ann@20 is Ann", "ann@30 is Ann", "bob@21 is nobody", "bob@30 is nobody", "cy@30 is nobody", "eve@30 is Eve", "zed@3599 is nobody"},
					"paired": {"ann@1 ordered 10", "ann@20 ordered none", "ann@30 ordered none", "bob@21 ordered 25", "bob@30 ordered none", "cy@30 ordered none", "eve@30 ordered none"},
					"out":    {"ann 3 in 1m29s", "bob 2 in 1m9s", "cy 1 in 1m0s", "eve 1 in 1m0s"},
				} {
					if got := slices.Sorted(slices.Values(valuesIn(k.broker, topic))); !slices.Equal(got, want) {
						t.Errorf("%s, trimmed %t: %s has %q, want %q", fixture, trimmed, topic, got, want)
					}
				}
			})
		}
	}
}

// trimToLiveState leaves the rows of tables to their own topic.
func (k keptRun) trimToLiveState() {
	records := k.broker.Committed("job.changelog")[0]
	marker, err := txn.ParseMarker(records[len(records)-1].Value)
	k.check(err)
	k.check(k.broker.Connect(new(simulation.Health)).Trim(k.t.Context(), "job.changelog", 0, marker.Epochs[0].Offset))
}
