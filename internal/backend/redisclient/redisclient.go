// Package redisclient connects the Redis store and the Redis sink.
package redisclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"go.uber.org/zap"

	"github.com/semel/semel/state"
)

// KeyPrefix starts every key that semel keeps for itself.
const KeyPrefix = "semel:"

const (
	dialTimeout = 3 * time.Second
	// callTimeout bounds a call whose context has no earlier deadline.
	callTimeout = 10 * time.Second
)

// Server says how to reach Redis.
type Server struct {
	// Addresses is one host:port, or the sentinels if MasterName is set, or some of the nodes if
	// Cluster is set.
	Addresses  []string
	Cluster    bool
	MasterName string

	Username, Password                 string
	SentinelUsername, SentinelPassword string
	// Database must be 0 on a cluster.
	Database int
	// TLS is off when nil.
	TLS *tls.Config
	// AssumeNoEviction vouches for a hosted server that does not tell its maxmemory-policy. One that
	// says that it evicts is still refused.
	AssumeNoEviction bool
}

// Validate reports settings that contradict each other.
func (s Server) Validate() error {
	switch {
	case len(s.Addresses) == 0:
		return errors.New("no Redis address is named")
	case s.Cluster && s.MasterName != "":
		return errors.New("a Redis is either a cluster or has sentinels; name one of the two")
	case s.Database < 0, s.Cluster && s.Database != 0:
		return fmt.Errorf("there is no Redis database %d here; use 0", s.Database)
	case !s.Cluster && s.MasterName == "" && len(s.Addresses) > 1:
		return errors.New("several Redis addresses must be a cluster's nodes or sentinels; say which")
	}
	return nil
}

// Client connects at its first call, and again after a call that failed on the network: go-redis
// would otherwise go on with the old addresses of a cluster or a master.
type Client struct {
	server Server
	logger *zap.Logger

	mu      sync.Mutex
	current *connection
}

// connection is closed when it has been replaced and its last call has returned.
type connection struct {
	redis.UniversalClient
	calls sync.WaitGroup
}

// New returns a client. It does no I/O.
func New(server Server, logger *zap.Logger) *Client {
	return &Client{server: server, logger: logger}
}

// Call runs call, and names the server in its error. It returns as soon as ctx ends, while
// go-redis heeds only deadlines. So call may outlast Call, and must own all that it touches.
func Call[T any](ctx context.Context, c *Client, call func(context.Context, redis.UniversalClient) (T, error)) (T, error) {
	var none T
	if err := ctx.Err(); err != nil {
		return none, c.Named(err)
	}
	conn, err := c.acquire()
	if err != nil {
		return none, c.Named(err)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var result T
	done := make(chan error, 1)
	go func() {
		defer conn.calls.Done()
		var err error
		result, err = call(ctx, conn.UniversalClient)
		done <- err
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
		err = fmt.Errorf("no answer: %w", ctx.Err())
	}
	if err == nil {
		return result, nil
	}
	if !errors.Is(err, context.Canceled) {
		c.retire(conn)
	}
	return none, c.Named(explain(err))
}

func explain(err error) error {
	switch {
	case redis.IsAuthError(err):
		return fmt.Errorf("%w: %w; check the username and password", state.ErrUnusable, err)
	case redis.IsPermissionError(err):
		return fmt.Errorf("%w: %w; grant it in the user's ACL", state.ErrUnusable, err)
	case redis.IsOOMError(err):
		return fmt.Errorf("%w; raise maxmemory", err)
	}
	return err
}

// Named adds the server's address to an error.
func (c *Client) Named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redis at %s: %w", strings.Join(c.server.Addresses, ","), err)
}

func (c *Client) acquire() (*connection, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		if err := c.server.Validate(); err != nil {
			return nil, fmt.Errorf("%w: %w", state.ErrUnusable, err)
		}
		routeLogs(c.logger)
		c.current = &connection{UniversalClient: c.server.connect()}
	}
	c.current.calls.Add(1)
	return c.current, nil
}

func (c *Client) retire(conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != conn {
		return
	}
	c.current = nil
	go func() {
		conn.calls.Wait()
		_ = conn.Close() // nobody is left to tell
	}()
}

// Close ends the connections. A later call makes new ones.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.current
	if c.current = nil; conn == nil {
		return nil
	}
	return c.Named(conn.Close())
}

func (s Server) connect() redis.UniversalClient {
	options := &redis.UniversalOptions{
		Addrs:                    s.Addresses,
		MasterName:               s.MasterName,
		DB:                       s.Database,
		Username:                 s.Username,
		Password:                 s.Password,
		SentinelUsername:         s.SentinelUsername,
		SentinelPassword:         s.SentinelPassword,
		TLSConfig:                s.TLS,
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
		ContextTimeoutEnabled:    true,
		DialTimeout:              dialTimeout,
		ReadTimeout:              callTimeout,
		WriteTimeout:             callTimeout,
		// The caller decides what follows a failure: it may have another store to ask.
		MaxRetries:    -1,
		DialerRetries: 1,
	}
	switch {
	case s.Cluster:
		return redis.NewClusterClient(options.Cluster())
	case s.MasterName != "":
		return redis.NewFailoverClient(options.Failover())
	}
	return redis.NewClient(options.Simple())
}

// go-redis has one logger for the process, which prints to standard error. What it says also
// comes back as errors, so it goes to the debug level of the latest client.
var (
	latestLogger atomic.Pointer[zap.Logger]
	setLogger    sync.Once
)

func routeLogs(logger *zap.Logger) {
	if logger == nil {
		logger = zap.NewNop()
	}
	latestLogger.Store(logger)
	setLogger.Do(func() { redis.SetLogger(debugLogger{}) })
}

type debugLogger struct{}

func (debugLogger) Printf(_ context.Context, format string, args ...any) {
	latestLogger.Load().Sugar().Debugf(format, args...)
}
