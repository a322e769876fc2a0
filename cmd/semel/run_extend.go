package main

import (
	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/pipeline"
	"github.com/semel/semel/processor"
)

// runExtension takes part in a run on Kafka. Its functions are called in this order, and any may
// be nil.
type runExtension struct {
	// Pipeline returns the pipeline to run in place of the file's.
	Pipeline func(*pipeline.Pipeline) (*pipeline.Pipeline, error)
	// Config changes the processor's configuration.
	Config func(*pipeline.Pipeline, *processor.Config) error
	// Attach starts what lives beside the processor. Once that has ended, stop is called.
	Attach func(liveRun) (stop func(), err error)
}

// liveRun is a processor that is about to start.
type liveRun struct {
	Pipeline *pipeline.Pipeline
	Config   processor.Config
	Status   func() processor.Status
}

var runExtensions []func(*cobra.Command) runExtension

// extendRun registers a function that adds its flags to the run command, and returns its part.
func extendRun(extend func(*cobra.Command) runExtension) {
	runExtensions = append(runExtensions, extend)
}
