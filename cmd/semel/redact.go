package main

import (
	"io"
	"strings"

	"github.com/semel/semel/internal/pipeline"
)

// redactingWriter blanks out secrets, which a server may quote in its errors.
type redactingWriter struct {
	to      io.Writer
	secrets *strings.Replacer
}

func (w redactingWriter) Write(line []byte) (int, error) {
	_, err := io.WriteString(w.to, w.secrets.Replace(string(line)))
	return len(line), err
}

type redactedError struct {
	cause   error
	secrets *strings.Replacer
}

func (e redactedError) Error() string { return e.secrets.Replace(e.cause.Error()) }
func (e redactedError) Unwrap() error { return e.cause }

func redacted(p *pipeline.Pipeline, err error) error {
	if err == nil {
		return nil
	}
	return redactedError{err, p.Redactor()}
}
