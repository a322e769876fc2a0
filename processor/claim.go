package processor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/txn"
)

// claim is a process's hold on its instance id. Being fenced by the group does not prove that there
// is a second process: a request of this one may have reached the coordinator late, and a coordinator
// that restarts may bring back an earlier member. So each process signs the id in the control topic
// when it starts, and the id belongs to the last signature there.
type claim struct {
	key, signature string
	// fenced rings when the group says that another member has the id.
	fenced wait.Bell
}

func newClaim(instance string) claim {
	return claim{key: "instance/" + instance, signature: rand.Text(), fenced: wait.NewBell()}
}

type replacedError struct{ instance string }

func (replacedError) Unwrap() error { return kafka.ErrReplaced }
func (e replacedError) Error() string {
	return fmt.Sprintf("another process has joined with the same instance id %q, so this one stops; give each its own with --instance or SEMEL_INSTANCE", e.instance)
}

func (p *Processor) signClaim(ctx context.Context) error {
	return p.cluster.Append(ctx, p.topics.Load().Control.Name, 0, []byte(p.claim.key), []byte(p.claim.signature))
}

// defendClaim answers each fencing: it stops this process, or takes the id back.
func (p *Processor) defendClaim(ctx context.Context) {
	for wait.For(ctx, p.claim.fenced) == nil {
		for pace := (wait.Backoff{}); ; {
			err := p.judgeFencing(ctx)
			if incurable(err) {
				p.stop(err)
			}
			if err == nil || pace.Sleep(ctx) != nil {
				break
			}
		}
	}
}

func (p *Processor) judgeFencing(ctx context.Context) error {
	last, _, err := txn.Setting(ctx, p.cluster, p.topics.Load().Control, p.claim.key)
	switch {
	case err != nil:
		return err
	case last == "": // The topic was emptied, and two processes must not both take that as their right.
		defer p.claim.fenced.Ring()
		return p.signClaim(ctx)
	case last != p.claim.signature:
		return replacedError{p.cfg.Instance}
	}
	// The news may be of a membership that has been renewed since.
	if err := p.group.Check(ctx); !errors.Is(err, kafka.ErrReplaced) {
		return err
	}
	p.log.Warn("a stale member of the group has this instance's id; taking it back")
	return p.group.Rejoin()
}
