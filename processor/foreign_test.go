package processor

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/semel/semel/state"
)

func TestAStrangersRecordInARepartitionTopicIsADeadLetter(t *testing.T) {
	strangers := [][]byte{
		[]byte(`{"user":"ann"}`), []byte("\n[1]"), []byte("text"), nil, {}, {1}, {2}, {0xff},
		[]byte("\x00\x00\x00\x00\x07avro"), []byte("\x08\x96\x01"), []byte("\x1f\x8b\x08"), []byte("\x01\x02 and more"),
	}
	synctest.Test(t, func(t *testing.T) {
		k := loadKeptRun(t, "testdata/topics-v1.json")
		var want []string
		for _, value := range strangers {
			k.broker.Produce("job.pages.repartition", 0, nil, value)
			want = append(want, string(value))
		}
		k.check(k.runToEnd())
		if got := valuesIn(k.broker, "job.dead-letter"); !slices.Equal(got, want) {
			t.Errorf("the dead letters are %q, want %q", got, want)
		}
	})
}

func TestANewerEnvelopeIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k := loadKeptRun(t, "testdata/topics-v1.json")
		k.broker.Produce("job.pages.repartition", 0, nil, []byte("\x09\xf5sml and what it holds"))
		if err := k.runToEnd(); !errors.Is(err, state.ErrUnusable) || !strings.Contains(err.Error(), "format 9") {
			t.Errorf("an envelope of format 9 gave: %v", err)
		}
		if got := valuesIn(k.broker, "job.dead-letter"); len(got) > 0 {
			t.Errorf("it became the dead letters %q", got)
		}
	})
}
