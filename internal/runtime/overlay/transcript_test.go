package overlay

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/runtime/kafka"
	"github.com/semel/semel/state"
	"github.com/semel/semel/txn"
)

// A transcript is lines of "action", or "action -> outcome", on one partition with the simulated
// stores hbase and redis. "get" gives a key's value and where it came from, "holds" looks into a store
// behind the overlay's back, "wait" lets the followers work, and "crash" restores the partition.

func TestAStoreSeesOnlyWhatIsCommitted(t *testing.T) {
	play(t, `
		put x 1
		get x         -> 1 from memory
		wait
		holds hbase x -> nothing
		commit
		put x 2
		wait
		holds hbase x -> 1
		holds redis x -> 1
		crash
		get x         -> 1 from hbase`)
}

func TestAStoreThatWasAwayCatchesUpBeforeItServes(t *testing.T) {
	play(t, `
		down hbase
		down redis
		put x 1
		commit
		wait
		up hbase
		holds hbase x -> nothing
		crash
		get x         -> 1 from hbase`)
}

func TestARestoreReadsWhatIsNotYetStored(t *testing.T) {
	// Followers pause between writes, so the second commit is only in the changelog.
	play(t, `
		put x 1
		commit
		put x 2
		commit
		crash
		get x -> 2 from memory`)
}

func TestAnotherStoreServesWhileOneIsAway(t *testing.T) {
	play(t, `
		put x 1
		commit
		wait
		crash
		down hbase
		get x -> 1 from redis`)
}

func TestAStoreThatLostItsDataIsNotBelievedAndIsRebuilt(t *testing.T) {
	play(t, `
		put x 1
		commit
		wait
		crash
		wipe hbase
		get x         -> 1 from redis
		wait
		holds hbase x -> 1`)
}

