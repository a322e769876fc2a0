package schema

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/semel/semel/internal/engine"
)

const (
	// requestTimeout leaves time to try a second URL within registryTimeout.
	requestTimeout  = 4 * time.Second
	registryTimeout = 10 * time.Second
	maxSchemaSize   = 8 << 20
	maxReferences   = 256
)

type registry struct {
	client *sr.Client
	where  string
	kind   sr.SchemaType
}

func newRegistry(c Registry, format Format) (*registry, error) {
	var urls []string
	for _, address := range c.URLs {
		parsed, err := url.Parse(address)
		if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
			return nil, errors.New("a registry's url must look like https://host:8081")
		}
		if parsed.User != nil {
			return nil, errors.New("a registry's url appears in logs; give the credentials as username and password")
		}
		urls = append(urls, strings.TrimRight(address, "/"))
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = c.TLS
	options := []sr.ClientOpt{
		sr.URLs(urls...), sr.UserAgent("semel"), sr.BearerToken(c.Token),
		sr.HTTPClient(&http.Client{Timeout: requestTimeout, Transport: boundedTransport{transport}}),
	}
	if c.Username != "" {
		options = append(options, sr.BasicAuth(c.Username, c.Password))
	}
	client, err := sr.NewClient(options...)
	r := &registry{client: client, where: strings.Join(urls, ", "), kind: sr.TypeAvro}
	if format == Protobuf {
		r.kind = sr.TypeProtobuf
	}
	return r, err
}

type boundedTransport struct{ http.RoundTripper }

func (t boundedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxSchemaSize)
	}
	return response, err
}

func (r *registry) unavailable(doing string, err error) error {
	cause := err.Error()
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		cause = fmt.Sprintf("HTTP %d %.200q", refusal.StatusCode, cause)
		if refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden {
			cause += "; check the registry's username, password or token"
		}
	}
	return fmt.Errorf("the schema registry at %s is %w: %s: %s", r.where, engine.ErrUnavailable, doing, cause)
}

func hasCode(err error, code *sr.Error) bool {
	refusal, ok := errors.AsType[*sr.ResponseError](err)
	return ok && refusal.ErrorCode == code.Code
}

func (r *registry) ping(ctx context.Context) error {
	if _, err := r.client.Subjects(sr.WithParams(ctx, sr.SubjectPrefix("semel"))); err != nil {
		return r.unavailable("listing subjects", err)
	}
	return nil
}

// byID blames the record only when the registry itself says that the id is unknown. A bare 404
// may come from a proxy or a wrong URL.
func (r *registry) byID(ctx context.Context, id schemaID) (_ *source, err error) {
	var found sr.SubjectSchema
	if id.isGUID {
		found, err = r.client.SchemaByGUID(ctx, id.String())
	} else {
		found.Schema, err = r.client.SchemaByID(ctx, int(id.number))
	}
	if hasCode(err, sr.ErrSchemaNotFound) {
		return nil, fmt.Errorf("the schema registry has no schema %s", id)
	}
	if err != nil {
		return nil, r.unavailable(fmt.Sprintf("fetching schema %s", id), err)
	}
	return r.withReferences(ctx, "", found.Schema, map[sr.SchemaReference]*source{})
}

func (r *registry) latest(ctx context.Context, subject string) (*source, int, error) {
	found, err := r.client.SchemaByVersion(ctx, subject, -1)
	if hasCode(err, sr.ErrSubjectNotFound) {
		return nil, 0, errors.New("the registry has none; register one, or name a schema file")
	}
	if err != nil {
		return nil, 0, r.unavailable(fmt.Sprintf("fetching subject %q", subject), err)
	}
	text, err := r.withReferences(ctx, "", found.Schema, map[sr.SchemaReference]*source{})
	return text, found.ID, err
}

// withReferences notes a reference in fetched while it is still nil, which is how a cycle shows.
func (r *registry) withReferences(ctx context.Context, name string, found sr.Schema, fetched map[sr.SchemaReference]*source) (*source, error) {
	if found.Schema == "" {
		return nil, r.unavailable("fetching a schema", errors.New("its answer holds none; check the url"))
	}
	if found.Type != r.kind {
		return nil, fmt.Errorf("the registered schema is %s, and the pipeline's format is %s", found.Type, r.kind)
	}
	result := &source{name: name, text: found.Schema}
	for _, reference := range found.References {
		if _, seen := fetched[reference]; !seen && len(fetched) < maxReferences {
			fetched[reference] = nil
			target, err := r.client.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), reference.Subject, reference.Version)
			if err != nil {
				return nil, r.unavailable(fmt.Sprintf("fetching version %d of subject %q", reference.Version, reference.Subject), err)
			}
			if fetched[reference], err = r.withReferences(ctx, reference.Name, target.Schema, fetched); err != nil {
				return nil, err
			}
		}
		if fetched[reference] == nil {
			return nil, fmt.Errorf("the schema's references form a cycle, or number more than %d", maxReferences)
		}
		result.references = append(result.references, fetched[reference])
	}
	return result, nil
}

// register looks first, so that a schema that is already there needs no right to write. An import
// goes under the subject of its path, as with Confluent's clients.
func (r *registry) register(ctx context.Context, subject string, text *source) (sr.SubjectSchema, error) {
	schema := sr.Schema{Schema: text.text, Type: r.kind}
	for _, imported := range text.references {
		target, err := r.register(ctx, imported.name, imported)
		if err != nil {
			return target, err
		}
		schema.References = append(schema.References, sr.SchemaReference{Name: imported.name, Subject: imported.name, Version: target.Version})
	}
	found, err := r.client.LookupSchema(ctx, subject, schema)
	if hasCode(err, sr.ErrSubjectNotFound) || hasCode(err, sr.ErrSchemaNotFound) {
		if _, err = r.client.RegisterSchema(ctx, subject, schema, -1, -1); err == nil {
			found, err = r.client.LookupSchema(ctx, subject, schema)
		}
	}
	if err != nil {
		return found, r.unavailable(fmt.Sprintf("registering subject %q", subject), err)
	}
	return found, nil
}
