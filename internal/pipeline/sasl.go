package pipeline

import (
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// SASL holds Kafka credentials.
type SASL struct {
	// Mechanism is "plain", "scram-sha-256" or "scram-sha-512".
	Mechanism string
	Username  string
	Password  Secret
}

func readSASL(v value) (s *SASL) {
	v.mapping("sasl: {mechanism: plain, username: app, password: secret}", func(m *mapping) {
		s = &SASL{
			Mechanism: m.need("mechanism", "scram-sha-512").oneOf("plain", "scram-sha-256", "scram-sha-512"),
			Username:  m.need("username", "app").text(),
			Password:  m.need("password", `"${KAFKA_PASSWORD}"`).secret(),
		}
	})
	return s
}

func (s *SASL) mechanism() sasl.Mechanism {
	user, password := s.Username, s.Password.Reveal()
	switch s.Mechanism {
	case "scram-sha-256":
		return scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	}
	return plain.Auth{User: user, Pass: password}.AsMechanism()
}
