package topology_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/topology"
)

func shown(t *testing.T, b *topology.Builder, records ...topology.Record) (lines []string) {
	t.Helper()
	driver := must(must(b.Build()).NewDriver(topology.DriverConfig{}))
	if err := driver.Send(records...); err != nil {
		t.Fatal(err)
	}
	for _, o := range driver.Outputs() {
		lines = append(lines, fmt.Sprintf("%s%s %s=%s null:%t %s", o.Topic, o.Reason, o.Key, o.Value, o.Value == nil, o.Headers))
	}
	return lines
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestMessagesCarryKeysHeadersAndTombstones(t *testing.T) {
	type message = topology.Message[string]
	b := topology.New("messages")
	once := topology.FromMessages(b, "in", topology.String()).KeyBy(topology.KafkaHeader[message]("id")).Dedup("seen", topology.Within(time.Hour))
	topology.ToMessages(topology.Map(once, func(m message) message {
		return message{Key: append([]byte("new-"), m.Key...), Value: strings.ToUpper(m.Value), Null: m.Null, Headers: []topology.Header{{Key: "was", Value: m.Headers[0].Value}}}
	}), "out", topology.String())
	record := func(id string, value []byte) topology.Record {
		return topology.Record{Key: []byte("k"), Value: value, Headers: []topology.Header{{Key: "id", Value: []byte(id)}}}
	}
	wantLines(t, shown(t, b, record("1", []byte("a")), record("2", nil), record("2", nil), record("3", []byte{})),
		"out new-k=A null:false [{was 1}]", "out new-k= null:true [{was 2}]", "out new-k= null:false [{was 3}]")
}

func TestADeadLetterKeepsTheSourcesKeyAndHeaders(t *testing.T) {
	b := topology.New("headers")
	topology.From(b, "in", topology.String()).WithKey(topology.Text("", strings.ToUpper)).
		WithHeaders(func(info topology.Info, _ string) ([]topology.Header, error) {
			return append(info.Headers(), topology.Header{Key: "key", Value: info.Key()}), nil
		}).
		TryFilter(func(info topology.Info, value string) (bool, error) {
			if value == "bad" {
				return false, topology.Refuse(topology.Late, nil)
			}
			return info.Header("key") != nil, nil
		}).To("out", topology.String())
	headers := []topology.Header{{Key: "a", Value: []byte("1")}}
	wantLines(t, shown(t, b, topology.Record{Value: []byte("x"), Headers: headers}, topology.Record{Key: []byte("k"), Value: []byte("bad"), Headers: headers}),
		"out X=x null:false [{a 1} {key X}]", "late k=bad null:false [{a 1}]")
}

func TestByKeyRepartitionsOnlyOnceTheKeyHasChanged(t *testing.T) {
	rule := topology.Within(time.Hour)
	b := topology.New("keys")
	s := topology.Map(topology.From(b, "in", topology.String()), strings.TrimSpace).Through(topology.String()).ByKey().Dedup("a", rule)
	for _, name := range []string{"b", "c"} {
		s = s.WithKey(topology.Text("", strings.ToUpper)).ByKey().Dedup(name, rule).ByKey().Dedup(name+"2", rule)
	}
	s.To("out", topology.String())
	wantLines(t, must(b.Build()).Plan().TopicsOf(engine.Repartition), "keys.b.repartition", "keys.c.repartition")
	wantLines(t, shown(t, b, topology.Record{Key: []byte("1"), Value: []byte("x")}, topology.Record{Key: []byte("2"), Value: []byte("X")}), "out X=x null:false []")
}

func TestTombstonesCannotCrossARepartitionTopic(t *testing.T) {
	b := topology.New("tombstones")
	topology.From(b, "in", topology.JSON[pass]()).PassTombstones().KeyBy(car).Dedup("seen", topology.Within(0)).WithKey(area).To("out", topology.JSON[pass]())
	if _, err := b.Build(); err == nil || !strings.Contains(err.Error(), "cannot follow") || !strings.Contains(err.Error(), "no value to take a key from") {
		t.Errorf("got %v", err)
	}
}

type fireAndPurge struct{ topology.Trigger[pass] }

func (fireAndPurge) OnElement(*topology.TriggerContext, pass) topology.TriggerResult {
	return topology.FireAndPurge
}

func TestALaterWindowCountsEachRecordOnce(t *testing.T) {
	windows := topology.Tumbling(time.Minute).Grace(0)
	for _, trigger := range []topology.Trigger[pass]{topology.EachUpdate[pass](), fireAndPurge{topology.OnClose[pass]()}} {
		r := newTrial(t, topology.DriverConfig{}, func(s *topology.Stream[pass]) {
			counts := s.KeyBy(area).Window(windows).Trigger(trigger).Count("cars").Keeps("area")
			byArea := counts.KeyBy(topology.Text("area", func(c topology.WindowCount) string { return c.Key[0] }))
			topology.Fold(byArea.Window(windows), "total", topology.JSON[int64](), func(sum int64, c topology.WindowCount) (int64, error) { return sum + c.Value, nil }).
				To("out", topology.JSON[topology.WindowCount]())
		})
		r.send(at(0, "a"), at(0, "b"), at(0, "c"))
		r.check(r.End())
		r.wantCounts("12:00 3")
	}
}

func TestAFilterThatLeavesAStaleRowWarnsOnce(t *testing.T) {
	for want, trigger := range []topology.Trigger[pass]{topology.OnClose[pass](), topology.EachUpdate[pass]()} {
		warnings := 0
		r := newTrial(t, topology.DriverConfig{Warn: func(string) { warnings++ }}, func(s *topology.Stream[pass]) {
			counts := s.KeyBy(area).Window(tenMinutes()).Trigger(trigger).Count("cars")
			few := func(r topology.Result[int64]) bool { return r.Value < 2 }
			counts.Filter(few).ToResults(topology.JSON[topology.Result[int64]]())
			counts.Filter(few).To("out", topology.JSON[topology.Result[int64]]())
		})
		r.send(at(0, "a"), at(0, "b"), at(0, "c"))
		r.check(r.End())
		if warnings != want {
			t.Errorf("got %d warnings, want %d", warnings, want)
		}
	}
}
