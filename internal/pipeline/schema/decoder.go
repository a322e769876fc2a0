package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/semel/semel/internal/engine"
)

const (
	maxCachedSchemas = 1024
	// refusalLife is how long an id stays refused before the registry is asked again.
	refusalLife = 10 * time.Second
)

// Decoder turns records into JSON. It is safe for concurrent use.
type Decoder struct {
	setup
	bare    convert
	fetches singleflight.Group
	mu      sync.RWMutex
	known   map[schemaID]lookup
}

// lookup is what the registry said of an id.
type lookup struct {
	convert convert
	refusal error
	at      time.Time
}

// NewDecoder reads the schema file, if any. It calls no server.
func NewDecoder(c Config) (*Decoder, error) {
	s, err := newSetup(c)
	if err != nil {
		return nil, err
	}
	d := &Decoder{setup: s, known: map[schemaID]lookup{}}
	if s.registry == nil {
		d.bare, err = s.file.reader(nil)
	}
	return d, err
}

// Decode appends the record to dst as a JSON object. Header is that in which the record may name its
// schema, or nil. An error that wraps engine.ErrUnavailable says nothing about the record: call again later.
func (d *Decoder) Decode(dst, record, header []byte) ([]byte, error) {
	if record == nil {
		return dst, errors.New("the value is null")
	}
	if len(record) > d.MaxSize {
		return dst, tooLarge(d.MaxSize)
	}
	id, body, framed := cutID(record)
	if d.bare != nil {
		out, err := d.bare(dst, record)
		if err != nil && framed {
			err = fmt.Errorf("%w; if it starts with a schema registry's header, name the registry", err)
		}
		return out, err
	}
	if header != nil {
		var indexes []byte
		if id, indexes, framed = cutID(header); !framed {
			return dst, errors.New("its schema id header holds neither an id nor a GUID")
		}
		if body = record; len(indexes) > 0 {
			body = slices.Concat(indexes, record)
		}
	}
	if !framed || header == nil && id.isGUID {
		return dst, errors.New("it does not start with a schema registry's header, a zero byte and a schema id, and no Kafka header names its schema")
	}
	found, err := d.lookUp(id)
	if err != nil {
		return dst, err
	}
	return found(dst, body)
}

func (d *Decoder) lookUp(id schemaID) (convert, error) {
	d.mu.RLock()
	found, ok := d.known[id]
	d.mu.RUnlock()
	if ok && (found.refusal == nil || time.Since(found.at) < refusalLife) {
		return found.convert, found.refusal
	}
	fetched, err, _ := d.fetches.Do(id.String(), func() (any, error) {
		reader, err := d.fetch(id)
		if !errors.Is(err, engine.ErrUnavailable) {
			d.remember(id, lookup{convert: reader, refusal: err, at: time.Now()})
		}
		return reader, err
	})
	return fetched.(convert), err
}

func (d *Decoder) fetch(id schemaID) (convert, error) {
	ctx, cancel := context.WithTimeout(context.Background(), registryTimeout)
	defer cancel()
	text, err := d.registry.byID(ctx, id)
	if err != nil {
		return nil, err
	}
	if d.Format == Avro {
		hideDefaults(text, map[*source]bool{})
	}
	written, err := d.parse(text)
	if err != nil {
		return nil, fmt.Errorf("schema %s cannot be used: %w", id, err)
	}
	return written.reader(d.file)
}

// remember makes room by dropping a refusal if it can, so that junk never displaces a schema.
func (d *Decoder) remember(id schemaID, found lookup) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.known) >= maxCachedSchemas {
		var victim schemaID
		for victim = range d.known {
			if d.known[victim].refusal != nil {
				break
			}
		}
		delete(d.known, victim)
	}
	d.known[id] = found
}
