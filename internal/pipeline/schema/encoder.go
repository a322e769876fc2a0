package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/semel/semel/internal/engine"
)

// Encoder turns JSON objects into records. It is safe for concurrent use.
type Encoder struct {
	setup
	local     *writer
	preparing sync.Mutex
	ready     atomic.Pointer[writer]
}

// NewEncoder reads the schema file, if any. It calls no server.
func NewEncoder(c Config) (*Encoder, error) {
	s, err := newSetup(c)
	if err != nil {
		return nil, err
	}
	if s.registry != nil && c.Subject == "" {
		return nil, errors.New("writing through a registry needs a subject")
	}
	e := &Encoder{setup: s}
	if s.file != nil {
		if e.local, err = s.file.writer(); err != nil {
			return nil, err
		}
	}
	if s.registry == nil {
		e.ready.Store(e.local)
	}
	return e, nil
}

// Prepare registers the schema file or, without one, fetches the subject's latest schema. Once it
// has succeeded it costs nothing, and Encode needs no server. Its errors wrap engine.ErrUnavailable.
func (e *Encoder) Prepare() error {
	if e.ready.Load() != nil {
		return nil
	}
	e.preparing.Lock()
	defer e.preparing.Unlock()
	if e.ready.Load() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), registryTimeout)
	defer cancel()
	found, id, err := e.resolve(ctx)
	if err != nil {
		if !errors.Is(err, engine.ErrUnavailable) {
			err = fmt.Errorf("the schema of subject %q is %w: %w", e.Subject, engine.ErrUnavailable, err)
		}
		return err
	}
	var header sr.ConfluentHeader
	framed := *found
	framed.header, _ = header.AppendEncode(nil, id, found.index)
	e.ready.Store(&framed)
	return nil
}

func (e *Encoder) resolve(ctx context.Context) (*writer, int, error) {
	if e.local != nil {
		registered, err := e.registry.register(ctx, e.Subject, e.source)
		return e.local, registered.ID, err
	}
	text, id, err := e.registry.latest(ctx, e.Subject)
	if err != nil {
		return nil, 0, err
	}
	parsed, err := e.parse(text)
	if err != nil {
		return nil, 0, err
	}
	found, err := parsed.writer()
	return found, id, err
}

// Encode appends the record for a JSON object to dst. It leaves out fields that the schema lacks.
func (e *Encoder) Encode(dst, object []byte) ([]byte, error) {
	if err := e.Prepare(); err != nil {
		return dst, err
	}
	w := e.ready.Load()
	out, err := w.convert(append(dst, w.header...), object)
	switch {
	case err != nil:
		return dst, err
	case len(out)-len(dst) > e.MaxSize:
		return dst, tooLarge(e.MaxSize)
	case out == nil:
		// A Protobuf message of defaults has no bytes, but nil would be Kafka's null.
		return []byte{}, nil
	}
	return out, nil
}

// Lacks returns those of the top-level fields that the schema has no place for. Without a schema
// file, it knows none until Prepare has succeeded.
func (e *Encoder) Lacks(fields ...string) []string {
	w := e.ready.Load()
	if w == nil {
		w = e.local
	}
	return slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return w == nil || slices.Contains(w.fields, field) })
}
