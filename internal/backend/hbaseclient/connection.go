package hbaseclient

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tsuna/gohbase/pb"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

const (
	// A connection starts with a version, and then names its authentication.
	plainPreamble, kerberosPreamble = "HBas\x00\x50", "HBas\x00\x51"
	// maxFrame is HBase's own limit for a request. Replies are cut well below it.
	maxFrame = 256 << 20
)

// connection carries any number of calls at once to one server.
type connection struct {
	socket net.Conn
	turns  *semaphore.Weighted

	writing sync.Mutex
	out     io.Writer

	mu      sync.Mutex
	lastID  uint32
	waiting map[uint32]chan<- reply
	// ended says why the connection is of no more use. It is nil until then.
	ended error
}

type reply struct {
	message, cells []byte
	err            error
}

// dial connects, authenticates, and names the service.
func (c *Client) dial(to server) (*connection, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialLimit)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", to.address)
	if err != nil {
		return nil, fmt.Errorf("%w %s: the connection failed", errUnreachable, to.address)
	}
	stream, err := c.greet(socket, to)
	if err != nil {
		socket.Close()
		return nil, err
	}
	conn := &connection{socket: socket, turns: semaphore.NewWeighted(batchesAtOnce), out: stream, waiting: map[uint32]chan<- reply{}}
	go func() { conn.end(conn.receive(bufio.NewReader(stream), to)) }()
	return conn, nil
}

func (c *Client) greet(socket net.Conn, to server) (stream io.ReadWriter, err error) {
	header := &pb.ConnectionHeader{ServiceName: &to.service, CellBlockCodecClass: new("org.apache.hadoop.hbase.codec.KeyValueCodec")}
	var greeting []byte
	if c.authenticator == nil {
		header.UserInfo = &pb.UserInformation{EffectiveUser: new(cmp.Or(os.Getenv("HADOOP_USER_NAME"), "semel"))}
		stream, greeting = socket, []byte(plainPreamble)
	} else if stream, err = c.authenticator.authenticate(socket, to); err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(header)
	if err != nil {
		return nil, err
	}
	if _, err := stream.Write(appendFrame(greeting, encoded)); err != nil {
		return nil, broke(to)
	}
	return stream, nil
}

func broke(to server) error {
	return fmt.Errorf("%w %s: the connection broke", errUnreachable, to.address)
}

// exchange sends a request and waits for its reply, or for the connection's end.
func (conn *connection) exchange(rpc *call) error {
	answer := make(chan reply, 1)
	id, err := conn.expect(answer)
	if err != nil {
		return err
	}
	header := &pb.RequestHeader{CallId: &id, MethodName: &rpc.method, RequestParam: new(true)}
	if len(rpc.requestCells) > 0 {
		header.CellBlockMeta = &pb.CellBlockMeta{Length: new(uint32(len(rpc.requestCells)))}
	}
	if err := conn.write(header, rpc); err != nil {
		// The receiver then reads why the server has hung up, if it said so, and answers every call.
		_ = conn.socket.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	}
	r := <-answer
	if r.err != nil {
		return r.err
	}
	rpc.responseCells = r.cells
	if err := proto.Unmarshal(r.message, rpc.response); err != nil {
		return fmt.Errorf("%w: %w", errGarbled, err)
	}
	return nil
}

func (conn *connection) expect(answer chan<- reply) (id uint32, err error) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if conn.ended != nil {
		return 0, conn.ended
	}
	// HBase reads an id as signed, and keeps the negative ones for itself.
	conn.lastID = (conn.lastID + 1) % (1 << 31)
	conn.waiting[conn.lastID] = answer
	return conn.lastID, nil
}

func (conn *connection) write(header *pb.RequestHeader, rpc *call) (err error) {
	head := make([]byte, 4, 256)
	for _, message := range []proto.Message{header, rpc.request} {
		head = protowire.AppendVarint(head, uint64(proto.Size(message)))
		if head, err = (proto.MarshalOptions{}).MarshalAppend(head, message); err != nil {
			return err
		}
	}
	binary.BigEndian.PutUint32(head, uint32(len(head)-4+len(rpc.requestCells)))
	conn.writing.Lock()
	defer conn.writing.Unlock()
	_, err = (&net.Buffers{head, rpc.requestCells}).WriteTo(conn.out)
	return err
}

// receive hands each reply to its call, and returns what ended the connection.
func (conn *connection) receive(in io.Reader, from server) error {
	for {
		frame, err := readFrame(in)
		if err != nil {
			return broke(from)
		}
		id, r := parseReply(frame)
		conn.mu.Lock()
		answer, asked := conn.waiting[id]
		delete(conn.waiting, id)
		conn.mu.Unlock()
		if !asked {
			// That is how a server refuses the connection itself.
			return cmp.Or(r.err, errGarbled)
		}
		answer <- r
	}
}

func parseReply(frame []byte) (id uint32, r reply) {
	const nobody = 1 << 31
	var header pb.ResponseHeader
	encoded, headerSize := protowire.ConsumeBytes(frame)
	if headerSize < 0 || proto.Unmarshal(encoded, &header) != nil || header.CallId == nil {
		return nobody, reply{err: errGarbled}
	}
	if e := header.Exception; e != nil {
		return *header.CallId, reply{err: thrown(e.GetExceptionClassName(), e.GetStackTrace())}
	}
	message, size := protowire.ConsumeBytes(frame[headerSize:])
	if size < 0 || len(frame)-headerSize-size != int(header.GetCellBlockMeta().GetLength()) {
		return nobody, reply{err: errGarbled}
	}
	return *header.CallId, reply{message: message, cells: frame[headerSize+size:]}
}

// end closes the connection, and gives all its calls the first cause.
func (conn *connection) end(cause error) {
	conn.mu.Lock()
	defer conn.mu.Unlock()
	conn.ended = cmp.Or(conn.ended, cause)
	conn.socket.Close()
	for _, answer := range conn.waiting {
		answer <- reply{err: conn.ended}
	}
	clear(conn.waiting)
}

func (conn *connection) usable() bool {
	if conn == nil {
		return false
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	return conn.ended == nil
}

// A frame is its length, in four bytes, and that many bytes.

func appendFrame(dst, content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(content))), content...)
}

func readFrame(in io.Reader) ([]byte, error) {
	size, err := readInt(in)
	if err != nil {
		return nil, err
	}
	return readSized(in, size)
}

func readSized(in io.Reader, size int32) ([]byte, error) {
	if size < 0 || size > maxFrame {
		return nil, errGarbled
	}
	content := make([]byte, size)
	_, err := io.ReadFull(in, content)
	return content, err
}

func readInt(in io.Reader) (n int32, err error) {
	err = binary.Read(in, binary.BigEndian, &n)
	return n, err
}
