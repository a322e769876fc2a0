package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/crashpoint"
	"github.com/semel/semel/internal/base/wait"
)

// Kafka ends a transaction by writing a control record, commit or abort, to each of its partitions.
// Some releases skip a partition that has no leader at that moment (KAFKA-20734). The records there
// are stranded: they block readers until the same producer next ends a transaction on that partition,
// and then take that one's outcome. So aborted records can appear, and committed ones vanish.
//
// The coordinator remembers how a producer's last transaction ended, until the next begins or a new
// producer starts. So neither happens before every partition shows that transaction as ended, and
// whoever finds it stranded can write the missing control record. That is one request, and changes
// nothing at the coordinator, so a repair that is cut short can simply be made again.

// ErrStranded says that a transaction is stranded, and that semel cannot end it without an operator.
var ErrStranded = errors.New(`see "A transaction stays open" in docs/runbook.md`)

// openTransaction is a transaction that one partition has not seen the end of.
type openTransaction struct {
	place
	producerID       int64
	epoch            int16
	coordinatorEpoch int32
	firstOffset      int64
}

func (t openTransaction) String() string {
	return fmt.Sprintf("the transaction at offset %d of %s", t.firstOffset, t.place)
}

// openOn lists the open transactions on some partitions. Brokers show them only for topics that may
// be read, and hidden has the other partitions.
func (c *Client) openOn(ctx context.Context, places []place) (open []openTransaction, hidden []place, err error) {
	for at, found := range askLeaders(ctx, c.leaders, places, describeProducers) {
		switch {
		case errors.Is(found.err, kerr.TopicAuthorizationFailed):
			hidden = append(hidden, at)
		case found.err != nil:
			return nil, nil, failed("tell whether earlier transactions have ended on", at.String(), found.err)
		}
		open = append(open, found.value...)
	}
	return open, hidden, nil
}

func describeProducers(ctx context.Context, to *kgo.Broker, epochs map[place]int32) (map[place]answer[[]openTransaction], error) {
	req := kmsg.NewPtrDescribeProducersRequest()
	for at := range epochs {
		t := topicEntry(&req.Topics, kmsg.DescribeProducersRequestTopic{Topic: at.topic}, func(t kmsg.DescribeProducersRequestTopic) string { return t.Topic })
		t.Partitions = append(t.Partitions, at.partition)
	}
	resp, err := req.RequestWith(ctx, to)
	if err != nil {
		return nil, err
	}
	answers := map[place]answer[[]openTransaction]{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			at, found := place{t.Topic, p.Partition}, answer[[]openTransaction]{err: kerr.ErrorForCode(p.ErrorCode)}
			for _, each := range p.ActiveProducers {
				if each.CurrentTxnStartOffset >= 0 {
					found.value = append(found.value, openTransaction{at, each.ProducerID, int16(each.ProducerEpoch), each.CoordinatorEpoch, each.CurrentTxnStartOffset})
				}
			}
			answers[at] = found
		}
	}
	return answers, nil
}

// heldBack returns the partitions on which a transaction that began below the given offset is open.
func (c *Client) heldBack(ctx context.Context, below map[place]int64) ([]place, error) {
	places := slices.Collect(maps.Keys(below))
	readable, err := c.ends(ctx, places, readCommitted)
	return slices.DeleteFunc(places, func(at place) bool { return readable[at] >= below[at] }), err
}

// settle ends what a producer's epochs before the given one have left stranded. It returns the
// partitions that it could not look at.
func (c *Client) settle(ctx context.Context, id string, producerID int64, before int16, places []place) (hidden []place, err error) {
	open, hidden, err := c.openOn(ctx, places)
	open = slices.DeleteFunc(open, func(t openTransaction) bool { return t.producerID != producerID || t.epoch >= before })
	if len(open) > 0 {
		err = c.endStranded(ctx, id, open)
	}
	return hidden, err
}

// horizon is where some partitions ended, after a producer's last transaction had.
type horizon struct {
	after transaction
	ends  map[place]int64
}

