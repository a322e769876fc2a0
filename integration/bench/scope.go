package main

import (
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

// scope is to a measurement what testing.T is to a test. It is for one goroutine.
type scope struct {
	name, logs string
	cleanups   []func()
	failure    error
}

var _ harness.T = (*scope)(nil)

// abort unwinds a scope that has failed.
type abort struct{ error }

// run calls work and then the cleanups, and returns the first failure.
func (s *scope) run(work func()) error {
	s.attempt(work)
	for len(s.cleanups) > 0 {
		last := len(s.cleanups) - 1
		cleanup := s.cleanups[last]
		s.cleanups = slices.Delete(s.cleanups, last, last+1)
		s.attempt(cleanup)
	}
	return s.failure
}

func (s *scope) attempt(work func()) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abort:
			if s.failure == nil {
				s.failure = cause.error
			}
		default:
			panic(cause)
		}
	}()
	work()
}

func (s *scope) Name() string                      { return s.name }
func (s *scope) Helper()                           {}
func (s *scope) Cleanup(cleanup func())            { s.cleanups = append(s.cleanups, cleanup) }
func (s *scope) Failed() bool                      { return s.failure != nil }
func (s *scope) Logf(format string, args ...any)   { log.Printf(format, args...) }
func (s *scope) Fatalf(format string, args ...any) { panic(abort{fmt.Errorf(format, args...)}) }

func (s *scope) TempDir() string {
	dir, err := stack.TempDir("bench")
	harness.Check(s, err)
	s.Cleanup(func() { harness.Check(s, os.RemoveAll(dir)) })
	return dir
}

func (s *scope) ArtifactDir() string {
	if s.logs == "" {
		return s.TempDir()
	}
	harness.Check(s, os.MkdirAll(s.logs, 0o755))
	return s.logs
}
