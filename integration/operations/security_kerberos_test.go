//go:build integration

package operations

import (
	"fmt"
	"maps"
	"testing"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
)

func (k *securedKafka) addKerberosListener(t *testing.T, options *stack.KafkaOptions) {
	const principal, prefix = "kafka/127.0.0.1", "listener.name.kerberos.gssapi."
	options.Listeners = append(options.Listeners, stack.Listener{Name: "KERBEROS", Protocol: "SASL_PLAINTEXT"})
	options.JVM = append(options.JVM, "-Djava.security.krb5.conf="+k.kdc.Krb5Conf)
	maps.Copy(options.Settings, map[string]string{
		"listener.name.kerberos.sasl.enabled.mechanisms": "GSSAPI",
		"sasl.kerberos.service.name":                     "kafka",
		prefix + "connections.max.reauth.ms":             fmt.Sprint(reauthentication.Milliseconds()),
		prefix + "sasl.jaas.config": fmt.Sprintf(
			`com.sun.security.auth.module.Krb5LoginModule required isInitiator=false useKeyTab=true storeKey=true keyTab=%q principal="%s@%s";`,
			addKeytab(t, k.kdc, principal), principal, stack.Realm),
	})
}

// testKerberos takes the KDC away for a while, so its cases run one after another.
func (k *securedKafka) testKerberos(t *testing.T) {
	j := k.newJob(t, "KERBEROS", "sasl: ")
	connection := j.connection
	logInWith := func(settings string) {
		j.connection = connection + fmt.Sprintf("{mechanism: gssapi, krb5_conf: %q, %s}", k.kdc.Krb5Conf, settings)
	}
	harness.Check(t, k.kdc.AddPassword("ann", password))
	logInWith("principal: ann, password: wrong-" + password)
	j.wantRefused("PREAUTH_FAILED", "check the principal")
	logInWith("principal: ann, service: other, password: " + password)
	j.wantRefused("other/127.0.0.1", "S_PRINCIPAL_UNKNOWN")

	keytab := addKeytab(t, k.kdc, "semel")
	harness.Check(t, k.kdc.LimitTickets("semel", credentialLifetime))
	logInWith(fmt.Sprintf("principal: semel, keytab: %q", keytab))
	j.flyThrough(outage{begin: k.kdc.Kill, logged: "cannot reach the Kerberos KDC", end: func() { harness.Check(t, k.kdc.Start()) }})
}
