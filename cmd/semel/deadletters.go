package main

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/ops/admin"
)

func init() { register(newDeadLetters) }

func newDeadLetters() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "dead-letters",
		Short:   "List refused records, or send them through again",
		Example: "  semel dead-letters list pipeline.yaml --summary\n  semel dead-letters replay pipeline.yaml --reason bad_time --yes",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return usagef("dead-letters needs list or replay") },
	}
	cmd.AddCommand(newListDeadLetters(), newReplayDeadLetters())
	return cmd
}

func selectionFlags(cmd *cobra.Command) *admin.Selection {
	var chosen admin.Selection
	cmd.Flags().StringSliceVar(&chosen.Reasons, "reason", nil, "only those with this `reason`; may be repeated")
	cmd.Flags().StringSliceVar(&chosen.Sources, "source", nil, "only the one from this `topic/partition/offset`; may be repeated")
	timeFlag(cmd, &chosen.Since, "since", "only those refused since this `time`")
	return &chosen
}

type listedDeadLetter struct {
	Reason   string    `json:"reason"`
	Detail   string    `json:"detail"`
	Source   string    `json:"source"`
	Time     time.Time `json:"time"`
	Replayed bool      `json:"replayed"`
	Key      string    `json:"key"`
	recordText
}

func newListDeadLetters() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list PIPELINE",
		Short:   "Print dead letters as JSON Lines, or count them by reason",
		Example: "  semel dead-letters list pipeline.yaml --summary\n  semel dead-letters list pipeline.yaml --reason late",
	}
	chosen := selectionFlags(cmd)
	summary := cmd.Flags().Bool("summary", false, "print only the number for each reason")
	asJSON := cmd.Flags().Bool("json", false, "print the summary as JSON")
	return adminCommand(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		counts := map[string]int{}
		err := client.DeadLetters(cmd.Context(), *chosen, func(l *admin.Letter) error {
			counts[l.Reason]++
			if *summary {
				return nil
			}
			return printJSON(cmd, listedDeadLetter{l.Reason, l.Detail, l.Source, l.Time, l.Replayed, string(l.Record.Key), textOf(l.Record.Value)})
		})
		switch {
		case err != nil || !*summary:
			return err
		case *asJSON:
			return printJSON(cmd, counts)
		}
		return printTable(cmd.OutOrStdout(), append([][]string{{"REASON", "DEAD LETTERS"}}, countRows("", counts)...))
	})
}

func newReplayDeadLetters() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay PIPELINE",
		Short: "Write chosen dead letters back to the source topic, once each",
		Long: `Write chosen dead letters back to the source topic, once each, even if this command
is killed or repeated. Other consumers of that topic see them again too.
Without --yes it only shows what it would do.`,
		Example: "  semel dead-letters replay pipeline.yaml --reason bad_time --yes",
	}
	chosen := selectionFlags(cmd)
	yes := cmd.Flags().Bool("yes", false, "do it")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return adminCommand(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		replay, err := client.Replay(cmd.Context(), *chosen, *yes)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, struct {
				admin.Replay
				Applied bool `json:"applied"`
			}{replay, *yes})
		}
		verb, outcome := "would replay: ", "Nothing has changed. Add --yes to do this."
		if *yes {
			verb, outcome = "replayed: ", "Done."
		}
		if len(replay.Replayed) == 0 {
			outcome = "There is nothing to replay."
		}
		return printTable(cmd.OutOrStdout(), slices.Concat(countRows(verb, replay.Replayed), countRows("skipped: ", replay.Skipped), [][]string{{outcome}}))
	})
}

func countRows(prefix string, counts map[string]int) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		rows = append(rows, []string{prefix + name, fmt.Sprint(counts[name])})
	}
	return rows
}
