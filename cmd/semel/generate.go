package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/internal/dev/generate"
	"github.com/semel/semel/internal/pipeline"
)

func init() { register(newGenerate) }

func newGenerate() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "generate events|passes",
		Short: "Make sample user events or camera passes, with retries",
		Long: `Make sample traffic, on standard output or in a pipeline's source topic, which is
created if it is missing. Without --count it runs until it is interrupted.`,
		Example: `  semel generate events --count 1000 --rate 0 > events.jsonl
  semel generate passes --to pipeline.yaml --rate 500 --duplicates 5%`,
		ValidArgs: []cobra.Completion{generate.Events, generate.Passes},
		Args:      cobra.MatchAll(arguments("events or passes"), cobra.OnlyValidArgs),
	}
	var cfg generate.Config
	duplicates, bad := share(0.2), share(0)
	flags := cmd.Flags()
	flags.Float64Var(&cfg.Rate, "rate", 1000, "`records` a second; 0 is as fast as possible")
	flags.Int64Var(&cfg.Count, "count", generate.Endless, "stop after this many `records`")
	flags.Var(&duplicates, "duplicates", "the share of records that are retries")
	flags.Var(&bad, "bad", "the share of records that a pipeline must refuse")
	flags.Uint64Var(&cfg.Seed, "seed", 0, "with --start, the same `number` gives the same records (default a random one)")
	timeFlag(cmd, &cfg.Start, "start", "let event times run from this `time` at --rate, and do not wait")
	to := flags.String("to", "", "write to the (first) source topic of this pipeline `file`")
	partitions := flags.Int32("partitions", 4, "the `number` of partitions, if the topic is created")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg.Kind, cfg.Duplicates, cfg.Bad = args[0], float64(duplicates), float64(bad)
		if !flags.Changed("seed") {
			cfg.Seed = uint64(time.Now().UnixNano())
		}
		switch {
		case cfg.Rate < 0 || cfg.Count < generate.Endless || *partitions < 1:
			return usagef("--rate and --count cannot be negative, and --partitions is at least 1")
		case duplicates+bad >= 1:
			return usagef("--duplicates and --bad must add up to less than 100%%")
		case cfg.Rate == 0 && !cfg.Start.IsZero():
			return usagef("--start needs a --rate above 0, which spaces the event times")
		case *to == "":
			_, err := generate.Run(cmd.Context(), cfg, generate.NewLines(cmd.OutOrStdout()))
			return err
		}
		p, err := pipeline.Load(*to)
		if err != nil {
			return err
		}
		tally, err := generateToKafka(cmd.Context(), cfg, p, *partitions)
		if err != nil {
			return redacted(p, err)
		}
		_, err = fmt.Fprintf(cmd.ErrOrStderr(), "wrote %d records to %s: %d retries, %d bad\n", tally.Records, p.Source.Topics[0], tally.Duplicates, tally.Bad)
		return err
	}
	return cmd
}

func generateToKafka(ctx context.Context, cfg generate.Config, p *pipeline.Pipeline, partitions int32) (generate.Tally, error) {
	client, err := kgo.NewClient(append(p.Kafka.ClientOptions(), kgo.SeedBrokers(p.Kafka.Brokers...))...)
	if err != nil {
		return generate.Tally{}, err
	}
	defer client.Close()
	topic, err := generate.OpenTopic(ctx, client, p.Source.Topics[0], partitions)
	if err != nil {
		return generate.Tally{}, err
	}
	return generate.Run(ctx, cfg, topic)
}
