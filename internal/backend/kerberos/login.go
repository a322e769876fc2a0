package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/krberror"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

const (
	// callTimeout is shorter than a call to Kafka, so that a silent KDC is not taken for a silent broker.
	callTimeout = 8 * time.Second
	// loginPause spares the KDC when many connections fail at once.
	loginPause = time.Second
)

// ErrRefused marks a failure that is not an outage of the KDC: the credentials or a name are wrong.
var ErrRefused = errors.New("refused by Kerberos")

// Login is one principal's login. It asks the KDC when it is first used, renews itself, and
// recovers from an outage of any length. It is safe for concurrent use.
type Login struct {
	config Config
	// turn is held while the fields below are used. A gokrb5 client is not safe for concurrent use.
	turn      chan struct{}
	client    *client.Client
	failure   error
	lastLogin time.Time
}

// NewLogin returns a login that has not yet read a file or asked the KDC.
func NewLogin(config Config) *Login {
	return &Login{config: config, turn: make(chan struct{}, 1)}
}

// Ticket admits a client to one service.
type Ticket struct {
	Ticket     messages.Ticket
	SessionKey types.EncryptionKey
	// Client and Realm name who logged in.
	Client types.PrincipalName
	Realm  string
}

// Ticket returns a ticket for a service such as "hbase/host.example.com".
func (l *Login) Ticket(ctx context.Context, service string) (Ticket, error) {
	return Use(ctx, l, func(c *client.Client) (Ticket, error) {
		ticket, key, err := c.GetServiceTicket(service)
		return Ticket{Ticket: ticket, SessionKey: key, Client: c.Credentials.CName(), Realm: c.Credentials.Domain()}, err
	})
}

// Use calls ask with a client that is logged in, and once more after a new login if that fails.
// It returns within 8 s. As gokrb5 takes no context, ask may still be running then.
func Use[T any](ctx context.Context, l *Login, ask func(*client.Client) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var none, answer T
	done := make(chan error, 1)
	select {
	case l.turn <- struct{}{}:
		go func() {
			defer func() { <-l.turn }()
			done <- l.use(func(c *client.Client) (err error) {
				answer, err = ask(c)
				return err
			})
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return answer, err
	case <-ctx.Done():
		return none, fmt.Errorf("the Kerberos KDC has not answered: %w", ctx.Err())
	}
}

func (l *Login) use(ask func(*client.Client) error) error {
	if l.client != nil && ask(l.client) == nil {
		return nil
	}
	if time.Since(l.lastLogin) >= loginPause {
		l.failure, l.lastLogin = l.logIn(), time.Now()
	}
	if l.failure != nil {
		return l.failure
	}
	return explain(ask(l.client), "get a ticket", "check the service's name, and that the KDC knows the server by the host name that it advertises")
}

// logIn keeps the old client if it fails, since that one's tickets may still be good.
func (l *Login) logIn() error {
	fresh, err := l.config.newClient()
	if err == nil {
		err = fresh.Login()
	}
	if err != nil {
		hint := "check the principal, its keytab or password, and this machine's clock"
		if l.config.TicketCache != "" {
			hint = "run kinit"
		}
		return explain(err, "log in with "+cmp.Or(l.config.TicketCache, l.config.Principal), hint)
	}
	if l.client != nil {
		l.client.Destroy()
	}
	l.client = fresh
	return nil
}

func explain(err error, action, hint string) error {
	if err == nil {
		return nil
	}
	if cause, ok := errors.AsType[krberror.Krberror](err); ok && cause.RootCause == krberror.NetworkingError {
		return fmt.Errorf("cannot reach the Kerberos KDC to %s: %w; check the realm's kdc in krb5.conf", action, err)
	}
	return fmt.Errorf("%w: cannot %s: %w; %s", ErrRefused, action, err, hint)
}

// Close stops the renewal in the background. A later use logs in again.
func (l *Login) Close() {
	// A call to the KDC may hold the turn for seconds.
	go func() {
		l.turn <- struct{}{}
		defer func() { <-l.turn }()
		if l.client != nil {
			l.client.Destroy()
		}
		l.client, l.lastLogin = nil, time.Time{}
	}()
}
