package main

import (
	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/pipeline"
	"github.com/semel/semel/processor"
)

func runOnKafka(cmd *cobra.Command, p *pipeline.Pipeline, options runOptions) error {
	t, err := p.Topology()
	if err != nil {
		return err
	}
	cfg, err := p.Config(newLogger(cmd, p))
	if err != nil {
		return err
	}
	cfg.Instance, cfg.UntilEnd = options.instance, options.untilEnd
	return processor.Run(cmd.Context(), t, cfg)
}
