package pipeline

import (
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/semel/semel/internal/backend/kafkaauth"
	"github.com/semel/semel/internal/backend/kerberos"
)

// SASL holds Kafka credentials.
type SASL struct {
	// Mechanism is shared by all of the pipeline's clients, and so are its tokens and tickets.
	Mechanism sasl.Mechanism
	// Password is the user's or the principal's password, or the client secret.
	Password Secret
}

func readSASL(v value) (s *SASL) {
	v.mapping("sasl: {mechanism: plain, username: app, password: secret}", func(m *mapping) {
		s = &SASL{}
		mechanism := m.need("mechanism", "scram-sha-512")
		name := mechanism.oneOf("plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam", "gssapi")
		switch {
		case !strings.EqualFold(name, mechanism.text()):
			// It is wrong, or in a variable that this run does not need. Any mechanism's key may be right.
			for _, key := range strings.Fields(`username password token_url token_file client_id client_secret scopes tls extensions
				principal keytab ticket_cache krb5_conf service`) {
				m.get(key)
			}
		case name == "oauthbearer":
			s.Mechanism = kafkaauth.OAuth(s.readTokens(m), readExtensions(m.get("extensions")))
		case name == "aws-msk-iam":
			s.Mechanism = kafkaauth.IAM()
		case name == "gssapi":
			k := readKerberos(m, "kafka")
			s.Mechanism, s.Password = kafkaauth.GSSAPI(kerberos.NewLogin(k.config()), k.Service), k.Password
		default:
			user := m.need("username", "app").text()
			s.Password = m.need("password", `"${KAFKA_PASSWORD}"`).secret()
			s.Mechanism = passwordMechanism(name, user, s.Password.Reveal())
		}
	})
	return s
}

func passwordMechanism(name, user, password string) sasl.Mechanism {
	switch name {
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}

func (s *SASL) readTokens(m *mapping) kafkaauth.Tokens {
	if m.get("token_file").present() {
		for _, key := range []string{"token_url", "client_id", "client_secret", "scopes", "tls"} {
			m.get(key).forbid("remove one of them", "does not go with token_file")
		}
		return kafkaauth.TokenFile(m.need("token_file", "/var/run/secrets/kafka/token").file())
	}
	grant := &clientcredentials.Config{
		TokenURL: m.need("token_url", `"https://host/oauth2/token", or else token_file`).httpURL("write https://host/path", "client_id and client_secret"),
		ClientID: m.need("client_id", "app").text(),
	}
	s.Password = m.need("client_secret", `"${KAFKA_CLIENT_SECRET}"`).secret()
	grant.ClientSecret = s.Password.Reveal()
	for _, scopes := range m.get("scopes").list() {
		grant.Scopes = append(grant.Scopes, strings.Fields(scopes.text())...)
	}
	return kafkaauth.NewIssuer(grant, readTLS(m.get("tls")))
}

// These are the forms of RFC 7628, section 3.1.
var (
	extensionName  = regexp.MustCompile(`^[A-Za-z]+$`)
	extensionValue = regexp.MustCompile(`^[ -~]+$`)
)

func readExtensions(v value) map[string]string {
	extensions := map[string]string{}
	v.mapping("extensions: {logicalCluster: lkc-123}", func(m *mapping) {
		for _, e := range m.entries {
			text := m.need(e.key, "text").text()
			if !extensionName.MatchString(e.key) || e.key == "auth" || text != "" && !extensionValue.MatchString(text) {
				e.value.fail("use a name of letters other than auth, and a value of printable ASCII", "is not a SASL extension")
			}
			extensions[e.key] = text
		}
	})
	return extensions
}
