package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestDemoLeavesNothingBehind(t *testing.T) {
	t.Chdir(t.TempDir())
	semel(t, "demo").want(0).prints("SIGKILL", "Nothing was lost, and nothing was doubled.")
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}

func TestTheReadmesPipelineDropsTheGeneratorsRetries(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join("..", "..", "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	file := writeFile(t, "pipeline.yaml", string(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(readme)[1]))
	events := semel(t, "generate", "events", "--count", "1000", "--rate", "0").want(0).stdout
	var firsts strings.Builder
	for line := range strings.Lines(events) {
		if !strings.Contains(firsts.String(), line) {
			firsts.WriteString(line)
		}
	}
	if got := semelWith(t.Context(), t, events, "run", file, "--input", "-").want(0).stdout; got != firsts.String() || got == events {
		t.Errorf("%d bytes in gave %d out, want %d", len(events), len(got), firsts.Len())
	}
}

func TestFlagsThatWouldDoHarmAreRefused(t *testing.T) {
	file := example("dedup.yaml")
	semel(t, "run", file, "--no-output").want(2, "--shadow")
	semel(t, "run", file, "--shadow", "0.1").want(2, "percentage")
	semel(t, "run", file, "--shadow", "0%").want(2, "above 0%")
	semel(t, "reset", file, "--to", "yesterday").want(2, "earliest")
	semel(t, "backfill", file).want(2, "input")
	semel(t, "generate", "events", "--duplicates", "90%", "--bad", "10%").want(2, "less than 100%")
}