func TestWantedKeysAreReadOnceAndDoNotUndoAWrite(t *testing.T) {
	play(t, `
		put =x 1
		put =y 1
		commit
		wait
		crash
		want =x
		want =y
		want =x
		want =z
		put =y 2
		load   -> 3 read
		get =x -> 1 from memory
		get =y -> 2 from memory
		get =z -> from memory`)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type scene struct {
	ctx       context.Context
	running   sync.WaitGroup
	servers   map[string]*simulation.Store
	stores    *Stores
	broker    *simulation.Broker
	log       txn.Changelog
	tables    kafka.Topic
	last      txn.Marker
	producer  kafka.Producer
	partition *Partition
	access    *Access
	stop      context.CancelFunc
	known     int64
	// lastRead is the store that last answered a read.
	lastRead string
	keysRead int
}

func (s *scene) commit() {
	marker := new(s.last)
	marker.Version = marker.NextVersion(time.Now())
	must(0, marker.AdoptTables(s.tables))
	s.write(marker)
}

func (s *scene) write(marker *txn.Marker) {
	changes := s.log.NewWriter(marker.Version)
	if s.partition != nil {
		s.partition.Cut(s.partition.Seal(), 0, changes)
	}
	marker.Account(0, changes.Expiry, time.Hour)
	encoded := must(marker.Encode())
	part := &txn.Part{Log: s.log, Changes: changes.Close(encoded), Outputs: must(changes.Rows(s.tables)), Known: s.known}
	must(0, txn.Commit(s.ctx, s.producer, nil, []*txn.Part{part}))
	if s.last, s.known = *marker, part.End(); s.partition != nil {
		s.partition.Committed(marker, encoded, s.known)
	}
}

func (s *scene) restore() {
	ctx, stop := context.WithCancel(s.ctx)
	p, _, err := s.stores.Restore(ctx, s.log, func(int64) {})
	s.partition, s.access, s.stop = must(p, err), p.Access(ctx, func() func() { return func() {} }), stop
	s.running.Go(func() { _ = p.Run(ctx) })
}

func (s *scene) do(words []string) (outcome string) {
	switch words[0] {
	case "put":
		s.access.Put(&state.Entry{Key: []byte(words[1]), Value: []byte(words[2]), Expiry: 1000})
	case "remove":
		s.access.Put(&state.Entry{Key: []byte(words[1]), Flags: state.Removed})
	case "want":
		s.access.Want([]byte(words[1]))
	case "load":
		s.keysRead = 0
		must(0, s.access.Load())
		return fmt.Sprint(s.keysRead, " read")
	case "get":
		s.lastRead = "memory"
		e, _, err := s.access.Get([]byte(words[1]))
		return must(strings.TrimSpace(fmt.Sprintf("%s from %s", e.Value, s.lastRead)), err)
	case "holds":
		outcome = "nothing"
		store := s.servers[words[1]].Connect(new(simulation.Health))
		must(store.Get(s.ctx, 0, [][]byte{[]byte(words[2])}, func(_ int, e state.Entry) { outcome = string(e.Value) }))
	case "commit":
		s.commit()
	case "wait":
		time.Sleep(time.Minute)
	case "crash":
		s.stop()
		s.restore()
	case "down":
		s.servers[words[1]].Down.Cast(time.Hour)
	case "up":
		s.servers[words[1]].Down.Cast(0)
	case "wipe":
		s.servers[words[1]].RollBack(true)
	case "backup":
		s.servers[words[1]].BackUp()
	case "rollback":
		s.servers[words[1]].RollBack(false)
	case "trim":
		s.trim()
	case "compact":
		s.compact()
	case "reset":
		s.stopped(func() {
			s.partition = nil
			s.write(&txn.Marker{Version: s.last.Version + 1, Floor: s.last.Version + 1, Inputs: s.last.Inputs})
		})
	default:
		panic("no such action: " + words[0])
	}
	return outcome
}

func newScene(t *testing.T, seed uint64, memory int64) *scene {
	dice, process := simulation.NewDice(seed), new(simulation.Health)
	s := &scene{ctx: t.Context(), servers: map[string]*simulation.Store{
		"hbase": simulation.NewStore(dice, "hbase", false), "redis": simulation.NewStore(dice, "redis", true),
	}}
	t.Cleanup(func() {
		s.running.Wait()
		time.Sleep(2 * simulation.LongestDelay)
	})
	s.broker, s.last.Inputs = simulation.NewBroker(dice), []txn.Input{{Topic: "in"}}
	cluster := s.broker.Connect(process)
	must(0, cluster.Create(s.ctx, kafka.NewTopic{Name: "tables", Partitions: 1, Configs: map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "60000"}}))
	s.tables = must(cluster.Describe(s.ctx, "tables"))["tables"]
	must(0, cluster.Create(s.ctx, kafka.NewTopic{Name: "log", Partitions: 1}))
	s.log = txn.Changelog{Cluster: cluster, Topic: must(cluster.Describe(s.ctx, "log"))["log"]}
	s.producer = must(cluster.NewProducer(s.ctx, kafka.ProducerConfig{ID: "a", Timeout: time.Minute}))
	s.stores = New(Config{
		Stores: []state.Store{s.servers["hbase"].Connect(process), s.servers["redis"].Connect(process)}, Memory: memory, Logger: zap.NewNop(),
		Called: func(store, operation string, keys int, _ time.Duration, err error) {
			if operation == "read" && err == nil {
				s.lastRead, s.keysRead = store, keys
			}
		},
	})
	s.running.Go(func() { s.stores.Run(s.ctx) })
	must(0, s.stores.AwaitStart(s.ctx))
	s.commit()
	s.restore()
	s.do([]string{"wait"})
	return s
}

func play(t *testing.T, transcript string) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 1, 1<<20)
		for line := range strings.Lines(strings.TrimSpace(transcript)) {
			input, want, _ := strings.Cut(line, "->")
			if got := s.do(strings.Fields(input)); got != strings.TrimSpace(want) {
				t.Errorf("%s: got %s", strings.TrimSpace(line), got)
			}
		}
	})
}
