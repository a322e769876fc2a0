package processor

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
)

const (
	leastBatchBytes = 256 << 10
	// blockedAfter is several times as long as the engine lets a batch take.
	blockedAfter = 2 * time.Second
)

func (s *session) processBatch(stage int, records []engine.Record) (int, error) {
	defer s.timeCall()()
	return s.engine.Process(stage, records, time.Now().UnixMilli())
}

// batchBytes is what a batch may write before it ends early. It shrinks with the transactions.
func (s *session) batchBytes() int {
	limit := s.size.limit()
	return max(s.perTask(2*limit), min(leastBatchBytes, limit/8))
}

// awaitServer waits out a server that one of the topology's functions needs.
func (s *session) awaitServer(cause error) (pause func() error, done func()) {
	var pace wait.Backoff
	return func() error { return pace.Sleep(s.reading) }, s.waiting(cause.Error)
}

// timeCall notes a call to the engine, for blockedStep.
func (s *session) timeCall() (done func()) {
	s.callBegan.Store(new(time.Now()))
	return func() { s.callBegan.Store(nil) }
}

// blockedStep describes the user's function that is holding the task up, if one is.
func (s *session) blockedStep() string {
	began := s.callBegan.Load()
	if began == nil || time.Since(*began) < blockedAfter {
		return ""
	}
	step := s.engine.Running()
	if step == "" {
		return ""
	}
	return fmt.Sprintf("a batch has run for %s, and is in %s", time.Since(*began).Round(time.Second), step)
}

// awaitEnd waits for a task whose lease has ended. It leaves behind one that is stuck in a user's
// function, which nothing can interrupt: that task can commit nothing more, and ends if it ever wakes.
func (t *task) awaitEnd() {
	for {
		select {
		case <-t.done:
			return
		case <-time.After(blockedAfter):
		}
		if s := t.currentSession(); s != nil {
			if blocked := s.blockedStep(); blocked != "" {
				t.log.Warn("leaving a step behind that does not return", zap.String("cause", blocked))
				return
			}
		}
	}
}
