package kafka

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// strand makes the cluster show producer 7 with a transaction open on in/0, in epoch 3. It returns the
// requests so far that change something.
func (f *fake) strand(state string, epoch int16, repair *kerr.Error) (changes func() []string) {
	var mu sync.Mutex
	var seen []string
	note := func(change string) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, change)
	}
	open := []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{{ProducerID: 7, ProducerEpoch: 3, CurrentTxnStartOffset: 40}}
	f.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		switch resp := req.ResponseKind().(type) {
		case *kmsg.DescribeTransactionsResponse:
			resp.TransactionStates = []kmsg.DescribeTransactionsResponseTransactionState{{TransactionalID: "job", State: state, ProducerID: 7, ProducerEpoch: epoch}}
			return resp, nil, true
		case *kmsg.DescribeProducersResponse:
			resp.Topics = []kmsg.DescribeProducersResponseTopic{{Topic: "in", Partitions: []kmsg.DescribeProducersResponseTopicPartition{{ActiveProducers: open}}}}
			return resp, nil, true
		case *kmsg.WriteTxnMarkersResponse:
			note(map[bool]string{true: "commit", false: "abort"}[req.(*kmsg.WriteTxnMarkersRequest).Markers[0].Committed])
			var answer kmsg.WriteTxnMarkersResponseMarkerTopicPartition
			if repair != nil {
				answer.ErrorCode = repair.Code
			} else {
				open = nil
			}
			resp.Markers = []kmsg.WriteTxnMarkersResponseMarker{{Topics: []kmsg.WriteTxnMarkersResponseMarkerTopic{{Partitions: []kmsg.WriteTxnMarkersResponseMarkerTopicPartition{answer}}}}}
			return resp, nil, true
		case *kmsg.InitProducerIDResponse:
			note("new producer")
		}
		return nil, nil, false
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func TestAProducerStartsOnlyAfterTheRepair(t *testing.T) {
	for name, c := range map[string]struct {
		state  string
		epoch  int16
		repair *kerr.Error

		changes []string
		says    string
	}{
		"it was committed":      {state: "CompleteCommit", epoch: 4, changes: []string{"commit", "new producer"}},
		"it was aborted":        {state: "CompleteAbort", epoch: 4, changes: []string{"abort", "new producer"}},
		"the outcome is erased": {state: "Empty", epoch: 5, says: "no longer knows its outcome"},
		"a later one has ended": {state: "CompleteAbort", epoch: 5, says: "no longer knows its outcome"},
		"the repair is denied": {state: "CompleteCommit", epoch: 4, repair: kerr.ClusterAuthorizationFailed,
			changes: []string{"commit"}, says: "though it was committed; allow semel Alter on the cluster"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, 1, 1)
			changes := f.strand(c.state, c.epoch, c.repair)
			producer, err := f.client.NewProducer(t.Context(), ProducerConfig{ID: "job", Timeout: time.Minute, Topics: []Topic{f.topic}})
			switch {
			case c.says == "":
				check(t, err)
				producer.Close()
			case !errors.Is(err, ErrStranded) || Denied(err) || !strings.Contains(err.Error(), c.says):
				t.Errorf("got %v, want an error to wait on that says %q", err, c.says)
			}
			if got := changes(); !slices.Equal(got, c.changes) {
				t.Errorf("the cluster got %q, want %q", got, c.changes)
			}
		})
	}
}
