package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// transaction is what the coordinator knows of a transactional id. The zero value is for one that it
// does not know.
type transaction struct {
	state      string
	producerID int64
	epoch      int16
}

func (t transaction) ended() bool {
	switch t.state {
	case "Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence":
		return false
	}
	return true
}

// outcomeOf says how a transaction ended, if it was the last one. Ending it may have raised the epoch.
func (t transaction) outcomeOf(open openTransaction) (committed, known bool) {
	last := t.producerID == open.producerID && (t.epoch == open.epoch || t.epoch == open.epoch+1)
	return t.state == "CompleteCommit", last && (t.state == "CompleteCommit" || t.state == "CompleteAbort")
}

func (c *Client) lastTransaction(ctx context.Context, id string) (transaction, error) {
	described, err := c.admin.DescribeTransactions(ctx, id)
	t, answered := described[id]
	switch err = cmp.Or(err, t.Err); {
	case errors.Is(err, kerr.TransactionalIDNotFound):
		return transaction{}, nil
	case err == nil && !answered:
		err = errNoAnswer
	}
	return transaction{t.State, t.ProducerID, t.ProducerEpoch}, failed("describe the transactions of", id, err)
}

// settlePredecessor ends the last transaction of an id, on every partition. Starting a producer would
// do that too, but would make the coordinator forget the outcome.
func (c *Client) settlePredecessor(ctx context.Context, cfg ProducerConfig) error {
	last, err := c.lastTransaction(ctx, cfg.ID)
	switch {
	case err != nil || last == transaction{}:
		return err
	case last.ended():
		hidden, err := c.settle(ctx, cfg.ID, last.producerID, math.MaxInt16, placesOf(cfg.Topics))
		if err != nil {
			return err
		}
		return c.awaitAllEnded(ctx, last, hidden)
	case last.state == "Ongoing":
		err = c.abort(ctx, cfg.ID, cfg.Timeout)
	}
	return cmp.Or(err, fmt.Errorf("its last transaction is still ending, in state %s", last.state))
}

// abort asks for a producer id once. The coordinator begins to abort the open transaction, fences its
// writer, and says to ask again. It is the second request that would forget the outcome.
func (c *Client) abort(ctx context.Context, id string, timeout time.Duration) error {
	coordinator := c.admin.FindTxnCoordinators(ctx, id)[id]
	if coordinator.Err != nil {
		return coordinator.Err
	}
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(timeout.Milliseconds())
	resp, err := req.RequestWith(ctx, c.client.Broker(int(coordinator.NodeID)))
	if err != nil || resp.ErrorCode == kerr.ConcurrentTransactions.Code {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}