// awaitAllEnded waits for the transactions that were open when it was first called after the given one,
// whoever's they are. Waiting for later ones too might never end.
func (c *Client) awaitAllEnded(ctx context.Context, after transaction, places []place) (err error) {
	h := c.horizon.Load()
	if h == nil || h.after != after || len(h.ends) != len(places) {
		h = &horizon{after: after}
		if h.ends, err = c.ends(ctx, places, readUncommitted); err != nil {
			return err
		}
		c.horizon.Store(h)
	}
	for pace := (wait.Backoff{Longest: retryAtMost}); ; {
		held, err := c.heldBack(ctx, h.ends)
		if err != nil || len(held) == 0 {
			return err
		}
		if deadline, _ := ctx.Deadline(); time.Until(deadline) < time.Second || pace.Sleep(ctx) != nil {
			return fmt.Errorf("a transaction is open on %s, and semel cannot tell whether it is its own; allow it Read on that topic, or %w", held[0], ErrStranded)
		}
	}
}

// endStranded ends what the partitions showed as open, for one transactional id. It fails if that
// transaction is still under way.
func (c *Client) endStranded(ctx context.Context, id string, seen []openTransaction) error {
	last, err := c.lastTransaction(ctx, id)
	if err != nil {
		return err
	}
	if !last.ended() {
		return fmt.Errorf("%s has not ended yet", seen[0])
	}
	return c.repair(ctx, seen, last)
}

// repair looks at the partitions again, because the control records may have landed since. What is open
// both before and after the coordinator called it ended is stranded.
func (c *Client) repair(ctx context.Context, seen []openTransaction, last transaction) error {
	var places []place
	for _, t := range seen {
		places = append(places, t.place)
	}
	still, _, err := c.openOn(ctx, places)
	for i := 0; i < len(still) && err == nil; i++ {
		if slices.Contains(seen, still[i]) {
			err = c.writeOutcome(ctx, still[i], last)
		}
	}
	return err
}

// writeOutcome writes the control record with the transaction's own epoch. The producer that writes
// there next has a later one, so a request that lands late cannot end the wrong transaction.
func (c *Client) writeOutcome(ctx context.Context, t openTransaction, last transaction) error {
	committed, known := last.outcomeOf(t)
	if !known {
		return fmt.Errorf("the broker left %s open, and no longer knows its outcome; %w", t, ErrStranded)
	}
	outcome := map[bool]string{true: "committed", false: "aborted"}[committed]
	crashpoint.Reach(crashpoint.BeforeRepair)
	err := askLeaders(ctx, c.leaders, []place{t.place}, func(ctx context.Context, to *kgo.Broker, _ map[place]int32) (map[place]answer[struct{}], error) {
		req := kmsg.NewPtrWriteTxnMarkersRequest()
		req.Markers = []kmsg.WriteTxnMarkersRequestMarker{{
			ProducerID: t.producerID, ProducerEpoch: t.epoch, Committed: committed, CoordinatorEpoch: t.coordinatorEpoch,
			Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: t.topic, Partitions: []int32{t.partition}}},
		}}
		resp, err := req.RequestWith(ctx, to)
		if err != nil || len(resp.Markers) != 1 || len(resp.Markers[0].Topics) != 1 || len(resp.Markers[0].Topics[0].Partitions) != 1 {
			return nil, err
		}
		return map[place]answer[struct{}]{t.place: {err: kerr.ErrorForCode(resp.Markers[0].Topics[0].Partitions[0].ErrorCode)}}, nil
	})[t.place].err
	switch {
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		return fmt.Errorf("the broker left %s open, though it was %s; allow semel Alter on the cluster, and it ends it, or %w", t, outcome, ErrStranded)
	case err != nil:
		return failed("end", t.String(), err)
	}
	c.log.Warn("ended a transaction that the broker had left open", zap.Stringer("where", t.place), zap.Int64("offset", t.firstOffset), zap.String("outcome", outcome))
	return nil
}
