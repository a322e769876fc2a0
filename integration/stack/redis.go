package stack

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os/exec"
	"strings"

	"github.com/redis/go-redis/v9"
)

// RedisOptions configure a Redis server. It saves a snapshot only when told to.
type RedisOptions struct {
	Password string
	// TLS, if set, is all that the server speaks. Clients need no certificate.
	TLS *Certificates
	// ReplicaOf is the address of a master.
	ReplicaOf string
	// Args are further arguments of redis-server, which override the others.
	Args []string
}

// Redis is one Redis server.
type Redis struct {
	*Server
	// Client is connected to it, and does not retry.
	Client *redis.Client
}

// StartRedis starts an empty Redis. A replica has copied its master when this returns.
func StartRedis(options RedisOptions) (*Redis, error) {
	r, err := startRedis("", options)
	if err != nil || options.ReplicaOf == "" {
		return r, err
	}
	return r, r.await(func(ctx context.Context) error {
		// As an argument, this would make a promoted server a replica again when it restarts.
		if err := r.Client.Do(ctx, "REPLICAOF", "127.0.0.1", portOf(options.ReplicaOf)).Err(); err != nil {
			return err
		}
		return replyHas(r.Client.Info(ctx, "replication"), "master_link_status:up")
	})
}

func startRedis(config string, options RedisOptions) (*Redis, error) {
	server, err := newServer("redis")
	if err != nil {
		return nil, err
	}
	if err := server.write("redis.conf", config); err != nil {
		return nil, err
	}
	port := portOf(server.Addr)
	args := []string{"redis.conf", "--bind", "127.0.0.1", "--port", port, "--save", "", "--repl-diskless-sync-delay", "0"}
	if options.Password != "" {
		args = append(args, "--requirepass", options.Password, "--masterauth", options.Password)
	}
	var secure *tls.Config
	if c := options.TLS; c != nil {
		secure = c.ClientConfig()
		args = append(args, "--port", "0", "--tls-port", port, "--tls-auth-clients", "no", "--tls-replication", "yes", "--tls-cluster", "yes",
			"--tls-ca-cert-file", c.CAFile, "--tls-cert-file", c.CertFile, "--tls-key-file", c.KeyFile)
	}
	args = append(args, options.Args...)
	r := &Redis{Server: server, Client: redis.NewClient(&redis.Options{Addr: server.Addr, Password: options.Password, TLSConfig: secure, MaxRetries: -1})}
	r.command = func() (*exec.Cmd, error) { return exec.Command("redis-server", args...), nil }
	r.ready = func(ctx context.Context) error {
		// The client logs each refused connection, and then backs off.
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr)
		if err != nil {
			return err
		}
		conn.Close()
		return r.Client.Ping(ctx).Err()
	}
	return r, r.Start()
}

// Close kills the server and deletes its data.
func (r *Redis) Close() {
	r.Client.Close()
	r.Server.Close()
}

func replyHas(reply *redis.StringCmd, want string) error {
	text, err := reply.Result()
	if err == nil && !strings.Contains(text, want) {
		return fmt.Errorf("%s does not say %s", reply.FullName(), want)
	}
	return err
}

// SentinelMaster is the name under which a Sentinel knows its master.
const SentinelMaster = "semel"

// Sentinel is a master, its replica, and one sentinel that promotes the replica soon after the
// master stops answering. The sentinel itself has no password.
type Sentinel struct {
	Sentinel, Master, Replica *Redis
}

// StartSentinel starts all three, and returns once the sentinel knows the replica.
func StartSentinel(password string) (*Sentinel, error) {
	var (
		s   Sentinel
		err error
	)
	if s.Master, err = StartRedis(RedisOptions{Password: password}); err != nil {
		return nil, err
	}
	if s.Replica, err = StartRedis(RedisOptions{Password: password, ReplicaOf: s.Master.Addr}); err != nil {
		return nil, err
	}
	config := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]s 1\nsentinel down-after-milliseconds %[1]s 1000\nsentinel failover-timeout %[1]s 3000\n",
		SentinelMaster, portOf(s.Master.Addr))
	if password != "" {
		config += fmt.Sprintf("sentinel auth-pass %s %q\n", SentinelMaster, password)
	}
	if s.Sentinel, err = startRedis(config, RedisOptions{Args: []string{"--sentinel"}}); err != nil {
		return nil, err
	}
	return &s, s.Sentinel.await(func(ctx context.Context) error {
		return replyHas(s.Sentinel.Client.Info(ctx, "sentinel"), "slaves=1")
	})
}

// Close ends all three.
func (s *Sentinel) Close() { Cluster{s.Sentinel, s.Master, s.Replica}.Close() }

// Cluster is the masters of a Redis Cluster.
type Cluster []*Redis

// StartCluster starts three masters that share the slots evenly.
func StartCluster(options RedisOptions) (Cluster, error) {
	const masters, slots = 3, 16384
	ctx := context.Background()
	var cluster Cluster
	for i := range masters {
		bus, err := FreeAddr()
		if err != nil {
			return nil, err
		}
		node, err := startRedis("cluster-enabled yes\ncluster-port "+portOf(bus)+"\n", options)
		if err != nil {
			return nil, err
		}
		if err := node.Client.ClusterAddSlotsRange(ctx, i*slots/masters, (i+1)*slots/masters-1).Err(); err != nil {
			return nil, err
		}
		for _, earlier := range cluster {
			if err := earlier.Client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", portOf(node.Addr), portOf(bus)).Err(); err != nil {
				return nil, err
			}
		}
		cluster = append(cluster, node)
	}
	for _, node := range cluster {
		if err := node.await(func(ctx context.Context) error { return replyHas(node.Client.ClusterInfo(ctx), "cluster_state:ok") }); err != nil {
			return nil, err
		}
	}
	return cluster, nil
}

// Addrs lists the masters' addresses.
func (c Cluster) Addrs() []string {
	var addrs []string
	for _, node := range c {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// Close ends every node.
func (c Cluster) Close() {
	for _, node := range c {
		node.Close()
	}
}
