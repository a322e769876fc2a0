// Package kafkaauth has the SASL mechanisms whose credentials come from a further server, and expire.
//
// One mechanism serves any number of clients. It asks for nothing until a client connects. Its error
// wraps kerr.SaslAuthenticationFailed if the credentials are wrong, and not if their server is away.
package kafkaauth

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
)

// callTimeout bounds a call to a token issuer or to AWS. It is shorter than a call to Kafka, so that
// their silence is not taken for a broker's.
const callTimeout = 8 * time.Second

// mechanism lets a function stand between a client and one of franz-go's mechanisms.
type mechanism struct {
	name         string
	authenticate func(ctx context.Context, broker string) (sasl.Session, []byte, error)
}

func (m mechanism) Name() string { return m.name }

func (m mechanism) Authenticate(ctx context.Context, broker string) (sasl.Session, []byte, error) {
	return m.authenticate(ctx, broker)
}

// refusal counts as a broker's refusal of the credentials, but keeps its own words.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, kerr.SaslAuthenticationFailed} }

func refusedf(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }
