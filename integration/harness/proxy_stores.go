package harness

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
)

// CountConnections returns an address that leads to a server, and the number of its connections so far.
func CountConnections(t T, target string) (addr string, count *atomic.Int64) {
	t.Helper()
	addr, count = FreeAddr(t), new(atomic.Int64)
	Check(t, listen(t, addr, func() string { return target }, func(client, server net.Conn) {
		count.Add(1)
		both(func() { _, _ = io.Copy(server, client) }, func() { _, _ = io.Copy(client, server) })
	}))
	return addr, count
}

// HideRedisPolicy returns an address that leads to a Redis, whose INFO then has no maxmemory_policy.
func HideRedisPolicy(t T, target string) string {
	t.Helper()
	addr := FreeAddr(t)
	Check(t, listen(t, addr, func() string { return target }, func(client, server net.Conn) {
		both(func() { _, _ = io.Copy(server, client) }, func() { _, _ = io.Copy(policyHider{client}, server) })
	}))
	return addr
}

// policyHider renames the field, which keeps the reply's length. So short a reply comes in one piece.
type policyHider struct{ to io.Writer }

func (h policyHider) Write(reply []byte) (int, error) {
	return h.to.Write(bytes.ReplaceAll(reply, []byte("maxmemory_policy"), []byte("something_hosted")))
}
