//go:build integration

package operations

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

const password = "correct-horse-battery"

// securedKafka is one broker with a listener for each way in. It denies what no ACL allows, except
// on its plaintext listener, to the test certificate, and to the user semel.
type securedKafka struct {
	*stack.Kafka
	certificates *stack.Certificates
	issuer       *issuer
	kdc          *stack.KDC
}

const (
	// credentialLifetime is that of a token or a ticket.
	credentialLifetime = 6 * time.Second
	// reauthentication is how often the broker makes a client show one again.
	reauthentication = 3 * time.Second
)

func startSecuredKafka(t *testing.T) *securedKafka {
	certificates, err := stack.NewCertificates()
	harness.Check(t, err)
	key, errKey := os.ReadFile(certificates.KeyFile)
	certificate, errCertificate := os.ReadFile(certificates.CertFile)
	harness.Check(t, errors.Join(errKey, errCertificate))
	const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	options := stack.KafkaOptions{
		Listeners: []stack.Listener{{Name: "TLS", Protocol: "SSL"}, {Name: "MUTUAL", Protocol: "SSL"}, {Name: "SASL", Protocol: "SASL_SSL"}},
		Settings: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.location": harness.WriteFile(t, "broker.pem", string(key)+string(certificate)),
			"ssl.truststore.type": "PEM", "ssl.truststore.location": certificates.CAFile,
			"listener.name.mutual.ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^.*$/certified/",
			"sasl.enabled.mechanisms":                           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.sasl.plain.sasl.jaas.config":         fmt.Sprintf(`org.apache.kafka.common.security.plain.PlainLoginModule required user_app=%q;`, password),
			"listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
			"listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
			"authorizer.class.name":                             "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":                                       "User:ANONYMOUS;User:certified;User:semel",
		},
	}
	k := &securedKafka{certificates: certificates, issuer: startIssuer(t, certificates), kdc: startKDC(t)}
	k.addOAuthListener(t, &options)
	k.addKerberosListener(t, &options)
	k.Kafka = harness.PrivateKafka(t, options)
	return k
}

// newJob returns a job whose pipeline comes in by a listener, with further settings under kafka.
func (k *securedKafka) newJob(t *testing.T, listener, settings string) *job {
	j := newJobOn(t, harness.Connect(t, k.Addr))
	j.connection, j.source = fmt.Sprintf("brokers: [%q], %s", k.Listeners[listener], settings), "time: {field: event_time}"
	return j
}

// wantRefused checks that a run fails and says why, and that no secret shows.
func (j *job) wantRefused(why ...string) {
	j.t.Helper()
	shown := j.semel("run", "--log-level", "debug").Want(1, why...).Stderr + j.semel("describe").Want(0).Stdout
	if strings.Contains(shown, password) || strings.Contains(shown, tokenStart) {
		j.t.Errorf("a secret is in:\n%s", shown)
	}
}

// grant gives the ACLs that docs/security.md lists.
func (j *job) grant(admin *kadm.Client) {
	literal := func() *kadm.ACLBuilder {
		return kadm.NewACLs().Allow("User:app").ResourcePatternType(kadm.ACLPatternLiteral)
	}
	prefixed := func() *kadm.ACLBuilder { return literal().ResourcePatternType(kadm.ACLPatternPrefixed) }
	for _, acl := range []*kadm.ACLBuilder{
		literal().Topics(j.input).Operations(kadm.OpRead, kadm.OpDescribeConfigs),
		literal().Topics(j.output).Operations(kadm.OpWrite, kadm.OpDescribeConfigs, kadm.OpCreate),
		prefixed().Topics(j.name+".").Operations(kadm.OpCreate, kadm.OpRead, kadm.OpWrite, kadm.OpDelete, kadm.OpAlter, kadm.OpDescribeConfigs, kadm.OpAlterConfigs),
		literal().Groups(j.name).Operations(kadm.OpRead),
		prefixed().TransactionalIDs(j.name + "-").Operations(kadm.OpWrite),
	} {
		created, err := admin.CreateACLs(harness.Context(j.t), acl)
		for _, result := range created {
			err = errors.Join(err, result.Err)
		}
		harness.Check(j.t, err)
	}
}

func TestSecuredKafka(t *testing.T) {
	t.Parallel()
	server := startSecuredKafka(t)
	t.Run("oauthbearer", server.testOAuth)
	t.Run("gssapi", server.testKerberos)
	certificates := server.certificates
	admin := kadm.NewClient(harness.Connect(t, server.Addr).NewClient())
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(harness.Context(t), nil, []kadm.UpsertSCRAM{{User: "app", Mechanism: mechanism, Iterations: 4096, Password: password}})
		harness.Check(t, errors.Join(err, altered.Error()))
	}
	trust := fmt.Sprintf("tls: {ca: %q}", certificates.CAFile)
	sasl := func(mechanism, password string) string {
		return fmt.Sprintf("%s, sasl: {mechanism: %s, username: app, password: %s}", trust, mechanism, password)
	}
	secured := func(t *testing.T, listener, settings string) *job {
		j := server.newJob(t, listener, settings)
		j.send(click("a", "ann", 0), click("b", "ann", 0))
		return j
	}

	for name, way := range map[string][2]string{
		"tls":           {"TLS", trust},
		"mutual tls":    {"MUTUAL", fmt.Sprintf("tls: {ca: %q, cert: %q, key: %q}", certificates.CAFile, certificates.CertFile, certificates.KeyFile)},
		"plain":         {"SASL", sasl("plain", password)},
		"scram-sha-256": {"SASL", sasl("scram-sha-256", password)},
		"scram-sha-512": {"SASL", sasl("scram-sha-512", password)},
	} {
		t.Run(name, func(t *testing.T) {
			j := secured(t, way[0], way[1])
			if way[0] == "SASL" {
				j.semel("check", "--connect").Want(1, "topic "+j.input, "topic "+j.name+".changelog", "group "+j.name, "transactional ids")
				j.semel("run", "--until-end").Want(1, "AUTHORIZATION_FAILED")
				j.grant(admin)
			}
			// New ACLs take a moment to reach the broker.
			harness.Eventually(t, func() error {
				if result := j.semel("check", "--connect"); result.Code != 0 {
					return errors.New(result.Stderr)
				}
				return nil
			})
			j.runToEnd()
			j.semel("check", "--connect").Want(0)
			j.wantMarks(map[string]string{"a": "new", "b": "duplicate"})
		})
	}
	for name, way := range map[string][3]string{
		"unknown authority": {"TLS", "tls: true", "certificate"},
		"no certificate":    {"MUTUAL", trust, "cannot reach Kafka"},
		"wrong password":    {"SASL", sasl("scram-sha-512", "wrong-"+password), "SASL_AUTHENTICATION_FAILED"},
	} {
		t.Run(name, func(t *testing.T) { secured(t, way[0], way[1]).wantRefused(way[2]) })
	}
}
