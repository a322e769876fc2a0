// Package demo crashes a real semel process on a disposable broker, and checks what it wrote.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/processor"
)

const (
	crashes    = 3
	partitions = 4
	timeLimit  = 2 * time.Minute
	input      = "events"
	output     = "events-clean"
)

const pipelineFile = `name: demo
kafka: {brokers: ["%s"]}
source:
  topic: ` + input + `
  time: {field: event_time}
  keyed_by: user_id
steps:
  - dedup: {name: seen, key: [user_id, event_id], within: 1h}
sink:
  kafka: {topic: ` + output + `}
`

type demo struct {
	binary, folder string
	say            *log.Logger
	events         *events
}

// Run tells the story to out. The binary is semel itself.
func Run(ctx context.Context, binary string, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, input, output))
	if err != nil {
		return fmt.Errorf("cannot start the demo's broker on a loopback port: %w", err)
	}
	defer broker.Close()
	address := broker.ListenAddrs()[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(output),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	folder, err := os.MkdirTemp("", "semel-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	file := fmt.Sprintf(pipelineFile, address)
	if err := os.WriteFile(filepath.Join(folder, "demo.yaml"), []byte(file), 0o600); err != nil {
		return err
	}
	d := demo{binary: binary, folder: folder, say: log.New(out, "", 0)}
	d.say.Printf("This pipeline runs on a disposable broker:\n\n    %s", strings.ReplaceAll(file, "\n", "\n    "))
	if d.events, err = newEvents(ctx, client, crashes); err != nil {
		return err
	}
	return d.tell(ctx)
}

func (d *demo) tell(ctx context.Context) error {
	for run := 1; run <= crashes; run++ {
		if err := d.crash(ctx, run); err != nil {
			return err
		}
	}
	last, logs := d.semel(ctx, "--until-end")
	if err := last.Run(); err != nil {
		return fmt.Errorf("the last run failed: %w\n%s", err, logs)
	}
	d.say.Printf("run %d: finished the input, and exited 0", crashes+1)
	if err := d.events.readToEnd(ctx); err != nil {
		return err
	}
	t := d.events.tally()
	d.say.Printf("\nevents in        %6d\n  retries        %6d\n  different      %6d\nevents out       %6d\n  lost           %6d\n  written twice  %6d\n\n",
		t.in, t.in-t.different, t.different, t.out, t.lost, t.doubled)
	if t.lost > 0 || t.out != t.different {
		return errors.New("the output is wrong; please report this")
	}
	d.say.Print("Nothing was lost, and nothing was doubled.")
	return nil
}

// crash kills a process that has just been given more input, so that it dies with work in hand.
func (d *demo) crash(ctx context.Context, run int) error {
	process, logs := d.semel(ctx)
	if err := process.Start(); err != nil {
		return err
	}
	alive, died := context.WithCancel(ctx)
	defer died()
	ended := make(chan error, 1)
	go func() {
		ended <- process.Wait()
		died()
	}()
	err := d.events.keepBusy(alive)
	err = errors.Join(err, process.Process.Kill())
	if exit := <-ended; err != nil {
		return fmt.Errorf("run %d ended early: %w\n%s", run, errors.Join(err, exit), logs)
	}
	story := fmt.Sprintf("run %d: killed with SIGKILL; %d events in, %d out so far", run, d.events.sent, d.events.received)
	if run == 2 {
		story += "; its state folder is deleted too"
		err = os.RemoveAll(filepath.Join(d.folder, processor.DefaultStateDir))
	}
	d.say.Print(story)
	return err
}

func (d *demo) semel(ctx context.Context, flags ...string) (*exec.Cmd, *strings.Builder) {
	process := exec.CommandContext(ctx, d.binary, append([]string{"run", "demo.yaml", "--instance", "demo"}, flags...)...)
	logs := new(strings.Builder)
	process.Dir, process.Stderr = d.folder, logs
	return process, logs
}
