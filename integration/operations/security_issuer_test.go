//go:build integration

package operations

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

var (
	base64URL = base64.RawURLEncoding.EncodeToString
	// tokenStart begins every token.
	tokenStart = base64URL([]byte(`{"alg":"RS256","kid":"only"}`))
)

// issuer gives signed tokens for the user semel, over TLS, to any client that knows the password.
// A token's audience is the scope that was asked for.
type issuer struct {
	t   *testing.T
	url string
	key *rsa.PrivateKey
	// away holds the ids of the clients that meet an outage.
	away sync.Map
}

func startIssuer(t *testing.T, certificates *stack.Certificates) *issuer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Check(t, err)
	certificate, err := tls.LoadX509KeyPair(certificates.CertFile, certificates.KeyFile)
	harness.Check(t, err)
	i := &issuer{t: t, key: key}
	server := httptest.NewUnstartedServer(i)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	i.url = server.URL + "/token"
	return i
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client, secret, inHeader := r.BasicAuth()
	if !inHeader {
		client, secret = r.FormValue("client_id"), r.FormValue("client_secret")
	}
	w.Header().Set("Content-Type", "application/json")
	switch _, away := i.away.Load(client); {
	case away:
		w.WriteHeader(http.StatusServiceUnavailable)
	case secret != password || r.FormValue("grant_type") != "client_credentials":
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "%s is not the secret"}`, secret)
	default:
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": %.0f}`, i.sign(r.FormValue("scope"), credentialLifetime), credentialLifetime.Seconds())
	}
}

func (i *issuer) sign(audience string, lifetime time.Duration) string {
	// Claims are in whole seconds. Rounding up makes the token last as long as is promised.
	expires := time.Now().Add(lifetime).Unix() + 1
	signed := tokenStart + "." + base64URL(fmt.Appendf(nil, `{"iss":%q,"sub":"semel","aud":%q,"iat":%d,"exp":%d}`, i.url, audience, time.Now().Add(-time.Hour).Unix(), expires))
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	if err != nil {
		i.t.Error(err)
	}
	return signed + "." + base64URL(signature)
}

// jwks is the public key, as a broker reads it.
func (i *issuer) jwks() string {
	return fmt.Sprintf(`{"keys": [{"kty": "RSA", "kid": "only", "alg": "RS256", "use": "sig", "n": %q, "e": %q}]}`,
		base64URL(i.key.N.Bytes()), base64URL(big.NewInt(int64(i.key.E)).Bytes()))
}
