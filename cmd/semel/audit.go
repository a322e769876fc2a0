package main

import (
	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/ops/admin"
)

func init() { register(newAudit) }

func newAudit() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "audit PIPELINE",
		Short:   "List the keys that repeated on a day, as JSON Lines",
		Example: "  semel audit pipeline.yaml --day 2026-03-01 --min-count 10",
	}
	var query admin.AuditQuery
	cmd.Flags().StringVar(&query.Day, "day", "yesterday", "a `date` in the step's zone, or today or yesterday")
	cmd.Flags().Int64Var(&query.MinCount, "min-count", 2, "list keys seen at least this many `times`")
	cmd.Flags().StringVar(&query.Step, "step", "", "the dedup step's `name` (default the first)")
	return adminCommand(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		return client.Audit(cmd.Context(), query, func(repeat admin.Repeat) error { return printJSON(cmd, repeat) })
	})
}
