package txn

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/semel/semel/internal/dev/simulation"
	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/runtime/kafka"
)

func TestASourcePastThePartitionLimitIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := simulation.NewBroker(simulation.NewDice(1)).Connect(new(simulation.Health))
		for topic, partitions := range map[string]int32{"widest": 4096, "too-wide": 4097} {
			if err := cluster.Create(t.Context(), kafka.NewTopic{Name: topic, Partitions: partitions}); err != nil {
				t.Fatal(err)
			}
		}
		survey := func(topic string) error {
			_, _, err := Survey(t.Context(), cluster, TopicSpec{Plan: &engine.Plan{Name: topic, Stages: []engine.Stage{{Topic: topic}}}, DeadLetters: "refused"})
			return err
		}
		if err := survey("widest"); err != nil {
			t.Error(err)
		}
		if err := survey("too-wide"); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "at most 4096") {
			t.Errorf("got %v", err)
		}
	})
}
