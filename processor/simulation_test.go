package processor

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/engine/flow"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/topology"
	"github.com/semel/semel/txn"
)

var (
	histories = flag.Int("histories", 500, "how many histories to simulate; -short takes a tenth")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first history")
)

const (
	rounds         = 12
	sessionTimeout = 2 * time.Second
)

// TestSimulation runs the real processor, overlay and engine through seeded faults. A seed fixes the
// input and the kinds of fault. Go's scheduler adds some chance of its own.
func TestSimulation(t *testing.T) { simulateAll(t, uint64(*histories), newWorld) }

func simulateAll(t *testing.T, count uint64, newWorld func(*testing.T, uint64) *world) {
	if testing.Short() {
		count /= 10
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	var played atomic.Uint64
	var lanes sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		lanes.Go(func() {
			for n := played.Add(1); n <= count && !t.Failed(); n = played.Add(1) {
				seed := *firstSeed + n - 1
				t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { simulate(t, newWorld(t, seed), seed) }) })
			}
		})
	}
	lanes.Wait()
}

func simulate(t *testing.T, w *world, seed uint64) {
	if err := w.play(); err != nil {
		t.Errorf("wrong run: %v\nafter these faults:\n%s\nreplay with -seed %d -histories 1", err, strings.Join(w.story, "\n"), seed)
	}
}

// workload is input, and what the oracle expects of it.
type workload interface {
	send(broker *simulation.Broker, count int)
	// sendLast leaves nothing that was sent before it waiting.
	sendLast(*simulation.Broker)
	done(*simulation.Broker, []*simulation.Sink) bool
	check(*simulation.Broker, []*simulation.Sink) error
}

type world struct {
	t *testing.T
	// script decides what happens, and the servers' own dice how long it takes.
	script    *simulation.Dice
	broker    *simulation.Broker
	stores    []*simulation.Store
	sinks     []*simulation.Sink
	topology  *topology.Topology
	job       workload
	memory    int64
	seats     int
	instances [3]*instance
	started   []*instance
	story     []string
	// moreFaults are dealt beside those of every world.
	moreFaults []fault
	// intercept, if set, stands between the next instances and Kafka.
	intercept func(kafka.Cluster) kafka.Cluster
	// configure, if set, changes their configuration.
	configure func(*Config)
	// mount, if set, gives them stores of their own.
	mount func(*Config, *instance)
}

type instance struct {
	simulation.Health
	slot       int
	processor  *Processor
	connection *simulation.Connection
	stop       context.CancelFunc
	ended      chan struct{}
	err        error
}

func newWorld(t *testing.T, seed uint64) *world {
	script := simulation.NewDice(seed)
	j := newJob(t, script)
	w := emptyWorld(t, seed, script, j.topology, j.sources, j.Window != nil)
	w.job = j
	return w
}

// emptyWorld has servers and topics, and no job yet.
func emptyWorld(t *testing.T, seed uint64, script *simulation.Dice, built *topology.Topology, sources []kafka.NewTopic, withSinks bool) *world {
	dice := simulation.NewDice(seed + 1<<32)
	w := &world{t: t, script: script, broker: simulation.NewBroker(dice), topology: built}
	varyLimits(built.Plan(), dice)
	w.memory = []int64{2 << 10, 8 << 10, 1 << 20}[w.script.Below(3)]
	w.seats = []int{1, seatsInTransaction}[dice.Below(2)]
	hbase, redis := simulation.NewStore(dice, "hbase", false), simulation.NewStore(dice, "redis", true)
	w.stores = [][]*simulation.Store{{hbase, redis}, {hbase}, {redis}}[w.script.Below(3)]
	if withSinks {
		w.sinks = []*simulation.Sink{simulation.NewSink(dice, "mysql"), simulation.NewSink(dice, "redis")}
	}
	for _, source := range sources {
		w.must(w.broker.Connect(new(simulation.Health)).Create(t.Context(), source))
	}
	return w
}

