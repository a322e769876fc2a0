package kafka

import (
	"errors"
	"net"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
)

// misinform lets edit make the next answers to questions about a topic.
func (f *fake) misinform(times int, edit func(*kmsg.MetadataResponse)) {
	f.ControlKey(kmsg.Metadata.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		if f.KeepControl(); times == 0 || len(req.(*kmsg.MetadataRequest).Topics) == 0 {
			return nil, nil, false
		}
		times--
		resp := req.ResponseKind().(*kmsg.MetadataResponse)
		for id, address := range f.ListenAddrs() {
			host, port, _ := net.SplitHostPort(address)
			number, _ := strconv.Atoi(port)
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: int32(id), Host: host, Port: int32(number)})
		}
		resp.Topics = []kmsg.MetadataResponseTopic{{Topic: new("in"), ErrorCode: kerr.UnknownTopicOrPartition.Code}}
		edit(resp)
		return resp, nil, true
	})
}

func TestOneAnswerIsNotTheTruth(t *testing.T) {
	for name, c := range map[string]struct {
		times int
		edit  func(*kmsg.MetadataResponse)
	}{
		"a broker that is starting knows no broker or topic": {5, func(r *kmsg.MetadataResponse) { r.Brokers = nil }},
		"two brokers of three have not heard of the topic":   {2, func(*kmsg.MetadataResponse) {}},
		"the topic has no partitions yet":                    {4, func(r *kmsg.MetadataResponse) { r.Topics[0].ErrorCode = 0 }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, 3, 2)
			f.misinform(c.times, c.edit)
			if found, err := f.client.Describe(t.Context(), "in"); err != nil || found["in"] != f.topic {
				t.Errorf("got %+v, %v", found, err)
			}
		})
	}
}

func TestAMissingTopicIsLeftOut(t *testing.T) {
	if found, err := newFake(t, 3, 1).client.Describe(t.Context(), "in", "absent"); err != nil || len(found) != 1 {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestASilentSeedDoesNotHoldUpTheStart(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer silent.Close()
	client, err := Dial(t.Context(), append([]string{silent.Addr().String()}, newFake(t, 1, 1).ListenAddrs()...), nil, zap.NewNop())
	check(t, err)
	defer client.Close()

	conn, err := client.roll.dial(t.Context(), "tcp", silent.Addr().String())
	if err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, net.ErrClosed) && !errors.Is(err, errWrittenOff) {
		t.Errorf("a call to the silent seed ended with %v", err)
	}
}

func TestLeadersNeverGoBack(t *testing.T) {
	l, at := newLeaders(nil), place{"in", 0}
	for _, step := range []struct {
		what        string
		id          byte
		heard, want leader
	}{
		{"the first answer", 1, leader{1, 5}, leader{1, 5}},
		{"a failover", 1, leader{2, 6}, leader{2, 6}},
		{"the old leader wakes, and names itself", 1, leader{1, 5}, leader{2, 6}},
		{"the topic is made again", 2, leader{3, 0}, leader{3, 0}},
	} {
		l.learn([]kmsg.MetadataResponseTopic{{Topic: &at.topic, TopicID: [16]byte{step.id},
			Partitions: []kmsg.MetadataResponseTopicPartition{{Leader: step.heard.broker, LeaderEpoch: step.heard.epoch}}}})
		if got, _ := l.known(at); got != step.want {
			t.Errorf("after %s the leader is %v, want %v", step.what, got, step.want)
		}
	}
}

func TestOnlyTheLastTransactionHasAKnownOutcome(t *testing.T) {
	open := openTransaction{producerID: 7, epoch: 3}
	for last, want := range map[transaction]string{
		{"CompleteCommit", 7, 4}: "committed",
		{"CompleteCommit", 7, 3}: "committed",
		{"CompleteAbort", 7, 4}:  "aborted",
		{"CompleteAbort", 7, 5}:  "unknown",
		{"CompleteCommit", 8, 4}: "unknown",
		{"Empty", 7, 4}:          "unknown",
		{}:                       "unknown",
	} {
		got := "unknown"
		if committed, known := last.outcomeOf(open); known {
			got = map[bool]string{true: "committed", false: "aborted"}[committed]
		}
		if got != want {
			t.Errorf("with the coordinator at %+v the outcome is %s, want %s", last, got, want)
		}
	}
}
