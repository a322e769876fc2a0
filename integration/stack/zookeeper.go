package stack

import (
	"context"
	"net"
	"os/exec"
	"slices"
	"strings"
)

// needsZooKeeper is true for Kafka 2, which has no transactions without it.
func needsZooKeeper() bool { return strings.HasPrefix(KafkaVersion(), "2.") }

// startZooKeeper starts the one that comes with Kafka's jars.
func startZooKeeper(jars string) (*Server, error) {
	s, err := newServer("zookeeper")
	if err != nil {
		return nil, err
	}
	s.command = func() (*exec.Cmd, error) {
		return exec.Command("java", slices.Concat(quickStart, []string{
			"-Dzookeeper.admin.enableServer=false", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", jars,
			"org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg",
		})...), nil
	}
	s.ready = s.listening
	if err := s.write("zoo.cfg", "dataDir=data\nclientPortAddress=127.0.0.1\nclientPort="+portOf(s.Addr)+"\n"); err != nil {
		return nil, err
	}
	return s, s.Start()
}

func (s *Server) listening(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
