package pipeline

import (
	"io"

	"github.com/semel/semel/internal/pipeline/codec"
	"github.com/semel/semel/internal/pipeline/fileinput"
)

// OpenFile starts to read a file of the pipeline's input, for a run or a backfill.
func (p *Pipeline) OpenFile(path string, stdin io.Reader, backfill bool) (*fileinput.Reader, error) {
	options := fileinput.Options{MaxRecordSize: int(p.Source.MaxRecordSize), KeepLines: p.Calls(codec.ValueFunction), Stdin: stdin}
	options.Fields, options.Mentioned = p.columns(backfill)
	return fileinput.Open(path, options)
}
