package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const barWidth = 30

// progressBar redraws one line on a terminal, and elsewhere writes a line now and then.
type progressBar struct {
	to           io.Writer
	terminal     bool
	began, shown time.Time
}

func newProgressBar(to io.Writer) *progressBar {
	file, isFile := to.(*os.File)
	return &progressBar{to: to, terminal: isFile && term.IsTerminal(int(file.Fd())), began: time.Now()}
}

// show takes the share that is done, or 0 if it is unknown. Fresh rows are those of this run.
func (b *progressBar) show(done float64, rows, fresh int64) {
	if !b.terminal && done < 1 && time.Since(b.shown) < 5*time.Second {
		return
	}
	b.shown = time.Now()
	line := fmt.Sprintf("%s rows, %s a second", humanize.Comma(rows), humanize.Comma(int64(float64(fresh)/time.Since(b.began).Seconds())))
	if done > 0 {
		line = fmt.Sprintf("[%-*s] %3.0f%%  %s", barWidth, strings.Repeat("=", int(min(done, 1)*barWidth)), done*100, line)
	}
	if b.terminal {
		fmt.Fprintf(b.to, "\r%s\x1b[K", line)
	} else {
		fmt.Fprintln(b.to, line)
	}
}

func (b *progressBar) end() {
	if b.terminal && !b.shown.IsZero() {
		fmt.Fprintln(b.to)
	}
}
