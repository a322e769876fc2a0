package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const dedupByID = "name: p\nsource: {time: {field: t}}\nsteps: [{dedup: {name: d, key: id, within: 1h}}]\n"

func TestDeadLettersKeepTheirLineAndBytes(t *testing.T) {
	const kept = `{ "id": 1.0, "t":1714564800000 }`
	file := filepath.Join(t.TempDir(), "refused.jsonl")
	input := kept + "\n\n{\"id\":\"\xff\"}\n" + kept + "\n[<a>]\n"
	o := semelWith(t.Context(), t, input, "run", writeFile(t, "p.yaml", dedupByID), "--input", "-", "--dead-letters", file).want(0, `"duplicates": 1`)
	if o.stdout != kept+"\n" {
		t.Errorf("got %q", o.stdout)
	}
	written, _ := os.ReadFile(file)
	letters := decodeLines[fileDeadLetter](t, string(written))
	if len(letters) != 2 || letters[0].Line != 3 || string(letters[0].Bytes) != "{\"id\":\"\xff\"}" || letters[1].Line != 5 || letters[1].Text != "[<a>]" {
		t.Errorf("got %s", written)
	}
}

func TestFilesThatCannotBeReadExitOne(t *testing.T) {
	p := writeFile(t, "p.yaml", dedupByID)
	semel(t, "run", p, "--input", "absent.jsonl").want(exitFailure, "absent.jsonl")
	semel(t, "run", p, "--input", writeFile(t, "a.csv", "ID,t\n1,2\n")).want(exitFailure, `no header row names the columns ["id"]`)
	whole, _ := os.ReadFile(flights)
	semel(t, "run", example("flights-window.yaml"), "--input", writeFile(t, "cut.jsonl.gz", string(whole[:len(whole)/2]))).want(exitFailure, "cut short")
}

func TestAPipeIsAnsweredLineByLineAndCanBeInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	stdin, feed := io.Pipe()
	defer feed.Close()
	results, stdout := io.Pipe()
	args, code := []string{"run", writeFile(t, "p.yaml", dedupByID), "--input", "-"}, make(chan int)
	go func() { code <- execute(ctx, args, stdin, stdout, io.Discard) }()
	for id := range 2 {
		record := fmt.Sprintf(`{"id":%d,"t":1714564800000}`+"\n", id)
		fmt.Fprint(feed, record)
		if got, _ := bufio.NewReader(results).ReadString('\n'); got != record {
			t.Errorf("got %q", got)
		}
	}
	if interrupt(); <-code != exitFailure {
		t.Error("an unfinished file passed for done")
	}
}

func TestStateLargerThanMemoryGivesTheSameResults(t *testing.T) {
	scratch := t.TempDir()
	var input strings.Builder
	for i := range 60_000 {
		fmt.Fprintf(&input, `{"id":%d,"area":%d,"t":%d}`+"\n", i*7%20_000, i%2, 1714564800000+i)
	}
	p := writeFile(t, "p.yaml", `name: p
source: {time: {field: t}}
state: {memory: 1MiB}
steps:
  - dedup: {name: d, key: id, within: 1h, mode: mark}
  - window: {name: w, key: is_deduplicated, size: 1h, grace: 0s, aggregate: {n: {count: true}, ids: {distinct: id}}}
  - select: {repeat: is_deduplicated, n: n, ids: ids}`)
	t.Setenv("TMPDIR", scratch)
	got := strings.Fields(semelWith(t.Context(), t, input.String(), "run", p, "--input", "-").want(0).stdout)
	if want := []string{`{"repeat":"false","n":20000,"ids":20000}`, `{"repeat":"true","n":40000,"ids":20000}`}; !slices.Equal(got, want) {
		t.Errorf("got %s", got)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
	t.Setenv("TMPDIR", filepath.Join(scratch, "absent"))
	semelWith(t.Context(), t, input.String(), "run", p, "--input", "-").want(exitFailure, "set TMPDIR")
}

func TestFilesThatWouldMislead(t *testing.T) {
	run := func(steps, name, content string) outcome {
		return semel(t, "run", writeFile(t, "p.yaml", "name: p\nsteps: ["+steps+"]"), "--input", writeFile(t, name, content))
	}
	for steps, want := range map[string]string{
		"{filter: status != 200}": `{"status":"500","Amount":"2.5"}` + "\n",
		"{filter: status == 200}, {select: {line: kafka_value(), at: kafka_offset(), c: Amount * 100}}": `{"line":"200,\"19.99\"","at":null,"c":1999}` + "\n",
	} {
		if got := run(steps, "in.csv", "status,Amount\r\n200,\"19.99\"\r\n500,2.5\r\n").want(0).stdout; got != want {
			t.Errorf("%s: got %s, want %s", steps, got, want)
		}
	}
	const table = "status,Amount\n200,1\n"
	run("{dedup: {name: d, key: status, per: 1h}}, {window: {name: w, key: status, size: 1m, grace: 0s, aggregate: {n: {sum: amount}}}}", "in.csv", table).want(exitFailure, `["amount"]`)
	run("{filter: amount != 0}", "in.csv", table).want(exitFailure, `reads "amount"`, `has "Amount"`)
	for _, array := range []string{"[\n  {\"a\": 1},\n  {\"a\": 2}\n]\n", "\n[{\"a\":1},\n{\"a\":2}]"} {
		if o := run("", "in.json", array).want(exitFailure, "one JSON array"); o.stdout != "" {
			t.Errorf("an array gave %s", o.stdout)
		}
	}
}
