package redis

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/semel/semel/internal/backend/storedentry"
	"github.com/semel/semel/sink"
	"github.com/semel/semel/state"
)

const format = "1"

// encodeCheckpoint gives "<format> <offset> <topic id>", or nothing for the zero value.
func encodeCheckpoint(c sink.Checkpoint) string {
	if c == (sink.Checkpoint{}) {
		return ""
	}
	return fmt.Sprintf("%s %d %s", format, c.Offset, c.Topic)
}

func parseCheckpoint(stored string) (c sink.Checkpoint, err error) {
	if stored == "" {
		return c, nil
	}
	found, rest, _ := strings.Cut(stored, " ")
	if err := storedentry.CheckFormat(found, format); err != nil {
		return c, err
	}
	offset, topic, _ := strings.Cut(rest, " ")
	if c.Offset, err = strconv.ParseInt(offset, 10, 64); err != nil {
		return c, fmt.Errorf("%w: the sink's checkpoint is damaged; delete it, and the results are written again", state.ErrUnusable)
	}
	c.Topic = topic
	return c, nil
}
