package processor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/statetest"
	"github.com/semel/semel/topology"
)

// program runs a user's steps on a simulated broker, whose source holds the numbers from 0.
type program struct {
	*Processor
	broker *simulation.Broker
	stop   context.CancelFunc
	ended  chan error
}

type numbers = topology.Stream[int]

var ownKey = topology.Text("n", func(n int) string { return fmt.Sprint(n) })

func startProgram(t *testing.T, records int, steps func(*numbers) *numbers) *program {
	b := topology.New("job")
	steps(topology.From(b, "in", topology.JSON[int]()).KeyedBy(ownKey)).To("out", topology.JSON[int]())
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	p := &program{broker: simulation.NewBroker(simulation.NewDice(1)), ended: make(chan error, 1)}
	connection := p.broker.Connect(new(simulation.Health))
	p.Processor, err = New(built, Config{Brokers: []string{"simulated"}, Instance: "a", Stores: []state.Store{statetest.NewMemory("memory")}})
	if err = errors.Join(err, connection.Create(t.Context(), kafka.NewTopic{Name: "in", Partitions: 1})); err != nil {
		t.Fatal(err)
	}
	for n := range records {
		p.broker.Produce("in", 0, fmt.Append(nil, n), fmt.Append(nil, n))
	}
	p.dial = func(context.Context) (kafka.Cluster, error) { return connection, nil }
	var ctx context.Context
	ctx, p.stop = context.WithCancel(t.Context())
	go func() { p.ended <- p.Run(ctx) }()
	return p
}

func (p *program) end(t *testing.T, within time.Duration) {
	t.Helper()
	began := time.Now()
	p.stop()
	if err := <-p.ended; err != nil || time.Since(began) > within {
		t.Errorf("Run returned %v after %s", err, time.Since(began))
	}
}

func (p *program) wantWaiting(t *testing.T, reason string) {
	t.Helper()
	if got := p.Status().Partitions[0]; got.Phase != "waiting" || !strings.Contains(got.Reason, reason) {
		t.Errorf("it is %s: %q, and should wait for %q", got.Phase, got.Reason, reason)
	}
}

// counter counts its calls for each key in a State, and emits the count.
type counter struct {
	count  topology.State[int]
	before func(n int)
}

func newCounter(before func(int)) counter {
	return counter{topology.State[int]{Name: "count", Codec: topology.JSON[int](), TTL: time.Hour}, before}
}

func (c counter) Process(ctx *topology.Context[int], n int) error {
	count, _, err := c.count.Get(ctx)
	ctx.Emit(count + 1)
	err = errors.Join(err, c.count.Set(ctx, count+1))
	c.before(n)
	return err
}

func (c counter) after(s *numbers) *numbers {
	return topology.Process(s.KeyBy(ownKey), "counter", func() topology.Processor[int, int] { return c })
}

func deduplicated(s *numbers) *numbers {
	return s.KeyBy(ownKey).Dedup("seen", topology.Within(time.Hour))
}

func TestASlowStepCommitsAndStopsInTime(t *testing.T) {
	slow := func(int) { time.Sleep(10 * time.Millisecond) }
	for name, steps := range map[string]func(*numbers) *numbers{
		"map":                   func(s *numbers) *numbers { return topology.Map(s, func(n int) int { slow(n); return n }) },
		"processor":             newCounter(slow).after,
		"processor after dedup": func(s *numbers) *numbers { return newCounter(slow).after(deduplicated(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := startProgram(t, 4000, steps)
				time.Sleep(5 * time.Second)
				if committed := len(valuesIn(p.broker, "out")); committed < 300 {
					t.Errorf("%d records are committed after 5 s", committed)
				}
				p.end(t, 2*time.Second)
			})
		})
	}
}

func TestABlockedStepShowsInStatusAndDoesNotHoldRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		p := startProgram(t, 1, newCounter(func(int) { <-release }).after)
		time.Sleep(5 * time.Second)
		p.wantWaiting(t, `is in step "counter"`)
		p.end(t, 20*time.Second)
		close(release)
		time.Sleep(time.Minute)
		if late := valuesIn(p.broker, "out"); len(late) > 0 {
			t.Errorf("the step woke up, and committed %q", late)
		}
	})
}

func TestATaskWaitsForAStateCodecsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var back atomic.Bool
		c := newCounter(func(int) {})
		c.count.Codec.Encode = func(dst []byte, n int) ([]byte, error) {
			if !back.Load() {
				return nil, fmt.Errorf("the vault is %w", topology.ErrUnavailable)
			}
			return fmt.Append(dst, n), nil
		}
		p := startProgram(t, 3, func(s *numbers) *numbers { return c.after(deduplicated(s)) })
		time.Sleep(time.Minute)
		p.wantWaiting(t, "the vault is unavailable")
		back.Store(true)
		time.Sleep(time.Minute)
		p.end(t, 2*time.Second)
		if got := valuesIn(p.broker, "out"); !slices.Equal(got, []string{"1", "1", "1"}) || len(valuesIn(p.broker, "job.dead-letter")) > 0 {
			t.Errorf("got %q, and the dead letters %q", got, valuesIn(p.broker, "job.dead-letter"))
		}
	})
}

func TestAPanicEndsRunAndCommitsNothingOfItsRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := startProgram(t, 100, func(s *numbers) *numbers {
			s.To("copy", topology.JSON[int]())
			return newCounter(func(n int) { _ = 1 / (n - 70) }).after(s)
		})
		err := <-p.ended
		if panicked, ok := errors.AsType[*topology.PanicError](err); !ok || panicked.Step != `step "counter"` || panicked.Offset != 70 {
			t.Errorf("Run returned %v", err)
		}
		if copies, counts := len(valuesIn(p.broker, "copy")), len(valuesIn(p.broker, "out")); copies != counts || copies > 70 {
			t.Errorf("%d copies and %d counts are committed", copies, counts)
		}
	})
}

type listedCounter struct{ counter }

func (c listedCounter) States() []topology.AnyState { return []topology.AnyState{c.count} }

func TestAStateThatOutlastsRetentionIsRefused(t *testing.T) {
	c := newCounter(func(int) {})
	c.count.TTL = DefaultRetention
	synctest.Test(t, func(t *testing.T) {
		p := startProgram(t, 1, c.after)
		if err := <-p.ended; err == nil || !strings.Contains(err.Error(), "raise the retention") || len(valuesIn(p.broker, "out")) > 0 {
			t.Errorf("at its first use: %v", err)
		}
	})
	b := topology.New("job")
	keyed := topology.From(b, "in", topology.JSON[int]()).KeyBy(ownKey)
	topology.Process(keyed, "counter", func() topology.Processor[int, int] { return listedCounter{c} }).To("out", topology.JSON[int]())
	built, err := b.Build()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := New(built, Config{Brokers: []string{"none"}}); err == nil || !strings.Contains(err.Error(), "raise the retention") {
		t.Errorf("at the start: %v", err)
	}
}

func TestSlogKeepsLevelsAndFields(t *testing.T) {
	var text bytes.Buffer
	log := Slog(slog.New(slog.NewTextHandler(&text, nil))).With(zap.Int32("partition", 3))
	log.Debug("hidden")
	log.Warn("waiting", zap.Error(errors.New("no store")), zap.Duration("so_far", time.Second))
	if _, got, _ := strings.Cut(text.String(), " "); got != "level=WARN msg=waiting partition=3 error=\"no store\" so_far=1s\n" {
		t.Errorf("the log has %q", text.String())
	}
}
