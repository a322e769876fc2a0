package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
)

var errNoAnswer = errors.New("the broker's answer leaves the partition out")

// place is a partition of a topic.
type place struct {
	topic     string
	partition int32
}

func (p place) String() string { return fmt.Sprintf("%s/%d", p.topic, p.partition) }

func placesOf(topics []Topic) (places []place) {
	for _, topic := range topics {
		for partition := range topic.Partitions {
			places = append(places, place{topic.Name, partition})
		}
	}
	return places
}

// leader is the broker that leads a partition, or -1. Its epoch grows at each change.
type leader struct{ broker, epoch int32 }

// leaders remembers who leads each partition, for all of a process's connections. It never goes back
// to an earlier epoch, so a broker that wakes from a freeze cannot mislead it.
type leaders struct {
	client *kgo.Client
	// lookups lets one lookup run at a time, so that all who need a topic at once share its answer.
	lookups *semaphore.Weighted

	mu     sync.Mutex
	topics map[string]*topicLeaders
}

type topicLeaders struct {
	id         TopicID
	partitions map[int32]leader
	// doubted are the partitions to look up again before their next use.
	doubted map[int32]bool
}

func newLeaders(client *kgo.Client) *leaders {
	return &leaders{client: client, lookups: semaphore.NewWeighted(1), topics: map[string]*topicLeaders{}}
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{}
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

// metadata asks any broker, and learns from its answer.
func (l *leaders) metadata(ctx context.Context, topics ...string) (*kmsg.MetadataResponse, error) {
	resp, err := metadataRequest(topics...).RequestWith(ctx, l.client)
	if err != nil {
		return nil, err
	}
	if len(resp.Brokers) == 0 {
		return nil, errNoBrokers
	}
	l.learn(resp.Topics)
	return resp, nil
}

func (l *leaders) learn(topics []kmsg.MetadataResponseTopic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range topics {
		if t.ErrorCode != 0 || t.Topic == nil {
			continue
		}
		known := l.topics[*t.Topic]
		if known == nil || known.id != t.TopicID {
			known = &topicLeaders{id: t.TopicID, partitions: map[int32]leader{}, doubted: map[int32]bool{}}
			l.topics[*t.Topic] = known
		}
		for _, p := range t.Partitions {
			if before, ok := known.partitions[p.Partition]; !ok || p.LeaderEpoch >= before.epoch {
				known.partitions[p.Partition] = leader{p.Leader, p.LeaderEpoch}
			}
		}
		clear(known.doubted)
	}
}

func (l *leaders) known(at place) (found leader, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.topics[at.topic]
	if t == nil {
		return found, false
	}
	found, ok = t.partitions[at.partition]
	return found, ok && found.broker >= 0 && !t.doubted[at.partition]
}

// doubt is for a partition whose leader has failed a request.
func (l *leaders) doubt(at place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.topics[at.topic]; t != nil {
		t.doubted[at.partition] = true
	}
}

func (l *leaders) of(ctx context.Context, at place) (leader, error) {
	if found, ok := l.known(at); ok {
		return found, nil
	}
	if err := l.lookups.Acquire(ctx, 1); err != nil {
		return leader{}, err
	}
	defer l.lookups.Release(1)
	if found, ok := l.known(at); ok {
		return found, nil
	}
	resp, err := l.metadata(ctx, at.topic)
	if err == nil && len(resp.Topics) == 1 {
		err = kerr.ErrorForCode(resp.Topics[0].ErrorCode)
	}
	if err != nil {
		return leader{}, err
	}
	if found, ok := l.known(at); ok {
		return found, nil
	}
	return leader{}, kerr.LeaderNotAvailable
}

// answer is what a leader says of one partition.
type answer[T any] struct {
	value T
	err   error
}

// question is one request to a broker, about partitions that it leads in the given epochs.
type question[T any] func(ctx context.Context, to *kgo.Broker, epochs map[place]int32) (map[place]answer[T], error)

// askLeaders puts a question to the leaders of some partitions, all at once. Every partition gets an
// answer, if only an error.
func askLeaders[T any](ctx context.Context, l *leaders, places []place, ask question[T]) map[place]answer[T] {
	answers, byBroker := make(map[place]answer[T], len(places)), map[int32]map[place]int32{}
	unled := map[string]error{}
	for _, at := range places {
		found, ok := l.known(at)
		if !ok && unled[at.topic] == nil {
			found, unled[at.topic] = l.of(ctx, at)
			ok = unled[at.topic] == nil
		}
		if !ok {
			answers[at] = answer[T]{err: unled[at.topic]}
			continue
		}
		if byBroker[found.broker] == nil {
			byBroker[found.broker] = map[place]int32{}
		}
		byBroker[found.broker][at] = found.epoch
	}
	var mu sync.Mutex
	var requests sync.WaitGroup
	for id, epochs := range byBroker {
		requests.Go(func() {
			answered, err := ask(ctx, l.client.Broker(int(id)), epochs)
			mu.Lock()
			defer mu.Unlock()
			for at := range epochs {
				a, ok := answered[at]
				if !ok {
					a.err = cmp.Or(err, errNoAnswer)
				}
				if answers[at] = a; a.err != nil {
					l.doubt(at)
				}
			}
		})
	}
	requests.Wait()
	return answers
}
