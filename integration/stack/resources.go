package stack

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
)

// held keeps open what must last as long as the program: the collector closes a forgotten file.
var held struct {
	sync.Mutex
	files []io.Closer
}

func hold(file io.Closer) {
	held.Lock()
	defer held.Unlock()
	held.files = append(held.files, file)
}

var root = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "semel-")
	if err != nil {
		return "", err
	}
	// The pause lets the servers die first.
	_, leash, err := atExit(`sleep 1; rm -rf "$1"`, dir)
	if err != nil {
		return "", err
	}
	hold(leash)
	return dir, nil
})

// TempDir makes a directory that is deleted when the program ends.
func TempDir(prefix string) (string, error) {
	parent, err := root()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, prefix+"-")
}

// FreeAddr reserves a loopback address that nothing listens on, until the program ends.
//
// The port is below the range of outgoing connections, so a server that restarts finds it free.
// The UDP port of the same number is the reservation, which other runs on the machine respect.
func FreeAddr() (string, error) {
	const lowest, count = 20000, 12000
	var refused error
	for range 200 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(lowest+rand.IntN(count)))
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			refused = err
			continue
		}
		probe, err := net.Listen("tcp", addr)
		if err != nil {
			refused = errors.Join(err, reservation.Close())
			continue
		}
		hold(reservation)
		return addr, probe.Close()
	}
	return "", fmt.Errorf("no free loopback port: %w", refused)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
