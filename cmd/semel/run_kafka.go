package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/pipeline"
)

func runOnKafka(*cobra.Command, *pipeline.Pipeline, runOptions) error { return errors.ErrUnsupported }
