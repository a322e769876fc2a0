package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/base/wait"
	"github.com/semel/semel/internal/runtime/kafka"
)

var errExpelled = errors.New("unknown member")

// coordinator is a group of static members that rebalances cooperatively: a partition moves only
// once its owner has given it up, or has been expelled.
type coordinator struct {
	members    map[string]*member
	owners     map[int32]string
	generation int32
	joins      int
}

type member struct {
	id      string
	expires time.Time
}

func (c *coordinator) check(m kafka.Member) error {
	switch known := c.members[m.Instance]; {
	case known == nil || m.ID == "":
		return errExpelled
	case known.id != m.ID:
		return kafka.ErrReplaced
	case m.Generation != c.generation:
		return kafka.ErrStaleMember
	}
	return nil
}

func (c *coordinator) remove(instance string) {
	delete(c.members, instance)
	maps.DeleteFunc(c.owners, func(_ int32, owner string) bool { return owner == instance })
	c.generation++
}

// heartbeat takes the partitions that a member holds, and returns those that it may hold.
func (c *coordinator) heartbeat(m *kafka.Member, held []int32, partitions int32, session time.Duration) (allowed []int32, err error) {
	for instance, other := range c.members {
		if time.Now().After(other.expires) {
			c.remove(instance)
		}
	}
	if m.ID == "" {
		c.joins++
		m.ID = strconv.Itoa(c.joins)
		c.members[m.Instance] = &member{id: m.ID}
	} else if err := c.check(*m); err != nil && !errors.Is(err, kafka.ErrStaleMember) {
		return nil, err
	}
	c.members[m.Instance].expires = time.Now().Add(session)
	instances := slices.Sorted(maps.Keys(c.members))
	for p := range partitions {
		switch wanted := instances[int(p)%len(instances)] == m.Instance; {
		case wanted && c.owners[p] == "":
			c.owners[p] = m.Instance
			c.generation++
			fallthrough
		case wanted && c.owners[p] == m.Instance:
			allowed = append(allowed, p)
		case c.owners[p] == m.Instance && !slices.Contains(held, p):
			delete(c.owners, p)
			c.generation++
		}
	}
	m.Generation = c.generation
	return allowed, nil
}

type membership struct {
	*Connection
	config kafka.GroupConfig
	known  atomic.Pointer[kafka.Member]
	afresh atomic.Bool
	stop   context.CancelFunc
	done   chan struct{}
}

// Join implements kafka.Cluster.
func (c *Connection) Join(config kafka.GroupConfig) (kafka.Group, error) {
	ctx, stop := context.WithCancel(context.Background())
	m := &membership{Connection: c, config: config, stop: stop, done: make(chan struct{})}
	m.forgetID()
	go m.run(ctx)
	return m, nil
}

func (m *membership) forgetID() {
	m.known.Store(&kafka.Member{Group: m.config.Group, Instance: m.config.Instance})
}

func (m *membership) run(ctx context.Context) {
	defer close(m.done)
	var held []int32
	for ; ctx.Err() == nil; _ = wait.Sleep(ctx, max(m.config.SessionTimeout/4, m.Unheard.left())) {
		if m.afresh.Swap(false) {
			m.config.Lost(held)
			m.forgetID()
			held = nil
		}
		before := m.Member()
		now, allowed := before, []int32(nil)
		err := m.do(ctx, func() (err error) {
			allowed, err = m.broker.group.heartbeat(&now, held, m.broker.topics[m.config.Topic].Partitions, m.config.SessionTimeout)
			return err
		})
		if errors.Is(err, errExpelled) || errors.Is(err, kafka.ErrReplaced) {
			m.config.Lost(held)
			m.config.Failed(err)
			held = nil
		}
		// Like franz-go, it never gives up a member id that was fenced.
		if errors.Is(err, errExpelled) {
			m.forgetID()
		}
		if err != nil {
			continue
		}
		m.known.Store(&now)
		if revoked := without(held, allowed); len(revoked) > 0 {
			m.config.Revoked(revoked)
		}
		if added := without(allowed, held); len(added) > 0 || now != before {
			m.config.Assigned(added)
		}
		held = allowed
	}
}

func without(all, some []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(all), func(p int32) bool { return slices.Contains(some, p) })
}

func (m *membership) Member() kafka.Member { return *m.known.Load() }

func (m *membership) Check(ctx context.Context) error {
	return m.do(ctx, func() error {
		if err := m.broker.group.check(m.Member()); errors.Is(err, kafka.ErrReplaced) {
			return err
		}
		return nil
	})
}

func (m *membership) Close(leave bool) {
	m.stop()
	<-m.done
	if leave {
		// If this is lost, the session runs out.
		_ = m.do(context.Background(), func() error {
			if known := m.broker.group.members[m.config.Instance]; known != nil && known.id == m.Member().ID {
				m.broker.group.remove(m.config.Instance)
			}
			return nil
		})
	}
}

func (m *membership) Rejoin() error {
	m.afresh.Store(true)
	return nil
}

// ReviveMember gives an instance's place in the group to a member that no process stands behind.
func (b *Broker) ReviveMember(instance string, lasts time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.group.members[instance] = &member{id: "stale", expires: time.Now().Add(lasts)}
}
