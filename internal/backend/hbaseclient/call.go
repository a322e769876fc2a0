package hbaseclient

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/region"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
)

// silenceLimit is how long a server may take to answer before its connection is closed.
const silenceLimit = 20 * time.Second

type server struct {
	address string
	service region.ClientType
}

// call is one request and its reply. It may outlast its caller, who must then leave it alone.
type call struct {
	// Call is nil. A connection uses only the methods below.
	hrpc.Call

	method            string
	request, response proto.Message
	// Cells travel beside the messages, which spares both ends their encoding.
	requestCells, responseCells []byte

	ctx    context.Context
	result chan hrpc.RPCResult
}

func (c *call) Name() string                    { return c.method }
func (c *call) Context() context.Context        { return c.ctx }
func (c *call) ToProto() proto.Message          { return c.request }
func (c *call) NewResponse() proto.Message      { return c.response }
func (c *call) ResultChan() chan hrpc.RPCResult { return c.result }
func (c *call) CellBlocksEnabled() bool         { return len(c.requestCells) > 0 }

func (c *call) SerializeCellBlocks() (proto.Message, [][]byte, uint32) {
	return c.request, [][]byte{c.requestCells}, uint32(len(c.requestCells))
}

func (c *call) DeserializeCellBlocks(_ proto.Message, cells []byte) (uint32, error) {
	c.responseCells = cells
	return uint32(len(cells)), nil
}

// send makes one call. A write to a frozen server blocks, so another goroutine does the work.
func (c *Client) send(ctx context.Context, to server, rpc *call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- c.exchange(to, rpc) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("no answer from %s: %w", to.address, ctx.Err())
	}
}

func (c *Client) exchange(to server, rpc *call) error {
	connection, err := c.connect(to)
	if err != nil {
		return fmt.Errorf("%w %s: the connection failed", errUnreachable, to.address)
	}
	// Closing a connection answers all its calls.
	watchdog := time.AfterFunc(silenceLimit, connection.Close)
	rpc.ctx, rpc.result = context.Background(), make(chan hrpc.RPCResult, 1)
	connection.QueueRPC(rpc)
	err = (<-rpc.result).Error
	inTime := watchdog.Stop()
	if err == nil {
		return nil
	}
	if _, text, ok := strings.Cut(err.Error(), "HBase Java exception "); ok {
		class, trace, _ := strings.Cut(text, ":\n")
		return thrown(class, trace)
	}
	c.disconnect(to, connection)
	if !inTime {
		return fmt.Errorf("no answer from %s for %s", to.address, silenceLimit)
	}
	return fmt.Errorf("%w %s: the connection broke", errUnreachable, to.address)
}

// connect dials outside the lock, so that one dead server holds up no call to another.
func (c *Client) connect(to server) (hrpc.RegionClient, error) {
	c.mu.Lock()
	connection := c.connections[to]
	c.mu.Unlock()
	if connection != nil {
		return connection, nil
	}
	routeLogs(c.config.Logger)
	user := cmp.Or(os.Getenv("HADOOP_USER_NAME"), "semel")
	connection = region.NewClient(to.address, to.service, 1, 0, user, 2*silenceLimit, nil)
	ctx, cancel := context.WithTimeout(context.Background(), dialLimit)
	defer cancel()
	if err := connection.Dial(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if first := c.connections[to]; first != nil {
		connection.Close()
		return first, nil
	}
	c.connections[to] = connection
	return connection, nil
}

func (c *Client) disconnect(from server, connection hrpc.RegionClient) {
	connection.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connections[from] == connection {
		delete(c.connections, from)
	}
}

// gohbase logs through the process's logrus. What it says also comes back as errors, so it goes to
// the debug level of the latest client.
var (
	latestLogger atomic.Pointer[zap.Logger]
	hookLogrus   sync.Once
)

func routeLogs(logger *zap.Logger) {
	latestLogger.Store(logger)
	hookLogrus.Do(func() {
		logrus.SetOutput(io.Discard)
		logrus.AddHook(debugHook{})
	})
}

type debugHook struct{}

func (debugHook) Levels() []logrus.Level { return logrus.AllLevels }

func (debugHook) Fire(entry *logrus.Entry) error {
	latestLogger.Load().Debug(entry.Message, zap.String("detail", fmt.Sprint(entry.Data)))
	return nil
}
