//go:build integration

package operations

import (
	"fmt"
	"maps"
	"strings"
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
	zookeeper := k.startHBase(t)
	const hbase = `memory: 1MiB, hbase: {zookeeper: ["no..such", %q], table: %s, regions: 2, compression: gz, kerberos: {krb5_conf: %q, %s}}`
	j.state = fmt.Sprintf(hbase, zookeeper, j.name, k.kdc.Krb5Conf, "principal: ann, protection: integrity, password: "+password)
	j.wantRefused(`hbase.rpc.protection is "privacy"`)
	j.state = fmt.Sprintf(hbase, zookeeper, j.name, k.kdc.Krb5Conf, fmt.Sprintf("principal: semel, keytab: %q", keytab))
	j.flyThrough(outage{begin: k.kdc.Kill, logged: "cannot reach the Kerberos KDC", end: func() { harness.Check(t, k.kdc.Start()) }})
	wantText(t, j.semel("inspect", "--key", "N14228").Want(0).Stdout, "hbase")

	// The pipeline's own table serves as another's old one. Its rows are a hash, a partition, the step and the key.
	importer := *j
	importer.name, importer.source = j.name+"_import", strings.TrimSuffix(j.source, ", keyed_by: tailnum")
	importer.state = strings.Replace(j.state, j.name, importer.name, 1)
	oldTable := []string{"--hbase-table", j.name, "--row-key", "{hash}|{partition}|aircraft|{tailnum}"}
	wantText(t, importer.semel("backfill", oldTable...).Want(0).Stdout, "3148 loaded")
	importer.semel("backfill", append(oldTable, "--no-kerberos")...).Want(1, "this HBase uses Kerberos")
	cache, err := k.kdc.Kinit("guest", addKeytab(t, k.kdc, "guest"))
	harness.Check(t, err)
	importer.state = fmt.Sprintf("dir: %q", t.TempDir())
	harness.Command{
		Args: importer.args("backfill", append(oldTable, "--zookeeper", zookeeper, "--ticket-cache", cache)...),
		Env:  []string{"KRB5_CONFIG=" + k.kdc.Krb5Conf},
	}.Run(t).Want(0)
}

// startHBase starts one that encrypts all calls, and returns its ZooKeeper's address.
func (k *securedKafka) startHBase(t *testing.T) string {
	server, err := stack.StartHBase(stack.HBaseOptions{KDC: k.kdc, Settings: map[string]string{"hbase.rpc.protection": "privacy"}})
	harness.Check(t, err)
	t.Cleanup(server.Close)
	return server.Addr
}
