// Package hbaseclient talks to one HBase table.
//
// It takes only the messages from gohbase, whose client has no batch call and no Kerberos, retries
// for ever, and can end the process.
package hbaseclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.uber.org/zap"
)

const (
	// transitionLimit is how long a call waits for a region that moves, splits or is busy.
	transitionLimit = 10 * time.Second
	// A server that cannot be reached is tried again only to learn whether its regions have moved.
	networkTries = 3
	// An overloaded server is left alone this many times as long as a region that moves.
	overloadPatience = 4
)

// ErrNoTable says that the table does not exist.
var ErrNoTable = errors.New("the table does not exist")

// Config names the table.
type Config struct {
	// ZooKeeper lists the quorum, as host or host:port.
	ZooKeeper []string
	// ZNode defaults to "/hbase".
	ZNode string
	// Table is "name" or "namespace:name".
	Table string
	// Kerberos is off when nil.
	Kerberos *Kerberos
	// Logger defaults to silence.
	Logger *zap.Logger
}

// Client is safe for concurrent use. Every call returns as soon as its context ends.
type Client struct {
	config Config
	// authenticator is nil without Kerberos.
	authenticator *authenticator

	regions atomic.Pointer[regions]
	// locating lets one caller at a time look the regions up.
	locating chan struct{}

	mu          sync.Mutex
	connections map[server]*connection
	overloaded  map[role]server
}

// New returns a client. It does no I/O.
func New(config Config) *Client {
	config.ZNode = cmp.Or(config.ZNode, "/hbase")
	config.Table = strings.TrimPrefix(config.Table, defaultNamespace+":")
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	return &Client{
		config: config, authenticator: newAuthenticator(config.Kerberos), locating: make(chan struct{}, 1),
		connections: map[server]*connection{}, overloaded: map[role]server{},
	}
}

// Close ends the connections. A later call makes new ones.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for to, conn := range c.connections {
		conn.end(broke(to))
	}
	if c.authenticator != nil {
		c.authenticator.login.Close()
	}
	clear(c.connections)
	c.regions.Store(nil)
}

// Named adds the cluster and the table to an error.
func (c *Client) Named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("hbase at %s, table %s: %w", strings.Join(c.config.ZooKeeper, ","), c.config.Table, err)
}

// onRegions calls attempt until it succeeds. It looks the regions up again after each failure that
// a move could explain.
func (c *Client) onRegions(ctx context.Context, attempt func(*regions) error) error {
	return c.retry(ctx, func() error {
		known, err := c.locate(ctx)
		if err != nil {
			return err
		}
		if err = attempt(known); err != nil && !errors.Is(err, context.Canceled) && !isOverload(err) {
			c.regions.CompareAndSwap(known, nil)
		}
		return err
	})
}

func (c *Client) retry(ctx context.Context, attempt func() error) error {
	if err := ctx.Err(); err != nil {
		return c.Named(err)
	}
	var pace backoff.BackOff
	for unreachable := 0; ; {
		err := attempt()
		if errors.Is(err, errUnreachable) {
			unreachable++
		}
		if err == nil || ctx.Err() != nil || unreachable == networkTries || !mayPass(err) {
			return c.Named(err)
		}
		if pace == nil {
			pace = backoff.NewExponentialBackOff(backoff.WithInitialInterval(5*time.Millisecond),
				backoff.WithMaxInterval(200*time.Millisecond), backoff.WithMaxElapsedTime(transitionLimit))
		}
		pause := pace.NextBackOff()
		if pause == backoff.Stop {
			return c.Named(err)
		}
		if isOverload(err) {
			pause *= overloadPatience
		}
		c.config.Logger.Debug("trying an HBase call again", zap.Error(err))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return c.Named(fmt.Errorf("%w, after: %w", ctx.Err(), err))
		}
	}
}
