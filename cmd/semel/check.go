package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/pipeline"
)

// connectCheck does the work of --connect, and prints its own report.
var connectCheck func(cmd *cobra.Command, p *pipeline.Pipeline, asJSON bool) error

type checkResult struct {
	Valid    bool              `json:"valid"`
	Problems pipeline.Problems `json:"problems"`
}

func init() { register(newCheck) }

func newCheck() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check PIPELINE",
		Short: "Report every mistake in a pipeline file",
		Example: `  semel check pipeline.yaml
  semel check pipeline.yaml --connect`,
		Args:              arguments("a pipeline file"),
		ValidArgsFunction: completeYAML,
	}
	connect := cmd.Flags().Bool("connect", false, "also try every server and permission, and sample the input")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := pipeline.Load(args[0])
		problems, _ := errors.AsType[pipeline.Problems](err)
		switch {
		case err == nil && *connect:
			return connectCheck(cmd, p, *asJSON)
		case *asJSON:
			return errors.Join(err, printJSON(cmd, checkResult{Valid: err == nil, Problems: append(pipeline.Problems{}, problems...)}))
		case err == nil:
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", p.File)
		}
		return err
	}
	return cmd
}
