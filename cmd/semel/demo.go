package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/dev/demo"
)

func init() { register(newDemo) }

func newDemo() *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Crash a pipeline three times, and check its output; needs no server",
		Example: "  semel demo",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), self, cmd.OutOrStdout())
		},
	}
}
