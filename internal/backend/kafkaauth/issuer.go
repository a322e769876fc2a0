package kafkaauth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

const (
	// assumedLifetime stands in for one that the issuer does not state.
	assumedLifetime = 2 * time.Minute
	// renewalPatience is how long a connection waits for a new token while the old one is still good.
	renewalPatience = time.Second
	// askPause spares the issuer when many connections fail at once.
	askPause = time.Second
)

// Issuer gets tokens by OAuth's client credentials grant. It asks for a new one once half of the old
// one's life is over, and keeps to the old one while that fails. oauth2.ReuseTokenSource would not,
// and would hold on for ever to a token that is revoked, or whose lifetime is not stated.
type Issuer struct {
	grant  *clientcredentials.Config
	client *http.Client
	asking singleflight.Group

	mu   sync.Mutex
	held heldToken
}

type heldToken struct {
	text string
	// failure is why the last try to renew it failed.
	failure           error
	got, due, expires time.Time
}

// NewIssuer returns an Issuer that has not yet asked for a token. With a nil secure, it trusts the
// system's roots.
func NewIssuer(grant *clientcredentials.Config, secure *tls.Config) *Issuer {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true}
	return &Issuer{grant: grant, client: &http.Client{Transport: transport}}
}

func (i *Issuer) current() heldToken {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.held
}

func (i *Issuer) token(ctx context.Context) (string, error) {
	if held := i.current(); !time.Now().Before(held.due) {
		var impatient <-chan time.Time
		if time.Until(held.expires) > 2*renewalPatience {
			impatient = time.After(renewalPatience)
		}
		select {
		case <-i.asking.DoChan("", func() (any, error) { i.renew(); return nil, nil }):
		case <-impatient:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	held := i.current()
	if held.failure != nil && time.Now().After(held.expires) {
		return "", held.failure
	}
	return held.text, nil
}

func (i *Issuer) renew() {
	if time.Now().Before(i.current().due) {
		return // another connection has just done it
	}
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), oauth2.HTTPClient, i.client), callTimeout)
	defer cancel()
	token, err := i.grant.Token(ctx)
	now := time.Now()
	i.mu.Lock()
	defer i.mu.Unlock()
	if err != nil {
		i.held.failure, i.held.due = i.explain(err), now.Add(askPause)
		return
	}
	lifetime := assumedLifetime
	if !token.Expiry.IsZero() {
		lifetime = token.Expiry.Sub(now)
	}
	i.held = heldToken{text: token.AccessToken, got: now, due: now.Add(max(lifetime/2, askPause)), expires: now.Add(lifetime)}
}

func (i *Issuer) explain(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return refusedf("cannot get a token: %w; name the issuer's authority in kafka.sasl.tls.ca", err)
	}
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return fmt.Errorf("cannot get a token from %s: %w", i.grant.TokenURL, err)
	}
	// The library's own message quotes the whole reply, which may quote the request.
	said := strings.TrimSpace(fmt.Sprintf("%s %s %s", answer.Response.Status, answer.ErrorCode, answer.ErrorDescription))
	said = strings.ReplaceAll(said, i.grant.ClientSecret, "[secret]")
	if status := answer.Response.StatusCode; status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests {
		return fmt.Errorf("cannot get a token from %s: %.300s", i.grant.TokenURL, said)
	}
	return refusedf("%s refuses a token to %s: %.300s; check token_url, client_id, client_secret and scopes", i.grant.TokenURL, i.grant.ClientID, said)
}

func (i *Issuer) rejected(token string) string {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.held.text == token && i.held.failure == nil {
		i.held.due = i.held.got.Add(askPause)
	}
	return "check that the broker trusts " + i.grant.TokenURL + ", and which audience and scopes it expects"
}
