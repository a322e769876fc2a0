package harness

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/semel/semel/integration/stack"
)

// listen relays each connection to an address, until the test ends. Nothing is relayed while the
// target refuses connections.
func listen(t T, addr string, target func() string, relay func(client, server net.Conn)) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := net.Dial("tcp", target()); err == nil {
					defer server.Close()
					relay(client, server)
				}
			}()
		}
	}()
	return nil
}

// both runs the two directions of a connection, and returns when either ends.
func both(up, down func()) {
	ended := make(chan struct{}, 2)
	go func() { up(); ended <- struct{}{} }()
	go func() { down(); ended <- struct{}{} }()
	<-ended
}

// eachFrame visits messages that start with their length, as those of Kafka, ZooKeeper and HBase
// do, until the connection or visit fails. A frame includes its length.
func eachFrame(from net.Conn, visit func(frame []byte) error) {
	for {
		var size [4]byte
		if _, err := io.ReadFull(from, size[:]); err != nil {
			return
		}
		frame := append(size[:], make([]byte, binary.BigEndian.Uint32(size[:]))...)
		if _, err := io.ReadFull(from, frame[4:]); err != nil || visit(frame) != nil {
			return
		}
	}
}

func send(to net.Conn, frame []byte) error {
	_, err := to.Write(frame)
	return err
}

// FreeAddr reserves a loopback address that nothing listens on.
func FreeAddr(t T) string {
	t.Helper()
	addr, err := stack.FreeAddr()
	Check(t, err)
	return addr
}

// FloatingAddress leads to whichever server it was last pointed at, as a virtual IP does.
type FloatingAddress struct {
	Addr   string
	target atomic.Pointer[string]
}

// Float returns an address that leads to target.
func Float(t T, target string) *FloatingAddress {
	t.Helper()
	f := &FloatingAddress{Addr: FreeAddr(t)}
	f.PointAt(target)
	Check(t, listen(t, f.Addr, func() string { return *f.target.Load() }, func(client, server net.Conn) {
		both(func() { _, _ = io.Copy(server, client) }, func() { _, _ = io.Copy(client, server) })
	}))
	return f
}

// PointAt sends new connections to another server.
func (f *FloatingAddress) PointAt(target string) { f.target.Store(&target) }

// ProxiedKafka is a private broker whose replies to commits and writes can be lost.
type ProxiedKafka struct {
	*stack.Kafka
	// Proxy is the address for clients that may lose replies. Those that use Addr never do.
	Proxy string
	// LoseReplies, while set, cuts each connection once the broker has answered an EndTxn on it.
	LoseReplies atomic.Bool
	// LoseWriteReplies, while set, does the same to every third Produce.
	LoseWriteReplies atomic.Bool
	writes           atomic.Int64
	// Lost counts those answers.
	Lost atomic.Int64
}

// PrivateProxiedKafka starts a broker and its proxy.
func PrivateProxiedKafka(t T) *ProxiedKafka {
	t.Helper()
	k := &ProxiedKafka{Proxy: FreeAddr(t)}
	k.Kafka = PrivateKafka(t, stack.KafkaOptions{
		Listeners: []stack.Listener{{Name: "PROXIED", Protocol: "PLAINTEXT", Advertised: k.Proxy}},
		// A lone broker that restarts on a long log of offsets can reload it for ever: see docs/failures.md.
		Settings: map[string]string{"offsets.topic.num.partitions": "16", "offsets.topic.segment.bytes": "1048576"},
	})
	Check(t, listen(t, k.Proxy, func() string { return k.Listeners["PROXIED"] }, k.relay))
	return k
}

func (k *ProxiedKafka) relay(client, server net.Conn) {
	const produce, endTxn = 0, 26
	// A request has its kind, version and number first, and a reply its request's number.
	var doomed sync.Map
	both(func() {
		eachFrame(client, func(request []byte) error {
			kind := binary.BigEndian.Uint16(request[4:])
			if kind == endTxn && k.LoseReplies.Load() || kind == produce && k.LoseWriteReplies.Load() && k.writes.Add(1)%3 == 0 {
				doomed.Store(string(request[8:12]), true)
			}
			return send(server, request)
		})
	}, func() {
		eachFrame(server, func(reply []byte) error {
			if _, lose := doomed.Load(string(reply[4:8])); lose {
				k.Lost.Add(1)
				return errors.New("lost")
			}
			return send(client, reply)
		})
	})
}
