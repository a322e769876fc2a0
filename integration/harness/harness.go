// Package harness is what integration tests and the benchmark share: servers, topics, and the real
// semel binary. Its functions fail the caller instead of returning errors.
package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// T is the part of testing.TB that the harness needs.
type T interface {
	Name() string
	Helper()
	Cleanup(func())
	TempDir() string
	ArtifactDir() string
	Failed() bool
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Patience is how long anything may take before a test calls it stuck.
const Patience = 2 * time.Minute

// Check fails on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits until attempt returns nil, and otherwise fails with its last error.
func Eventually(t T, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns a new name that suits a pipeline, topic, table or key prefix.
func Name(t T) string {
	test := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "")
	return test[:min(len(test), 24)] + strings.ToLower(rand.Text()[:8])
}

// WriteFile writes a file, such as a pipeline, in a new directory, and returns its path.
func WriteFile(t T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
