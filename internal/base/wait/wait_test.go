package wait_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel/internal/base/wait"
)

func TestWaitsEndOnTheSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The test's clock starts on a whole second.
		time.Sleep(300 * time.Millisecond)
		for d, want := range map[time.Duration]time.Duration{
			2 * time.Second:         1700 * time.Millisecond,
			2300 * time.Millisecond: 2700 * time.Millisecond,
			100 * time.Millisecond:  -300 * time.Millisecond,
		} {
			if got := wait.OnTheSecond(d); got != want {
				t.Errorf("OnTheSecond(%s) = %s, want %s", d, got, want)
			}
		}
	})
}
