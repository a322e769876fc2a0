package pipeline

import (
	"crypto/tls"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Kafka says how to reach the cluster. A zero timeout stands for the processor's default.
type Kafka struct {
	Brokers []string
	// TLS and SASL are nil when off.
	TLS                *tls.Config
	SASL               *SASL
	SessionTimeout     time.Duration
	TransactionTimeout time.Duration
	StayInGroup        bool
}

// SASL holds Kafka credentials.
type SASL struct {
	// Mechanism is "plain", "scram-sha-256" or "scram-sha-512".
	Mechanism string
	Username  string
	Password  Secret
}

const defaultBroker = "127.0.0.1:9092"

func readKafka(v value) Kafka {
	k := Kafka{Brokers: []string{defaultBroker}}
	v.mapping("kafka: {brokers: [host:9092]}", func(m *mapping) {
		if brokers := m.get("brokers"); brokers.present() {
			k.Brokers = m.need("brokers", `["host:9092"]`).addresses("9092")
		}
		k.TLS = readTLS(m.get("tls"))
		m.get("sasl").mapping("sasl: {mechanism: plain, username: app, password: secret}", func(m *mapping) {
			k.SASL = &SASL{
				Mechanism: m.need("mechanism", "scram-sha-512").oneOf("plain", "scram-sha-256", "scram-sha-512"),
				Username:  m.need("username", "app").text(),
				Password:  m.need("password", `"${KAFKA_PASSWORD}"`).secret(),
			}
		})
		k.SessionTimeout = m.get("session_timeout").positiveDuration(0)
		k.TransactionTimeout = m.get("transaction_timeout").positiveDuration(0)
		k.StayInGroup = m.get("stay_in_group").boolean()
	})
	return k
}

// ClientOptions returns the options for TLS and SASL. They name no broker.
func (k Kafka) ClientOptions() (options []kgo.Opt) {
	if k.TLS != nil {
		options = append(options, kgo.DialTLSConfig(k.TLS))
	}
	if k.SASL == nil {
		return options
	}
	user, password := k.SASL.Username, k.SASL.Password.Reveal()
	switch k.SASL.Mechanism {
	case "scram-sha-256":
		return append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "scram-sha-512":
		return append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	}
	return append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
}
