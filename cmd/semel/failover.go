package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/ops/admin"
)

func init() { register(newFailover) }

func newFailover() *cobra.Command {
	return adminCommand(&cobra.Command{
		Use:   "failover PIPELINE redis|hbase|auto",
		Short: "Choose the store that serves, for all instances",
		Long: `Choose the store that serves. The choice holds for all instances and across
restarts. A chosen store that is behind or away serves only once it has caught up.`,
		Example: `  semel failover pipeline.yaml redis
  semel failover pipeline.yaml auto`,
		Args: arguments("a pipeline file", "a store's name or auto"),
	}, func(cmd *cobra.Command, client *admin.Client, rest []string) error {
		if err := client.Failover(cmd.Context(), rest[0]); err != nil {
			return err
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: failover is set to %s\n", client.Pipeline.Name, rest[0])
		return err
	})
}
