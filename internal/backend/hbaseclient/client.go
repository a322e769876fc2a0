// Package hbaseclient talks to one HBase table.
//
// It stands on gohbase's connections and messages, and finds regions itself: gohbase's own client
// has no batch call, retries for ever, and can end the process.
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
	"github.com/tsuna/gohbase/hrpc"
	"go.uber.org/zap"

	"github.com/semel/semel/state"
)

const (
	// transitionLimit is how long a call waits for a region that moves, splits or is busy.
	transitionLimit = 10 * time.Second
	// A server that cannot be reached is tried again only to learn whether its regions have moved.
	networkTries = 3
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
	// Logger defaults to silence.
	Logger *zap.Logger
}

// Client is safe for concurrent use. Every call returns as soon as its context ends.
type Client struct {
	config Config

	regions atomic.Pointer[regions]
	// locating lets one caller at a time look the regions up.
	locating chan struct{}

	mu          sync.Mutex
	connections map[server]hrpc.RegionClient
}

// New returns a client. It does no I/O.
func New(config Config) *Client {
	config.ZNode = cmp.Or(config.ZNode, "/hbase")
	config.Table = strings.TrimPrefix(config.Table, defaultNamespace+":")
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	return &Client{config: config, locating: make(chan struct{}, 1), connections: map[server]hrpc.RegionClient{}}
}

// Close ends the connections. A later call makes new ones.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, connection := range c.connections {
		connection.Close()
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

// onRegions calls attempt until it succeeds, and looks the regions up again after each failure.
func (c *Client) onRegions(ctx context.Context, attempt func(*regions) error) error {
	return c.retry(ctx, func() error {
		known, err := c.locate(ctx)
		if err != nil {
			return err
		}
		if err = attempt(known); err != nil && !errors.Is(err, context.Canceled) {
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
		c.config.Logger.Debug("trying an HBase call again", zap.Error(err))
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return c.Named(fmt.Errorf("%w, after: %w", ctx.Err(), err))
		}
	}
}

var (
	errUnreachable = errors.New("cannot reach")
	errGarbled     = errors.New("the server's reply cannot be decoded")
)

// mayPass reports whether trying again soon could help.
func mayPass(err error) bool {
	_, thrown := errors.AsType[exception](err)
	return !errors.Is(err, state.ErrUnusable) && (thrown || errors.Is(err, errUnreachable) || errors.Is(err, errNoRegion))
}

// exception is what a server threw.
type exception struct{ class, message string }

func (e exception) Error() string { return e.class + ": " + e.message }

// cures lists the exceptions that waiting does not help with.
var cures = map[string]string{
	"AccessDeniedException":       "grant this process's user read, write and create on the table",
	"NamespaceNotFoundException":  "create the namespace",
	"NoSuchColumnFamilyException": "name a table that semel created",
}

// thrown keeps the first line of a Java stack trace.
func thrown(class, trace string) error {
	line, _, _ := strings.Cut(trace, "\n")
	e := exception{class: class[strings.LastIndexByte(class, '.')+1:], message: strings.ReplaceAll(line, class+": ", "")}
	if cure, lasting := cures[e.class]; lasting {
		return fmt.Errorf("%w: %w; %s", state.ErrUnusable, e, cure)
	}
	return e
}
