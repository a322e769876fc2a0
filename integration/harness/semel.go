package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/semel/semel/integration/stack"
)

const module = "github.com/semel/semel"

// Root returns the module's directory.
func Root(t T) string {
	t.Helper()
	dir, err := moduleDir()
	Check(t, err)
	return dir
}

var moduleDir = sync.OnceValues(func() (string, error) {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return "", fmt.Errorf("finding the module; run this inside it: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
})

// Binary builds semel, once, and returns its path. $SEMEL_TEST_BINARY names one to use instead.
func Binary(t T) string {
	t.Helper()
	if given := os.Getenv("SEMEL_TEST_BINARY"); given != "" {
		return given
	}
	path, err := plainBinary()
	Check(t, err)
	return path
}

// CrashableBinary is Binary with crash points, which SEMEL_CRASH_AT and SEMEL_CRASH_AFTER arm.
func CrashableBinary(t T) string {
	t.Helper()
	path, err := crashableBinary()
	Check(t, err)
	return path
}

var plainBinary, crashableBinary = build(""), build("crashpoints")

func buildArguments(tags, path string) []string {
	return []string{"-buildvcs=false", "-ldflags=-w", "-tags=" + tags, "-o", path, module + "/cmd/semel"}
}

func build(tags string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		dir, err := stack.TempDir("bin")
		if err != nil {
			return "", err
		}
		path := filepath.Join(dir, "semel")
		if output, err := exec.Command("go", append([]string{"build"}, buildArguments(tags, path)...)...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("building semel: %w\n%s", err, output)
		}
		return path, nil
	})
}

// Command is a call of semel.
type Command struct {
	Args []string
	// Env adds to the environment, as NAME=value.
	Env []string
	// Dir is the working directory, where the embedded store goes. The default is a new one.
	Dir string
	// Program defaults to Binary.
	Program string
}

// Process is a running command. It is killed when the test ends, and a failed test shows its log.
// `go test -artifacts` keeps every log whole.
type Process struct {
	*stack.Process
	t      T
	call   string
	output string
}

// Start starts semel in a new directory.
func Start(t T, args ...string) *Process {
	t.Helper()
	return Command{Args: args}.Start(t)
}

// Run runs semel to its end, in a new directory.
func Run(t T, args ...string) Result {
	t.Helper()
	return Start(t, args...).Wait()
}

// Run runs the command to its end.
func (c Command) Run(t T) Result {
	t.Helper()
	return c.Start(t).Wait()
}

// Start starts the command.
func (c Command) Start(t T) *Process {
	t.Helper()
	if c.Program == "" {
		c.Program = Binary(t)
	}
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	output, err := os.MkdirTemp(t.ArtifactDir(), time.Now().Format("150405.000-"))
	Check(t, err)
	p := &Process{t: t, call: filepath.Base(c.Program) + " " + strings.Join(c.Args, " "), output: output}
	Check(t, os.WriteFile(filepath.Join(output, "call"), []byte(p.call+"\n"), 0o600))
	stdout, err := os.Create(filepath.Join(p.output, "stdout"))
	Check(t, err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(p.output, "stderr"))
	Check(t, err)
	defer stderr.Close()

	cmd := exec.Command(c.Program, c.Args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, append(os.Environ(), c.Env...), stdout, stderr
	p.Process, err = stack.Spawn(cmd)
	Check(t, err)
	t.Cleanup(func() {
		switch logged := stack.Tail(p.Stderr(), 25); {
		case !t.Failed():
		case p.Running():
			t.Logf("%s logged:\n%s\nits whole log and its goroutines are in %s", p.call, logged, p.keepLog(t))
		case p.State().Exited() && logged != "":
			t.Logf("%s (%s) logged:\n%s", p.call, p.State(), logged)
		}
		p.Kill()
	})
	return p
}

// keepLog ends the process, and keeps its log.
func (p *Process) keepLog(t T) string {
	p.Wake()
	p.Signal(syscall.SIGQUIT)
	select {
	case <-p.Done():
	case <-time.After(5 * time.Second):
	}
	return keep(t, p.Stderr())
}

// keep saves a log where the test's clean-up leaves it.
func keep(t T, log string) string {
	file, err := os.CreateTemp("", "semel-failed-*.log")
	Check(t, err)
	_, err = file.WriteString(log)
	Check(t, errors.Join(err, file.Close()))
	return file.Name()
}

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr is what the process has logged so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	text, err := os.ReadFile(filepath.Join(p.output, name))
	Check(p.t, err)
	return string(text)
}

// MustBeRunning fails if the process has ended.
func (p *Process) MustBeRunning() {
	p.t.Helper()
	if !p.Running() {
		p.t.Fatalf("%s ended (%s):\n%s", p.call, p.State(), stack.Tail(p.Stderr(), 25))
	}
}

// AwaitLog waits until the process has logged a text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		running := p.Running()
		if strings.Contains(p.Stderr(), text) {
			return nil
		}
		if !running {
			p.MustBeRunning()
		}
		return fmt.Errorf("%s has not logged %q", p.call, text)
	})
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.Done():
	case <-time.After(Patience):
		p.t.Fatalf("%s has not ended after %s", p.call, Patience)
	}
	return Result{Code: p.State().ExitCode(), Stdout: p.Stdout(), Stderr: p.Stderr(), process: p}
}

// Stop sends SIGTERM and waits for the process to end.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Result is how a command ended. Code is -1 if a signal ended it.
type Result struct {
	Code           int
	Stdout, Stderr string

	process *Process
}

// Want fails unless the command exited with that code, and logged each of the texts.
func (r Result) Want(code int, logged ...string) Result {
	t := r.process.t
	t.Helper()
	if r.Code != code {
		t.Fatalf("%s: exit code %d, want %d", r.process.call, r.Code, code)
	}
	for _, text := range logged {
		if !strings.Contains(r.Stderr, text) {
			t.Fatalf("%s did not log %q", r.process.call, text)
		}
	}
	return r
}