// varyLimits lets a few records reach timer paging, overdue timers and batches that end early.
func varyLimits(plan *engine.Plan, dice *simulation.Dice) {
	limits, newTask := flow.DefaultLimits, plan.NewTask
	limits.TimerPage = []int{1, 3, limits.TimerPage}[dice.Below(3)]
	limits.TimersPerCall = []int{1, 4, limits.TimersPerCall}[dice.Below(3)]
	limits.PassBytes = []int{600, limits.PassBytes}[dice.Below(2)]
	plan.NewTask = func(config engine.TaskConfig) (engine.Task, error) {
		config.Limits = &limits
		return newTask(config)
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) start(slot int) {
	i := &instance{slot: slot, ended: make(chan struct{})}
	i.connection = w.broker.Connect(&i.Health)
	cfg := Config{Brokers: []string{"simulated"}, Instance: fmt.Sprint(slot), Memory: w.memory, SessionTimeout: sessionTimeout}
	for _, store := range w.stores {
		cfg.Stores = append(cfg.Stores, store.Connect(&i.Health))
	}
	for _, sink := range w.sinks {
		cfg.Sinks = append(cfg.Sinks, simulatedSink{sink.Connect(&i.Health)})
	}
	if w.mount != nil {
		w.mount(&cfg, i)
	}
	if w.configure != nil {
		w.configure(&cfg)
	}
	p, err := New(w.topology, cfg)
	w.must(err)
	p.seats = newSeats(w.seats)
	var cluster kafka.Cluster = i.connection
	if w.intercept != nil {
		cluster = w.intercept(cluster)
	}
	p.dial = func(context.Context) (kafka.Cluster, error) { return cluster, nil }
	ctx, stop := context.WithCancel(context.Background())
	i.processor, i.stop, w.instances[slot], w.started = p, stop, i, append(w.started, i)
	go func() {
		defer close(i.ended)
		i.err = p.Run(ctx)
	}()
}

func (i *instance) kill() {
	i.Down.Cast(24 * time.Hour)
	i.stop()
}

type fault struct {
	name string
	do   func()
}

// strike deals one fault, and names it.
func (w *world) strike(lasts time.Duration) string {
	slot, store := w.script.Below(len(w.instances)), w.stores[w.script.Below(len(w.stores))]
	i := w.instances[slot]
	admin := w.broker.Connect(new(simulation.Health))
	choice := []string{"hbase", "redis", txn.AutoFailover}[w.script.Below(3)]
	faults := []fault{
		{"instance killed and restarted", func() { i.kill(); w.start(slot) }},
		{"instance killed", i.kill},
		{"instance stopped", i.stop},
		{"second instance with one id", func() { w.start(slot) }},
		{"instance frozen", func() { i.Frozen.Cast(lasts) }},
		{"instance unheard", func() { i.connection.Unheard.Cast(lasts) }},
		{"instance flaky", func() { i.Flaky.Cast(lasts) }},
		{"kafka down", func() { w.broker.Down.Cast(lasts) }},
		{"kafka frozen", func() { w.broker.Frozen.Cast(2 * lasts) }},
		{"kafka flaky", func() { w.broker.Flaky.Cast(lasts) }},
		{"group offsets deleted", w.broker.ForgetOffsets},
		{"stale member has the id", func() { w.broker.ReviveMember(fmt.Sprint(slot), 4*lasts) }},
		{"store down", func() { store.Down.Cast(lasts) }},
		{"store frozen", func() { store.Frozen.Cast(lasts) }},
		{"store flaky", func() { store.Flaky.Cast(lasts) }},
		{"store backed up", store.BackUp},
		{"store rolled back", func() { store.RollBack(false) }},
		{"store wiped", func() { store.RollBack(true) }},
		// This fails while Kafka is down, and then it is no fault.
		{"failover to " + choice, func() { _ = txn.Set(w.t.Context(), admin, "job", txn.FailoverSetting, choice) }},
		{"sink down", func() {
			if len(w.sinks) > 0 {
				w.sinks[slot%2].Down.Cast(lasts)
			}
		}},
	}
	faults = append(faults, w.moreFaults...)
	fault := faults[w.script.Below(len(faults))]
	fault.do()
	return fmt.Sprintf("%s (instance %d, %s, %s)", fault.name, slot, store.Connect(nil).Name(), lasts.Round(time.Millisecond))
}

func (w *world) play() error {
	for slot := range w.instances {
		w.start(slot)
	}
	time.Sleep(time.Second)
	for range rounds {
		w.story = append(w.story, w.strike(w.script.Within(4*sessionTimeout)))
		for range 4 {
			w.job.send(w.broker, 1+w.script.Below(12))
			time.Sleep(w.script.Within([]time.Duration{30 * time.Millisecond, time.Second}[w.script.Below(2)]))
		}
	}
	return w.judge()
}

// judge lets the job finish, ends every instance, and checks the outcome.
func (w *world) judge() error {
	w.job.sendLast(w.broker)
	err := w.finish()
	for _, i := range w.started {
		i.stop()
	}
	for _, i := range w.started {
		hadTwin := slices.ContainsFunc(w.started, func(other *instance) bool { return other != i && other.slot == i.slot })
		if <-i.ended; errors.Is(i.err, txn.ErrRefused) || errors.Is(i.err, kafka.ErrReplaced) && !hadTwin {
			err = errors.Join(err, i.err)
		}
	}
	time.Sleep(2 * simulation.LongestDelay)
	return errors.Join(w.job.check(w.broker, w.sinks), err)
}

func (w *world) finish() error {
	for deadline := time.Now().Add(5 * time.Minute); !w.job.done(w.broker, w.sinks); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			return errors.New("no progress for five minutes")
		}
		// A supervisor restarts one that was stopped, or could not start for want of a server.
		select {
		case <-w.instances[0].ended:
			w.start(0)
		default:
		}
	}
	return nil
}

type simulatedSink struct{ simulation.SinkClient }

func (s simulatedSink) Checkpoint(ctx context.Context, partition int32) (SinkCheckpoint, error) {
	position, err := s.Position(ctx, partition)
	return SinkCheckpoint(position), err
}

func (s simulatedSink) Apply(ctx context.Context, partition int32, previous, next SinkCheckpoint, results []Result) error {
	var values []string
	for _, result := range results {
		values = append(values, string(result.Value))
	}
	return s.Write(ctx, partition, simulation.SinkPosition(previous), simulation.SinkPosition(next), values)
}
