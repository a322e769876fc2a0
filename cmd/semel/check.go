package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/ops/preflight"
	"github.com/semel/semel/internal/pipeline"
)

type checkResult struct {
	Valid    bool                `json:"valid"`
	Problems pipeline.Problems   `json:"problems"`
	Warnings []string            `json:"warnings,omitempty"`
	Findings []preflight.Finding `json:"findings,omitempty"`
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
		var warnings []string
		if err == nil {
			warnings = p.Warnings()
		}
		for i := 0; i < len(warnings) && !*asJSON; i++ {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s: warning: %s\n", p.File, warnings[i])
		}
		switch {
		case err == nil && *connect:
			return redacted(p, checkServers(cmd, p, *asJSON))
		case *asJSON:
			return errors.Join(err, printJSON(cmd, checkResult{Valid: err == nil, Problems: append(pipeline.Problems{}, problems...), Warnings: warnings}))
		case err == nil:
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: ok\n", p.File)
		}
		return err
	}
	return cmd
}

func checkServers(cmd *cobra.Command, p *pipeline.Pipeline, asJSON bool) error {
	findings, err := preflight.Run(cmd.Context(), p, newLogger(cmd, p))
	if err != nil {
		return err
	}
	var rows [][]string
	var failed []error
	for i := range findings {
		f := &findings[i]
		f.Detail = p.Redactor().Replace(f.Detail)
		rows = append(rows, []string{f.Verdict, f.Subject, f.Detail})
		if f.Verdict == preflight.Failed {
			failed = append(failed, fmt.Errorf("%s: %s", f.Subject, f.Detail))
		}
	}
	if asJSON {
		err = printJSON(cmd, checkResult{Valid: len(failed) == 0, Problems: pipeline.Problems{}, Warnings: p.Warnings(), Findings: findings})
	} else {
		err = printTable(cmd.OutOrStdout(), rows)
	}
	return errors.Join(append(failed, err)...)
}
