package processor

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/topology"
	"github.com/semel/semel/txn"
)

var writeGraphFixture = flag.String("write-graph-fixture", "", "save this release's topics of a merge to a new `file`")

type heldRepartitions struct {
	kafka.Cluster
	hold bool
}

func (h heldRepartitions) NewFetcher() (kafka.Fetcher, error) {
	if h.hold {
		return h, nil
	}
	return h.Cluster.NewFetcher()
}

func (h heldRepartitions) Fetch(ctx context.Context, req kafka.FetchRequest) (*kafka.Fetched, error) {
	if h.hold && strings.HasSuffix(req.Topic.Name, ".repartition") {
		<-ctx.Done()
	}
	return h.Cluster.Fetch(ctx, req)
}

func (k keptRun) create(topic string, partitions int32) {
	k.check(k.broker.Connect(new(simulation.Health)).Create(k.t.Context(), kafka.NewTopic{Name: topic, Partitions: partitions}))
}

func (k keptRun) sendTo(topic string, partition int32, user string, after time.Duration) {
	at := time.Date(1999, 6, 1, 0, 0, 0, 0, time.UTC).Add(after).UnixMilli()
	k.broker.Produce(topic, partition, nil, fmt.Appendf(nil, `{"user":%q,"page":"home","time":%d}`, user, at))
}

// usersOf counts each page's users in the topics, and passes each user's first visit on.
func usersOf(topics ...string) *topology.Builder {
	user, page := topology.Text("user", func(v visit) string { return v.User }), topology.Text("page", func(v visit) string { return v.Page })
	b := topology.New("job")
	var streams []*topology.Stream[visit]
	for _, topic := range topics {
		streams = append(streams, topology.From(b, topic, topology.JSON[visit]()).EventTime(func(v visit) time.Time { return time.UnixMilli(v.Time) }))
	}
	visits := topology.Merge(streams...)
	visits.KeyBy(page).Window(topology.Tumbling(time.Minute).Grace(0)).Count("pages").To("out", topology.JSON[topology.WindowCount]())
	visits.KeyBy(user).Dedup("seen", topology.Within(24*time.Hour)).To("firsts", topology.Original[visit]())
	return b
}

// leaveEnvelopes reads the sources, and stops with what they gave still in the repartition topics.
func (k keptRun) leaveEnvelopes(b *topology.Builder) {
	ctx, cancel := context.WithTimeout(k.t.Context(), 5*time.Second)
	defer cancel()
	k.holdRepartitions = true
	k.check(k.run(ctx, b))
}

func (k keptRun) want(count int, firsts ...string) {
	k.t.Helper()
	window := fmt.Sprintf(`{"key":["home"],"window_start":"1999-06-01T00:00:00Z","window_end":"1999-06-01T00:01:00Z","final":true,"value":%d}`, count)
	if got := valuesIn(k.broker, "out"); !slices.Equal(got, []string{window}) {
		k.t.Errorf("got %s, want %s", got, window)
	}
	var got []string
	for _, r := range slices.Concat(k.broker.Committed("firsts")...) {
		// A fixture keeps no headers.
		if len(r.Headers) > 0 {
			got = append(got, string(r.Headers[0].Value))
		}
	}
	if slices.Sort(got); !slices.Equal(got, firsts) {
		k.t.Errorf("the first visits come from %q, want %q", got, firsts)
	}
}

func TestTopicsOfFormatTwoOpen(t *testing.T) {
	fixtures := []string{"testdata/topics-v2.json"}
	if *writeGraphFixture != "" {
		fixtures = append(fixtures, *writeGraphFixture)
		synctest.Test(t, func(t *testing.T) {
			k := newKeptRun(t)
			k.create("in", 1)
			k.create("more", 2)
			k.sendTo("in", 0, "ann", time.Second)
			k.sendTo("in", 0, "ann", time.Hour)
			k.check(k.run(t.Context(), usersOf("in", "more")))
			k.sendTo("more", 1, "bob", 2*time.Second)
			k.leaveEnvelopes(usersOf("in", "more"))
			k.save(*writeGraphFixture)
		})
	}
	for _, fixture := range fixtures {
		synctest.Test(t, func(t *testing.T) {
			k := loadKeptRun(t, fixture)
			k.sendTo("in", 0, "ann", 3*time.Second) // Late, by the stored time of its own topic.
			k.sendTo("more", 0, "ann", 4*time.Second)
			k.sendTo("more", 0, "ann", time.Hour)
			k.sendTo("more", 1, "eve", time.Hour)
			// Format 2 knows its sources by name, so their order does not matter.
			k.check(k.run(t.Context(), usersOf("more", "in")))
			k.want(3, "more/1/0", "more/1/1")
		})
	}
}

func (k keptRun) markerFormat() int {
	records := k.broker.Committed("job.changelog")[0]
	marker, err := txn.ParseMarker(records[len(records)-1].Value)
	k.check(err)
	return marker.Format
}

func TestAddingASourceRaisesTheFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := newKeptRun(t)
		k.create("in", 1)
		k.create("more", 2)
		k.sendTo("in", 0, "ann", time.Second)
		k.sendTo("in", 0, "ann", time.Hour)
		k.leaveEnvelopes(usersOf("in"))
		if err := k.run(t.Context(), usersOf("more", "in")); !errors.Is(err, txn.ErrRefused) || !strings.Contains(err.Error(), "name in first") {
			t.Errorf("a new source before the old one gave: %v", err)
		}
		if width := len(k.broker.Committed("job.changelog")); k.markerFormat() != engine.ChainFormat || width != 1 {
			t.Errorf("after that refusal, the changelog has format %d and %d partitions", k.markerFormat(), width)
		}
		for partition := range int32(2) {
			k.sendTo("more", partition, "ann", 2*time.Second)
			k.sendTo("more", partition, "ann", time.Hour)
		}
		k.check(k.run(t.Context(), usersOf("in", "more")))
		if k.want(3, "in/0/0"); k.markerFormat() != engine.GraphFormat {
			t.Errorf("two sources are stored in format %d", k.markerFormat())
		}
		if err := k.run(t.Context(), usersOf("more")); !errors.Is(err, txn.ErrRefused) || !strings.Contains(err.Error(), "from in, more to more") {
			t.Errorf("a source that was removed gave: %v", err)
		}
	})
}
