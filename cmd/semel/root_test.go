package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestMain lets the test binary stand in for semel, which the demo starts as a child.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		main()
	}
	os.Exit(m.Run())
}

// outcome is how a command ended.
type outcome struct {
	t              *testing.T
	call           []string
	code           int
	stdout, stderr string
}

// semel runs a command line in this process.
func semel(t *testing.T, args ...string) outcome { return semelWith(t.Context(), t, "", args...) }

func semelWith(ctx context.Context, t *testing.T, stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := execute(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{t: t, call: args, code: code, stdout: stdout.String(), stderr: stderr.String()}
}

// want checks the exit code, and that standard error has each of the texts.
func (o outcome) want(code int, logged ...string) outcome {
	o.t.Helper()
	if o.code != code {
		o.t.Fatalf("semel %q: exit code %d, want %d\n%.2000s%.2000s", o.call, o.code, code, o.stdout, o.stderr)
	}
	o.has("standard error", o.stderr, logged)
	return o
}

// prints checks that standard output has each of the texts.
func (o outcome) prints(texts ...string) outcome {
	o.t.Helper()
	o.has("standard output", o.stdout, texts)
	return o
}

func (o outcome) has(stream, content string, texts []string) {
	o.t.Helper()
	for _, text := range texts {
		if !strings.Contains(content, text) {
			o.t.Errorf("semel %q: %s lacks %q:\n%.4000s", o.call, stream, text, content)
		}
	}
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func example(name string) string { return filepath.Join("..", "..", "examples", name) }

func TestWrongCallsExitTwo(t *testing.T) {
	good := example("dedup.yaml")
	for want, args := range map[string][]string{
		"Did you mean":              {"chek"},
		"needs a pipeline file":     {"run"},
		"needs a file of cases":     {"test", good},
		`unexpected argument "b"`:   {"describe", good, "b"},
		"unknown flag":              {"run", good, "--until"},
		"use one of text, mermaid":  {"describe", good, "--format", "dot"},
		"cannot read the file":      {"check", "absent.yaml"},
		"goes with --input":         {"run", good, "--dead-letters", "x"},
		"has no use with --input":   {"run", good, "--input", "-", "--instance", "a"},
		"or - for standard input":   {"run", good, "--input", ""},
		"would overwrite " + good:   {"run", good, "--input", "-", "--dead-letters", good},
		`unknown key "name" in the`: {"test", good, good},
	} {
		if o := semel(t, args...).want(exitWrongCall, want); o.stdout != "" {
			t.Errorf("semel %q printed %q", args, o.stdout)
		}
	}
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		semel(t, cmd.Name(), "--help").want(0).prints("Examples:\n  semel " + cmd.Name())
	}
}

func TestCompletion(t *testing.T) {
	semel(t, "completion", "bash").want(0).prints("__start_semel")
	semel(t, "__complete", "describe", "p.yaml", "--format", "").want(0).prints("text\nmermaid\n")
	semel(t, "__complete", "run", "").want(0).prints("yaml\nyml\n")
}

func TestVersion(t *testing.T) {
	semel(t, "version").want(0).prints("semel ", "go1.")
	semel(t, "version", "--json").want(0).prints(`{"version":"`)
}

func TestCheckListsEveryMistake(t *testing.T) {
	bad := writeFile(t, "bad.yaml", "name: p\nsource: {topik: in}\nsink: {kafka: {topic: a b}}\n")
	semel(t, "check", bad).want(exitWrongCall, bad+`:2: unknown key "topik"`, `hint: did you mean "topic"?`, bad+":3: ")
	semel(t, "check", bad, "--json").want(exitWrongCall).prints(`{"valid":false,"problems":[{"file":`, `"line":3`)
	semel(t, "check", example("dedup.yaml"), "--json").want(0).prints(`{"valid":true,"problems":[]}`)
}

func TestDescribe(t *testing.T) {
	semel(t, "describe", example("flights-window.yaml")).want(0).prints("window airports", "repartition   flights-window.airports.repartition", "flights-window.changelog")
	semel(t, "describe", example("traffic-exact.yaml")).want(0).prints("traffic-exact.results", "table area_control")
	semel(t, "describe", example("dedup.yaml"), "--format", "mermaid").want(0).prints("flowchart TD", "n2 --> n3")
}
