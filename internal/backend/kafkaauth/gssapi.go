package kafkaauth

import (
	"context"
	"errors"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/twmb/franz-go/pkg/sasl"
	gssapi "github.com/twmb/franz-go/pkg/sasl/kerberos"

	"github.com/semel/semel/internal/backend/kerberos"
)

// GSSAPI shows each broker a ticket for the principal service/<the broker's advertised host>.
func GSSAPI(login *kerberos.Login, service string) sasl.Mechanism {
	type opening struct {
		session sasl.Session
		message []byte
	}
	return mechanism{"GSSAPI", func(ctx context.Context, broker string) (sasl.Session, []byte, error) {
		opened, err := kerberos.Use(ctx, login, func(c *client.Client) (opening, error) {
			session, message, err := gssapi.Auth{Client: c, Service: service}.AsMechanism().Authenticate(ctx, broker)
			return opening{session, message}, err
		})
		if errors.Is(err, kerberos.ErrRefused) {
			err = refusal{err}
		}
		return opened.session, opened.message, err
	}}
}
