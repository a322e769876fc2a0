package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/ops/admin"
	"github.com/semel/semel/internal/pipeline"
)

// adminCommand completes a command that works on a pipeline's servers.
func adminCommand(cmd *cobra.Command, run func(cmd *cobra.Command, client *admin.Client, rest []string) error) *cobra.Command {
	return pipelineCommand(cmd, func(cmd *cobra.Command, p *pipeline.Pipeline, rest []string) error {
		client, err := admin.Connect(cmd.Context(), p, newLogger(cmd, p))
		if err != nil {
			return err
		}
		return errors.Join(run(cmd, client, rest), client.Close())
	})
}

// printTable aligns rows of cells.
func printTable(to io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := fmt.Fprintln(table, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

func timeFlag(cmd *cobra.Command, value *time.Time, name, usage string) {
	cmd.Flags().TimeVar(value, name, time.Time{}, []string{time.RFC3339Nano, time.DateOnly}, usage)
}
