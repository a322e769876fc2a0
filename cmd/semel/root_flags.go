package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/semel/semel/internal/pipeline"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// choiceFlag adds a flag, with completion, whose default is the first allowed word.
func choiceFlag(cmd *cobra.Command, flags *pflag.FlagSet, name, usage string, allowed ...string) *string {
	c := &choice{value: allowed[0], allowed: allowed}
	flags.Var(c, name, usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)))
	return &c.value
}

func addLogFlags(root *cobra.Command) {
	choiceFlag(root, root.PersistentFlags(), "log-level", "the least severe level to log", "info", "debug", "warn", "error")
	choiceFlag(root, root.PersistentFlags(), "log-format", "how to write logs", "console", "json")
}

// newLogger logs to standard error as the flags say, with the pipeline's name and version.
func newLogger(cmd *cobra.Command, p *pipeline.Pipeline) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeDuration = zapcore.StringDurationEncoder
	config.EncodeTime = func(t time.Time, out zapcore.PrimitiveArrayEncoder) { zapcore.ISO8601TimeEncoder(t.UTC(), out) }
	encoder := zapcore.NewConsoleEncoder(config)
	if cmd.Flag("log-format").Value.String() == "json" {
		encoder = zapcore.NewJSONEncoder(config)
	}
	level, _ := zapcore.ParseLevel(cmd.Flag("log-level").Value.String()) // The flag takes valid levels only.
	logger := zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(redactingWriter{cmd.ErrOrStderr(), p.Redactor()})), level))
	logger = logger.With(zap.String("pipeline", p.Name))
	if p.Version != "" {
		logger = logger.With(zap.String("version", p.Version))
	}
	return logger
}
