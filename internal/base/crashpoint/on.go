//go:build crashpoints

package crashpoint

import (
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
)

var (
	armed   = Point(os.Getenv("SEMEL_CRASH_AT"))
	reached atomic.Int64
)

// Reach kills the process if p is $SEMEL_CRASH_AT, and has been passed $SEMEL_CRASH_AFTER times.
func Reach(p Point) {
	if p != armed || strconv.FormatInt(reached.Add(1)-1, 10) != os.Getenv("SEMEL_CRASH_AFTER") {
		return
	}
	fmt.Fprintln(os.Stderr, "crash point reached:", p)
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	select {} // the signal is on its way, and the commit must go no further
}
