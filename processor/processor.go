// Package processor runs a topology on Kafka, exactly once.
//
// A task reads one partition of each input. Its outputs, dead letters, state changes and input offsets go into one
// Kafka transaction, which is the only commit: stores and database sinks follow it. Any number of
// instances share the partitions, and may start, stop or crash at any moment.
package processor

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/internal/runtime/overlay"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/pebble"
	"github.com/semel/semel/topology"
	"github.com/semel/semel/txn"
)

// errStopped ends a run that has nothing to complain of.
var errStopped = errors.New("the processor has stopped")

// Processor is one instance of a pipeline.
type Processor struct {
	plan   *engine.Plan
	cfg    Config
	log    *zap.Logger
	stores *overlay.Stores
	sinks  []*monitoredSink
	dial   func(context.Context) (kafka.Cluster, error)
	ran    atomic.Bool

	// Run sets these before the first task starts.
	cluster kafka.Cluster
	group   kafka.Group
	stop    context.CancelCauseFunc
	// ends is where each source stops, by stage. It is nil until that is known, as it never is in most runs.
	ends atomic.Pointer[map[int]ends]

	// readable is set while Kafka and the stores are connected.
	readable atomic.Bool

	topics atomic.Pointer[txn.Topics]
	// describing lets one refresh of the topics run at a time. The last good one began at describedAt.
	describing  *semaphore.Weighted
	describedAt time.Time
	// restoring bounds the tasks that restore at once.
	restoring *semaphore.Weighted
	size      *transactionSize
	seats     *seats
	// sealed rings when a task has work to commit.
	sealed wait.Bell
	// changed tells of an assignment, and of a sink's health or progress.
	changed wait.Signal
	// commitFault is set while there is no producer.
	commitFault atomic.Pointer[error]
	claim       claim
	growth      *growth
	placement   placement

	// mu guards the rest. A task has a lock of its own, for its levels.
	mu    sync.Mutex
	tasks map[int32]*task
	// firstMarkers wait for the committer.
	firstMarkers []*contribution
	// joined is true while the instance is in the group, and closing once it takes no more tasks.
	joined, closing bool
}

// Run runs a topology until the context ends. See Processor.Run.
func Run(ctx context.Context, t *topology.Topology, cfg Config) error {
	p, err := New(t, cfg)
	if err != nil {
		return err
	}
	return p.Run(ctx)
}

// New checks the configuration. It connects to nothing.
func New(t *topology.Topology, cfg Config) (*Processor, error) {
	plan := t.Plan()
	cfg, err := cfg.withDefaults(plan)
	if err != nil {
		return nil, err
	}
	if len(cfg.Stores) == 0 {
		cfg.Stores = []state.Store{pebble.New(pebble.Config{Dir: DefaultStateDir, Pipeline: plan.Name, Retention: cfg.Retention, Logger: cfg.Logger})}
	}
	for _, store := range cfg.Stores {
		if keeper, ok := store.(state.TableKeeper); ok && plan.HasTables() {
			keeper.ExpectTables()
		}
	}
	p := &Processor{plan: plan.WithDetours(), cfg: cfg, log: cfg.Logger, sealed: wait.NewBell(), claim: newClaim(cfg.Instance), tasks: map[int32]*task{}}
	p.describing, p.size = semaphore.NewWeighted(1), newTransactionSize(cfg.TransactionTimeout)
	p.seats = newSeats(seatsInTransaction)
	p.restoring, p.growth = semaphore.NewWeighted(restoresAtOnce), newGrowth()
	p.placement.changed, p.placement.standbys = wait.NewBell(), map[int32]*standby{}
	p.dial = func(ctx context.Context) (kafka.Cluster, error) {
		return kafka.Dial(ctx, cfg.Brokers, cfg.ClientOptions, cfg.Logger)
	}
	p.stores = overlay.New(overlay.Config{
		Stores: cfg.Stores, Memory: cfg.Memory, Logger: cfg.Logger,
		Called: func(store, operation string, entries int, took time.Duration, err error) {
			notify(cfg.Hooks.StoreCalled, StoreCall{Store: store, Operation: operation, Entries: entries, Took: took, Err: err})
		},
		Switched: func(from, to, cause string) {
			notify(cfg.Hooks.StoreSwitched, StoreSwitch{From: from, To: to, Cause: cause})
		},
	})
	if cfg.Standbys > 0 && p.stores.Local() == nil {
		return nil, errors.New("standbys need the embedded store to be the only one; with any other, leave Standbys at 0")
	}
	for _, sink := range cfg.Sinks {
		p.sinks = append(p.sinks, p.monitor(sink))
	}
	return p, nil
}

// Run processes records until the context ends, commits what it has processed, and returns nil.
//
// It outlasts any outage of a server that answered at the start. It returns an error if Kafka or
// every store is out of reach at the start, if another process takes its instance id, or if going on
// would be silently wrong; that last kind wraps txn.ErrRefused. A panic in one of the topology's
// functions gives a *topology.PanicError. It may be called once.
func (p *Processor) Run(ctx context.Context) error {
	if p.ran.Swap(true) {
		return errors.New("this processor has run before; make another with New")
	}
	running, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { stop(errStopped) })()
	p.stop = stop

	// Servers outlast the request to stop, so that the last work can be committed and stored.
	serving, disconnect := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(func() { p.stores.Run(serving) })
	for _, sink := range p.sinks {
		background.Go(func() { sink.health.Run(serving) })
	}
	err := p.connect(running)
	if err == nil {
		err = p.join(serving)
	}
	if err != nil {
		stop(err)
	} else {
		p.readable.Store(true)
		background.Go(func() { p.commitForever(serving) })
		background.Go(func() { p.defendClaim(running) })
		background.Go(func() { p.watchTopics(running) })
		background.Go(func() { p.trimChangelogs(running) })
		background.Go(func() { p.sweepForever(running) })
		background.Go(func() { p.watchFailover(running) })
		background.Go(func() { p.reviewPlacement(running) })
		background.Go(func() { p.reportRebuilds(running) })
		background.Go(func() { p.dropLeftovers(running) })
		if p.cfg.finite() {
			background.Go(func() { stop(p.reachEnd(running)) })
		}
		<-running.Done()
		p.leave(context.Cause(running))
		p.readable.Store(false)
	}
	disconnect()
	background.Wait()
	p.placement.fencing.Wait()
	if err = context.Cause(running); errors.Is(err, errStopped) {
		err = nil
	}
	return errors.Join(err, p.close())
}

func (p *Processor) close() error {
	if p.cluster != nil {
		p.cluster.Close()
	}
	var errs []error
	for _, store := range p.cfg.Stores {
		errs = append(errs, store.Close())
	}
	for _, sink := range p.sinks {
		errs = append(errs, sink.Close())
	}
	return errors.Join(errs...)
}

// incurable reports whether trying again cannot help.
func incurable(err error) bool {
	return errors.Is(err, txn.ErrRefused) || errors.Is(err, state.ErrUnusable) || errors.Is(err, kafka.ErrReplaced) || kafka.Denied(err) ||
		errors.Is(err, engine.ErrProgram)
}

// fail stops the processor if the error is incurable, and reports whether it did. It leaves a
// fencing to defendClaim.
func (p *Processor) fail(err error) bool {
	if errors.Is(err, kafka.ErrReplaced) {
		p.claim.fenced.Ring()
		return false
	}
	if incurable(err) {
		p.stop(err)
	}
	return incurable(err)
}

func notify[Event any](hook func(Event), event Event) {
	if hook != nil {
		hook(event)
	}
}
