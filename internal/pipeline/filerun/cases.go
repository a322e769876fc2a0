package filerun

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"github.com/semel/semel/internal/engine"
	"github.com/semel/semel/internal/pipeline"
	"github.com/semel/semel/internal/pipeline/codec"
)

// Check runs a test case, and returns a diff of what was expected against what came out. That is
// empty if the case passes.
func Check(plan *engine.Plan, c pipeline.Case) (diff string, _ error) {
	now := time.Now().UnixMilli()
	if !c.Now.IsZero() {
		now = c.Now.UnixMilli()
	}
	var results [][]byte
	var reasons, details []string
	runner, err := New(Config{
		Plan:   plan,
		Memory: math.MaxInt64,
		Result: func(value []byte) { results = append(results, slices.Clone(value)) },
		DeadLetter: func(letter DeadLetter) {
			reasons, details = append(reasons, letter.Reason), append(details, letter.Reason+": "+letter.Detail+"\n")
		},
		Warning: func(string) {},
	}, now)
	if err != nil {
		return "", err
	}
	// One at a time, so that dead letters come in the input's order, whichever step refuses them.
	for i := 0; i < len(c.Input) && err == nil; i++ {
		record := engine.Record{Value: c.Input[i], Offset: int64(i + 1), Timestamp: -1}
		if len(c.Timestamps) > 0 {
			record.Timestamp = c.Timestamps[i].UnixMilli()
		}
		err = runner.Process([]engine.Record{record}, now)
	}
	if err := errors.Join(err, runner.End(now), runner.Close()); err != nil {
		return "", err
	}
	diff = udiff.Unified("expected", "got", render(c.Output, c.DeadLetters), render(results, reasons))
	if !slices.Equal(reasons, c.DeadLetters) {
		diff += strings.Join(details, "")
	}
	return diff, nil
}

func render(results [][]byte, reasons []string) string {
	var text []byte
	for _, result := range results {
		if json.Valid(result) {
			result = codec.AppendCanonical(nil, result, nil)
		}
		text = append(append(text, result...), '\n')
	}
	for _, reason := range reasons {
		text = append(text, "dead letter: "+reason+"\n"...)
	}
	return string(text)
}
