package main

import (
	"strings"
	"time"

	"github.com/semel/semel/integration/harness"
)

// awkwardFile times `semel run --input` on a file that it must refuse, in whole or in part.
func awkwardFile(name, start, repeated string, times int, end, refusal string) func(*bench, *scope) figures {
	return func(b *bench, s *scope) figures {
		input := harness.WriteFile(s, name, start+strings.Repeat(repeated, times)+end)
		file := harness.WriteFile(s, "pipeline.yaml", "name: p\nsteps: [{filter: 'any(a, # in a)'}]\n")
		began := time.Now()
		ended := harness.Command{Program: b.program, Args: []string{"run", file, "--input", input}}.Run(s)
		if !strings.Contains(ended.Stderr, refusal) {
			s.Fatalf("semel did not say %q:\n%.1000s", refusal, ended.Stderr)
		}
		return figures{{untilExit, time.Since(began).Seconds()}}
	}
}
