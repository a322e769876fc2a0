package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel/semel/internal/base/wait"
)

// onceCoordinated repeats a lookup, until the context ends, while it finds no coordinator. A new
// cluster has none until its first such lookup has made it create the coordinator's topic.
func onceCoordinated[Answer any](ctx context.Context, ask func(context.Context, ...string) (Answer, error), name string) (Answer, error) {
	for pace := (wait.Backoff{}); ; {
		answer, err := ask(ctx, name)
		shards, ok := errors.AsType[*kadm.ShardErrors](err)
		if !ok || !errors.Is(shards.Errs[0].Err, kerr.CoordinatorNotAvailable) || pace.Sleep(ctx) != nil {
			return answer, err
		}
	}
}
