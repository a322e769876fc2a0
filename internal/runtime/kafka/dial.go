package kafka

import (
	"context"
	"net"
	"sync"
)

// dial opens a connection that closes when its broker is written off.
func (r *roll) dial(ctx context.Context, network, address string) (net.Conn, error) {
	r.mu.Lock()
	b := r.at(address)
	trusted := b.trusted
	b.connections++
	r.mu.Unlock()
	release := func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		b.connections--
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(trusted, cancel)()
	var conn net.Conn
	err := trusted.Err()
	if err == nil {
		conn, err = r.dialDirectly(ctx, network, address)
	}
	if err != nil {
		if release(); trusted.Err() != nil {
			// This kind of error makes franz-go look for another broker or coordinator.
			err = &net.OpError{Op: "dial", Net: network, Err: errWrittenOff}
		}
		return nil, err
	}
	unwatch := context.AfterFunc(trusted, func() { conn.Close() })
	return watchedConn{conn, sync.OnceFunc(func() { unwatch(); release() })}, nil
}

type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
