package hbaseclient

import (
	"context"
	"fmt"
	"maps"
	"net"
	"time"

	"google.golang.org/protobuf/proto"
)

const (
	// silenceLimit is how long a server may take to answer before its connection is closed.
	silenceLimit = 20 * time.Second
	// A server has 30 threads by default. Batches of puts take only so many, so that reads need not queue behind them.
	batchesAtOnce = 8

	regionService, masterService = "ClientService", "MasterService"
)

type server struct{ address, service string }

// call is one request and its reply. It may outlast its caller, who must then leave it alone.
type call struct {
	method            string
	request, response proto.Message
	// Cells travel beside the messages, which spares both ends their encoding.
	requestCells, responseCells []byte
	// takesTurn is set for a batch of puts.
	takesTurn bool
}

// send makes one call. A write to a frozen server blocks, so another goroutine does the work.
func (c *Client) send(ctx context.Context, to server, rpc *call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- c.exchange(ctx, to, rpc) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("no answer from %s: %w", to.address, ctx.Err())
	}
}

func (c *Client) exchange(ctx context.Context, to server, rpc *call) error {
	conn, err := c.connect(to)
	if err != nil {
		return err
	}
	if rpc.takesTurn {
		if err := conn.turns.Acquire(ctx, 1); err != nil {
			return fmt.Errorf("no answer from %s: %w", to.address, err)
		}
		defer conn.turns.Release(1)
	}
	watchdog := time.AfterFunc(silenceLimit, func() { conn.end(fmt.Errorf("no answer from %s for %s", to.address, silenceLimit)) })
	defer watchdog.Stop()
	return conn.exchange(rpc)
}

// connect dials outside the lock, so that one dead server holds up no call to another.
func (c *Client) connect(to server) (*connection, error) {
	c.mu.Lock()
	conn := c.connections[to]
	c.mu.Unlock()
	if conn.usable() {
		return conn, nil
	}
	conn, err := c.dial(to)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if first := c.connections[to]; first.usable() {
		conn.end(net.ErrClosed)
		return first, nil
	}
	maps.DeleteFunc(c.connections, func(_ server, old *connection) bool { return !old.usable() })
	c.connections[to] = conn
	return conn, nil
}
