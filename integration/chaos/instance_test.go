//go:build integration

package chaos

import (
	"fmt"
	"slices"

	"github.com/semel/semel/integration/harness"
)

// instance keeps its id, disk and address across restarts.
type instance struct {
	p               *pipeline
	id, dir, listen string
	// program, if set, is another release of semel.
	program string
	// process is nil while the test has the instance stopped.
	process *harness.Process
	// wasReady says that this process was seen to be ready. From then on nothing may end it.
	wasReady bool
}

// add returns an instance that has not started.
func (p *pipeline) add(id string) *instance {
	i := &instance{p: p, id: id, dir: p.t.TempDir(), listen: harness.FreeAddr(p.t)}
	p.instances = append(p.instances, i)
	return i
}

// start adds an instance, and waits until it is ready.
func (p *pipeline) start(id string) *instance {
	p.t.Helper()
	i := p.add(id)
	i.start()
	i.awaitReady()
	return i
}

func (p *pipeline) started() []*instance {
	return slices.DeleteFunc(slices.Clone(p.instances), func(i *instance) bool { return i.process == nil })
}

func (i *instance) command(args ...string) harness.Command {
	return harness.Command{
		Args:    append([]string{"run", i.p.file(), "--instance", i.id}, args...),
		Program: i.program, Dir: i.dir, Env: []string{"LISTEN=" + i.listen},
	}
}

func (i *instance) start() {
	process := i.command().Start(i.p.t)
	i.process, i.wasReady = process, false
	i.p.t.Cleanup(func() {
		if i.p.t.Failed() && process.Running() {
			status, err := harness.StatusAt(i.listen)
			i.p.t.Logf("instance %s of %s: %+v, %v", i.id, i.p.name, status, err)
		}
	})
}

// runToEnd runs until the input, the stores and the sinks have caught up.
func (i *instance) runToEnd() {
	i.p.t.Helper()
	i.command("--until-end").Run(i.p.t).Want(0)
}

func (i *instance) kill() {
	i.p.t.Helper()
	i.process.MustBeRunning()
	i.process.Kill()
	i.process = nil
}

func (i *instance) restart() {
	i.p.t.Helper()
	i.kill()
	i.start()
}

func (i *instance) loseDisk() { i.dir = i.p.t.TempDir() }

// stop sends SIGTERM, and wants a clean exit.
func (i *instance) stop() {
	i.p.t.Helper()
	i.process.Stop().Want(0)
	i.process = nil
}

func (i *instance) awaitStatus(accept func(harness.Status) error) {
	i.p.t.Helper()
	harness.Eventually(i.p.t, func() error {
		i.process.MustBeRunning()
		return i.checkStatus(accept)
	})
}

func (i *instance) checkStatus(accept func(harness.Status) error) error {
	status, err := harness.StatusAt(i.listen)
	if err == nil {
		i.wasReady = i.wasReady || status.Ready
		err = accept(status)
	}
	if err != nil {
		return fmt.Errorf("instance %s of %s: %w", i.id, i.p.name, err)
	}
	return nil
}

func (i *instance) awaitReady() {
	i.p.t.Helper()
	i.awaitStatus(ready)
}

func ready(status harness.Status) error {
	if !status.Ready {
		return fmt.Errorf("not ready: %+v", status)
	}
	return nil
}

// working accepts an instance that is ready and has partitions.
func working(status harness.Status) error {
	if len(status.Partitions) == 0 {
		return fmt.Errorf("no partitions: %+v", status)
	}
	return ready(status)
}

func serving(store string) func(harness.Status) error {
	return func(status harness.Status) error {
		if status.Serving != store {
			return fmt.Errorf("%s does not serve: %+v", store, status)
		}
		return ready(status)
	}
}
