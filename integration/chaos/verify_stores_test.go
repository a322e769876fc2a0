//go:build integration

package chaos

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/tsuna/gohbase/hrpc"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
	"github.com/semel/semel/state"
	"github.com/semel/semel/state/hbase"
	"github.com/semel/semel/state/pebble"
	"github.com/semel/semel/state/redis"
)

// The state of dedup is checked key by key. That of a window shows in the results that it gives.

func (p *pipeline) checkStores(e *expectation) error {
	return errors.Join(p.checkServerStores(e), p.checkEmbeddedStore(e, p.instances[len(p.instances)-1]))
}

func (p *pipeline) checkServerStores(e *expectation) (err error) {
	if p.job.Dedup == nil {
		return nil
	}
	switch table := p.hbaseTable(); {
	case p.layout == "compact":
		err = p.checkStore(e, hbase.New(hbase.Config{ZooKeeper: []string{table.ZooKeeper}, Table: table.Name, Pipeline: p.name, Retention: time.Minute}))
	case p.hbase != "":
		err = p.checkHBaseRows(e)
	}
	if p.redis != "" {
		err = errors.Join(err, p.checkStore(e, redis.New(redis.Config{Server: redis.Server{Addresses: []string{p.redis}}, Pipeline: p.name})))
	}
	return err
}

// checkEmbeddedStore looks at the disk of an instance that has run to the end alone.
func (p *pipeline) checkEmbeddedStore(e *expectation, i *instance) error {
	if p.job.Dedup == nil || p.hbase != "" || p.redis != "" {
		return nil
	}
	return p.checkStore(e, pebble.New(pebble.Config{Dir: filepath.Join(i.dir, "semel-data"), Pipeline: p.name}))
}

var escapeKeyPart = strings.NewReplacer("%", "%25", "|", "%7C")

// stateKey is a key as docs/formats.md describes it.
func stateKey(parts []string) string {
	key := "seen"
	for _, part := range parts {
		key += "|" + escapeKeyPart.Replace(part)
	}
	return key
}

// compareEpisodes wants every live key's episode. A store need not keep up with the other keys.
func compareEpisodes(e *expectation, stored map[string]oracle.Episode, f *findings) error {
	live := 0
	for want := range e.run.Keys() {
		key := stateKey(want.Key)
		got, found := stored[key]
		delete(stored, key)
		if !want.Live {
			continue
		}
		live++
		if !found {
			f.isMissing("%s, %+v", key, want.Episode)
		} else if got != want.Episode {
			f.isWrong("%s is %+v, want %+v", key, got, want.Episode)
		}
	}
	for key, got := range stored {
		f.isWrong("%s is %+v, and was never seen", key, got)
	}
	if live == 0 {
		f.isWrong("there is no live key to check")
	}
	return f.err()
}

// checkHBaseRows reads the table as any other client of HBase would. A row is "hash|partition|key".
func (p *pipeline) checkHBaseRows(e *expectation) error {
	f := &findings{of: "the HBase rows of " + p.name}
	stored := map[string]oracle.Episode{}
	err := p.hbaseTable().Scan(func(cells []*hrpc.Cell) bool {
		row := strings.SplitN(string(cells[0].Row), "|", 3)
		if len(row) < 3 || !strings.HasPrefix(row[2], "seen|") {
			return true
		}
		columns := map[string]int64{}
		for _, cell := range cells {
			if len(cell.Value) == 8 {
				columns[string(cell.Qualifier)] = int64(binary.BigEndian.Uint64(cell.Value))
			}
		}
		name := row[2]
		if _, twice := stored[name]; twice {
			f.isWrong("%s has two rows", name)
		}
		stored[name] = oracle.Episode{FirstSeen: columns["first_seen_ts"], LastSeen: columns["last_seen_ts"], Count: columns["seen_count"]}
		return true
	})
	if err != nil {
		return err
	}
	return compareEpisodes(e, stored, f)
}

// checkStore reads a store whose format is semel's own, through its package.
func (p *pipeline) checkStore(e *expectation, store state.Store) error {
	ctx := harness.Context(p.t)
	defer store.Close()
	if err := store.Open(ctx); err != nil {
		return err
	}
	keys := map[int32][][]byte{}
	for want := range e.run.Keys() {
		if want.Live {
			keys[want.Partition] = append(keys[want.Partition], []byte(stateKey(want.Key)))
		}
	}
	stored := map[string]oracle.Episode{}
	for partition, keys := range keys {
		_, err := store.Get(ctx, partition, keys, func(i int, entry state.Entry) {
			if episode, ok := state.ParseEpisode(entry.Value); ok {
				stored[string(keys[i])] = oracle.Episode(episode)
			}
		})
		if err != nil {
			return err
		}
	}
	return compareEpisodes(e, stored, &findings{of: fmt.Sprintf("the state of %s in %s", p.name, store.Name())})
}
