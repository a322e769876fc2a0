package processor

import (
	"testing"
	"time"
)

func TestOnlyFencingThatOutlastsAGhostEndsTheProcess(t *testing.T) {
	var watch ghostWatch
	at := func(seconds int64) time.Time { return time.Unix(1_000_000+seconds, 0) }
	want := func(seconds int64, forgiven bool) {
		t.Helper()
		if got := watch.mayExplainFencing(at(seconds), 10*time.Second); got != forgiven {
			t.Errorf("fencing at %d s is forgiven: %t, want %t", seconds, got, forgiven)
		}
	}
	want(0, false)
	watch.joined()
	watch.requestFailed(at(100))
	if !watch.mayBeForgotten(at(110)) || watch.mayBeForgotten(at(111)) {
		t.Error("the first answer after a failure, and only that, calls for joining afresh")
	}
	want(110, true)
	want(139, true)
	want(140, false)
	watch.joined()
	want(150, true)
	watch.joined()
	want(160, false)
}
