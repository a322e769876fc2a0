// Package redis is the state store on Redis: standalone, with Sentinel, or a cluster. It holds
// only what can still decide a record.
package redis

import (
	"context"
	_ "embed"
	"fmt"
	"net/url"
	"strconv"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/semel/semel/internal/backend/redisclient"
	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/state"
)

const format = "1"

// Server says how to reach Redis. Addresses is one host:port, or the sentinels if MasterName is
// set, or some of the nodes if Cluster is set. The other fields are optional: Username, Password,
// SentinelUsername, SentinelPassword, Database, TLS, a *tls.Config, and AssumeNoEviction, for a hosted
// server that does not tell its maxmemory-policy.
type Server = redisclient.Server

// Config names the server and the pipeline. Pipelines may share a server.
type Config struct {
	Server   Server
	Pipeline string
	// Logger defaults to silence.
	Logger *zap.Logger
}

// Store implements state.Store.
type Store struct {
	client    *redisclient.Client
	cluster   bool
	keyPrefix string
}

var _ state.Store = (*Store)(nil)

// New returns a store. It does no I/O.
func New(config Config) *Store {
	return &Store{
		client:    redisclient.New(config.Server, config.Logger),
		cluster:   config.Server.Cluster,
		keyPrefix: redisclient.KeyPrefix + "{" + url.QueryEscape(config.Pipeline) + ":",
	}
}

// Name returns "redis".
func (s *Store) Name() string { return "redis" }

// Open refuses a server that may evict the store's keys. Those never have a time to live, so the
// volatile policies spare them.
func (s *Store) Open(ctx context.Context) error {
	if err := s.client.CheckEviction(ctx); err != nil {
		return err
	}
	isCluster, err := s.client.IsCluster(ctx)
	if err == nil && isCluster && !s.cluster {
		return s.client.Named(fmt.Errorf("%w: it is a node of a cluster; name it as a cluster", state.ErrUnusable))
	}
	return err
}

// Close implements state.Store.
func (s *Store) Close() error { return s.client.Close() }

var (
	//go:embed head.lua
	headSource string
	//go:embed get.lua
	getSource string
	//go:embed scan.lua
	scanSource string
	//go:embed apply.lua
	applySource string

	getScript   = newScript(getSource)
	scanScript  = newScript(scanSource)
	applyScript = newScript(applySource)
)

func newScript(body string) *redis.Script {
	return redis.NewScript("local format = '" + format + "'\n" + headSource + body)
}

// run calls a script on a partition. Each script replies with the stored format and then its own
// results. The arguments must not be the caller's memory: a call may outlast its context.
func (s *Store) run(ctx context.Context, script *redis.Script, partition int32, args []any) ([]string, error) {
	head := []string{s.keyPrefix + strconv.Itoa(int(partition)) + "}"}
	reply, err := redisclient.Call(ctx, s.client, func(ctx context.Context, client redis.UniversalClient) ([]string, error) {
		return script.Run(ctx, client, head, args...).StringSlice()
	})
	if err != nil {
		return nil, err
	}
	return reply[1:], s.client.Named(storedentry.CheckFormat(reply[0], format))
}
