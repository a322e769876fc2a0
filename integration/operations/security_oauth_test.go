//go:build integration

package operations

import (
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

func (k *securedKafka) addOAuthListener(t *testing.T, options *stack.KafkaOptions) {
	const classes, prefix = "org.apache.kafka.common.security.oauthbearer.", "listener.name.oauth.oauthbearer."
	keys := "file:" + harness.WriteFile(t, "jwks.json", k.issuer.jwks())
	options.Listeners = append(options.Listeners, stack.Listener{Name: "OAUTH", Protocol: "SASL_SSL"})
	options.JVM = append(options.JVM, "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls="+keys)
	maps.Copy(options.Settings, map[string]string{
		"listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
		prefix + "sasl.jaas.config":                   classes + "OAuthBearerLoginModule required;",
		prefix + "sasl.server.callback.handler.class": classes + "OAuthBearerValidatorCallbackHandler",
		prefix + "connections.max.reauth.ms":          fmt.Sprint(reauthentication.Milliseconds()),
		"sasl.oauthbearer.jwks.endpoint.url":          keys,
		"sasl.oauthbearer.expected.issuer":            k.issuer.url,
		"sasl.oauthbearer.expected.audience":          "kafka",
		"sasl.oauthbearer.clock.skew.seconds":         "0",
	})
}

func (k *securedKafka) testOAuth(t *testing.T) {
	t.Parallel()
	trust := fmt.Sprintf("tls: {ca: %q}", k.certificates.CAFile)
	newJob := func(t *testing.T, settings string) *job {
		return k.newJob(t, "OAUTH", fmt.Sprintf("%s, sasl: {mechanism: oauthbearer, %s}", trust, settings))
	}
	grant := func(client, secret, scope string) string {
		return fmt.Sprintf("token_url: %q, %s, client_id: %s, client_secret: %s, scopes: [%s]", k.issuer.url, trust, client, secret, scope)
	}

	t.Run("flights", func(t *testing.T) {
		j := newJob(t, grant("flights", password, "kafka"))
		j.flyThrough(outage{
			begin:  func() { k.issuer.away.Store("flights", true) },
			logged: "503 Service Unavailable",
			end:    func() { k.issuer.away.Delete("flights") },
		})
	})
	t.Run("token file", func(t *testing.T) {
		file := harness.WriteFile(t, "token", k.issuer.sign("kafka", -time.Minute))
		write := func(lifetime time.Duration) {
			harness.Check(t, os.WriteFile(file, []byte(k.issuer.sign("kafka", lifetime)+"\n"), 0o600))
		}
		j := newJob(t, fmt.Sprintf("token_file: %q, extensions: {pool: p1}", file))
		j.wantRefused("invalid_token", file)
		write(time.Hour)
		j.flyThrough(outage{begin: func() { write(-time.Minute) }, logged: "invalid_token", end: func() { write(time.Hour) }})
	})
	t.Run("wrong secret", func(t *testing.T) {
		newJob(t, grant("app", "wrong-"+password, "kafka")).wantRefused("invalid_client", "client_secret")
	})
	t.Run("unknown issuer", func(t *testing.T) {
		newJob(t, fmt.Sprintf("token_url: %q, client_id: app, client_secret: %s", k.issuer.url, password)).wantRefused("certificate", "kafka.sasl.tls.ca")
	})
	t.Run("wrong audience", func(t *testing.T) {
		newJob(t, grant("app", password, "other")).wantRefused("invalid_token", "audience")
	})
}
