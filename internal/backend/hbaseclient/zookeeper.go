package hbaseclient

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/tsuna/gohbase/pb"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// headStart is how long one member of the quorum has before the next is asked too.
const headStart = 200 * time.Millisecond

// role is a duty that one server has at a time, and the znode that names that server.
type role struct{ znode, service string }

var (
	master     = role{"master", masterService}
	metaHolder = role{"meta-region-server", regionService}
)

// onServer calls attempt with the server that has a role. ZooKeeper is not asked again about one that
// has just said that it is overloaded.
func (c *Client) onServer(ctx context.Context, r role, attempt func(server) error) error {
	c.mu.Lock()
	holder, known := c.overloaded[r]
	delete(c.overloaded, r)
	c.mu.Unlock()
	if !known {
		var err error
		if holder, err = c.findServer(ctx, r); err != nil {
			return err
		}
	}
	err := attempt(holder)
	if isOverload(err) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.overloaded[r] = holder
	}
	return err
}

func (c *Client) findServer(ctx context.Context, r role) (server, error) {
	name := path.Join("/", c.config.ZNode, r.znode)
	data, err := c.askQuorum(ctx, name)
	switch {
	case err != nil && ctx.Err() != nil:
		return server{}, fmt.Errorf("no answer from ZooKeeper: %w", ctx.Err())
	case errors.Is(err, zk.ErrNoNode):
		return server{}, fmt.Errorf("ZooKeeper has no %s; start HBase, or correct the znode", name)
	case err != nil:
		return server{}, fmt.Errorf("%w ZooKeeper: %w", errUnreachable, err)
	}
	// HBase puts 0xFF, a length, and that many bytes of its own before the message.
	const headerSize = 1 + 4
	if len(data) >= headerSize && data[0] == 0xFF {
		data = data[min(len(data), headerSize+int(binary.BigEndian.Uint32(data[1:]))):]
	}
	// The messages of both roles start with the server's name.
	var holder pb.Master
	if message, ok := bytes.CutPrefix(data, []byte(messageMagic)); !ok || proto.Unmarshal(message, &holder) != nil {
		return server{}, fmt.Errorf("%s in ZooKeeper is not HBase's; correct the znode", name)
	}
	return server{net.JoinHostPort(holder.Master.GetHostName(), strconv.Itoa(int(holder.Master.GetPort()))), r.service}, nil
}

// askQuorum returns the first member's answer. Each gets a session of its own, because one for them
// all fails on any name that does not resolve, and waits for a member that is frozen.
func (c *Client) askQuorum(ctx context.Context, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	type answer struct {
		member string
		data   []byte
		err    error
	}
	members := c.config.ZooKeeper
	answers, unasked := make(chan answer, len(members)), rand.Perm(len(members))
	var faults []string
	for len(faults) < len(members) {
		if len(unasked) > 0 {
			member := members[unasked[0]]
			unasked = unasked[1:]
			go func() {
				data, err := c.askMember(ctx, member, name)
				answers <- answer{member, data, err}
			}()
		}
		select {
		case a := <-answers:
			if a.err == nil || errors.Is(a.err, zk.ErrNoNode) {
				return a.data, a.err
			}
			faults = append(faults, a.member+": "+a.err.Error())
		case <-time.After(headStart):
		case <-ctx.Done():
			return nil, errors.New(strings.Join(append(faults, "no answer"), "; "))
		}
	}
	return nil, errors.New(strings.Join(faults, "; "))
}

// askMember keeps no session: look-ups are rare, and a new session has no back-off.
func (c *Client) askMember(ctx context.Context, member, name string) ([]byte, error) {
	session, _, err := zk.Connect([]string{member}, dialLimit, zk.WithLogInfo(false), zk.WithLogger(debugLogger{c.config.Logger}))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, session.Close)
	data, _, err := session.Get(name)
	return data, err
}

type debugLogger struct{ logger *zap.Logger }

func (l debugLogger) Printf(format string, args ...any) { l.logger.Sugar().Debugf(format, args...) }
