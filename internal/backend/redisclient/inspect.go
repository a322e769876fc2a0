package redisclient

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/semel/semel/state"
)

const assumeHint = "if you know that it never evicts, set assume_no_eviction: true (AssumeNoEviction in Go)"

// CheckEviction refuses a server that may evict keys with no time to live. One that does not say is
// refused too, unless the settings vouch for it.
func (c *Client) CheckEviction(ctx context.Context) error {
	masters, err := c.info(ctx, "Memory")
	if err != nil {
		return err
	}
	for _, memory := range masters {
		switch policy := memory["maxmemory_policy"]; {
		case policy == "noeviction", strings.HasPrefix(policy, "volatile-"):
		case policy != "":
			return c.Named(fmt.Errorf("%w: its maxmemory-policy is %q, so it may evict what semel has written; set it to noeviction", state.ErrUnusable, policy))
		case !c.server.AssumeNoEviction:
			return c.Named(fmt.Errorf("%w: its INFO has no maxmemory_policy, so it may evict what semel has written; %s", state.ErrUnusable, assumeHint))
		}
	}
	return nil
}

// IsCluster reports whether the server says that it runs in cluster mode, whatever the settings say.
func (c *Client) IsCluster(ctx context.Context) (bool, error) {
	masters, err := c.info(ctx, "Cluster")
	return len(masters) > 0 && masters[0]["cluster_enabled"] == "1", err
}

// info returns a section of INFO from each master. Hosted servers often disable CONFIG, and some
// disable INFO too.
func (c *Client) info(ctx context.Context, section string) ([]map[string]string, error) {
	return Call(ctx, c, func(ctx context.Context, client redis.UniversalClient) ([]map[string]string, error) {
		var mu sync.Mutex
		var masters []map[string]string
		ask := func(ctx context.Context, master *redis.Client) error {
			sections, err := master.InfoMap(ctx, section).Result()
			switch withheld := redis.IsPermissionError(err) || redis.HasErrorPrefix(err, "unknown command"); {
			case withheld && c.server.AssumeNoEviction:
				err = nil
			case withheld:
				// It is quoted, so that explain does not add a second way out.
				err = fmt.Errorf("%w: it does not answer INFO (%s); allow that command, or, %s", state.ErrUnusable, strings.TrimSpace(err.Error()), assumeHint)
			}
			mu.Lock()
			defer mu.Unlock()
			masters = append(masters, sections[section])
			return err
		}
		var err error
		switch client := client.(type) {
		case *redis.ClusterClient:
			err = client.ForEachMaster(ctx, ask)
		case *redis.Client:
			err = ask(ctx, client)
		}
		return masters, err
	})
}
