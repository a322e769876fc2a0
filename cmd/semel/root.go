package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/semel/semel/internal/ops/admin"
	"github.com/semel/semel/internal/pipeline"
)

const (
	exitFailure   = 1
	exitWrongCall = 2
)

// commands holds a constructor for each command. A command's file adds its own with register.
var commands []func() *cobra.Command

func register(newCommand func() *cobra.Command) { commands = append(commands, newCommand) }

// usageError marks a wrong call that only the command itself can notice.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command whose output has already said why.
var errReported = errors.New("failed")

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // Cobra reads os.Args if given nil.
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	onStart(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	var problems pipeline.Problems
	switch {
	case err == nil:
		return 0
	case errors.As(err, &problems):
		fmt.Fprintln(stderr, problems)
		return exitWrongCall
	case !started || errors.As(err, new(usageError)) || errors.As(err, new(admin.BadRequest)):
		fmt.Fprintf(stderr, "semel: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return exitWrongCall
	case !errors.Is(err, errReported):
		fmt.Fprintf(stderr, "semel: %v\n", err)
	}
	return exitFailure
}

// onStart calls f before any command's work. An error that comes earlier is cobra's verdict on the
// command line.
func onStart(cmd *cobra.Command, f func()) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			f()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onStart(child, f)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "semel",
		Short: "Deduplicate Kafka topics and count distinct values in windows, exactly once",
		Example: `  semel demo
  semel check pipeline.yaml
  semel run pipeline.yaml --input events.jsonl
  semel run pipeline.yaml`,
		Version:       semelVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addLogFlags(root)
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	return root
}

// pipelineCommand completes a command whose first argument is a pipeline file. Unless cmd.Args says
// otherwise, that is its only argument. The function is given the arguments after the file.
func pipelineCommand(cmd *cobra.Command, run func(cmd *cobra.Command, p *pipeline.Pipeline, rest []string) error) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = arguments("a pipeline file")
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = completeYAML
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, err := pipeline.Load(args[0])
		if err != nil {
			return err
		}
		return redacted(p, run(cmd, p, args[1:]))
	}
	return cmd
}

// arguments requires one argument for each description, and names the first that is missing.
func arguments(descriptions ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(descriptions):
			return fmt.Errorf("%s needs %s: %s", cmd.Name(), descriptions[len(args)], cmd.UseLine())
		case len(args) > len(descriptions):
			return fmt.Errorf("unexpected argument %q: %s", args[len(descriptions)], cmd.UseLine())
		}
		return nil
	}
}

func completeYAML(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return []cobra.Completion{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
}

// printJSON writes a value to standard output, on one line.
func printJSON[T any](cmd *cobra.Command, value T) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
