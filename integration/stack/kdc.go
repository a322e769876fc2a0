package stack

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"time"
)

// Realm is the realm of every KDC.
const Realm = "SEMEL.TEST"

// KDC is an MIT Kerberos server. It needs Debian's krb5-kdc, krb5-admin-server and krb5-user.
type KDC struct {
	*Server
	// Krb5Conf is the path of the settings for clients. A JVM takes it as -Djava.security.krb5.conf.
	Krb5Conf string
}

// Clients use TCP, because the UDP port of the same number is FreeAddr's reservation.
const krb5Conf = `[libdefaults]
  default_realm = %[1]s
  udp_preference_limit = 1
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  rdns = false
[realms]
  %[1]s = {
    kdc = %[2]s
  }
`

const kdcConf = `[realms]
  %[1]s = {
    kdc_listen = ""
    kdc_tcp_listen = %[2]s
    database_name = %[3]s/principals
    key_stash_file = %[3]s/stash
    supported_enctypes = aes256-cts-hmac-sha1-96:normal aes128-cts-hmac-sha1-96:normal
    default_principal_flags = +preauth
    max_renewable_life = 1d
  }
[logging]
  kdc = STDERR
`

// StartKDC starts a KDC that knows no user or service.
func StartKDC() (*KDC, error) {
	server, err := newServer("kdc")
	if err != nil {
		return nil, err
	}
	k := &KDC{Server: server, Krb5Conf: server.path("krb5.conf")}
	if err := k.write("krb5.conf", fmt.Sprintf(krb5Conf, Realm, k.Addr)); err != nil {
		return nil, err
	}
	if err := k.write("kdc.conf", fmt.Sprintf(kdcConf, Realm, k.Addr, k.Dir)); err != nil {
		return nil, err
	}
	if err := k.run("kdb5_util", "create", "-s", "-P", "master-password"); err != nil {
		return nil, err
	}
	k.command = func() (*exec.Cmd, error) { return exec.Command("env", k.withSettings("krb5kdc", "-n")...), nil }
	k.ready = func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	return k, k.Start()
}

// AddKeytab makes principals, such as "app" or "kafka/127.0.0.1", and returns the path of one
// keytab for them all.
func (k *KDC) AddKeytab(principals ...string) (string, error) {
	for _, principal := range principals {
		if err := k.run("kadmin.local", "add_principal", "-randkey", principal); err != nil {
			return "", err
		}
	}
	path := k.path(strings.ReplaceAll(principals[0], "/", "_") + ".keytab")
	return path, k.Rekey(path, principals...)
}

// Rekey gives principals new keys, which it adds to a keytab. Their old keys no longer log in.
func (k *KDC) Rekey(keytab string, principals ...string) error {
	return k.run(append([]string{"kadmin.local", "ktadd", "-k", keytab}, principals...)...)
}

// AddPassword makes a principal that logs in with a password.
func (k *KDC) AddPassword(principal, password string) error {
	return k.run("kadmin.local", "add_principal", "-pw", password, principal)
}

// LimitTickets makes a principal's tickets end after lifetime, in whole seconds.
func (k *KDC) LimitTickets(principal string, lifetime time.Duration) error {
	return k.run("kadmin.local", "modify_principal", "-maxlife", fmt.Sprintf("%d seconds", lifetime/time.Second), principal)
}

// Kinit logs a principal in, and returns the path of its ticket cache, which is the same each time.
func (k *KDC) Kinit(principal, keytab string) (string, error) {
	path := k.path(strings.ReplaceAll(principal, "/", "_") + ".cache")
	return path, k.run("kinit", "-k", "-t", keytab, "-c", path, principal)
}

func (k *KDC) run(command ...string) error {
	return runTool(k.Dir, "env", k.withSettings(command...)...)
}

// withSettings returns the arguments of env that keep a command away from the machine's own settings.
func (k *KDC) withSettings(command ...string) []string {
	return append([]string{"KRB5_CONFIG=" + k.Krb5Conf, "KRB5_KDC_PROFILE=" + k.path("kdc.conf")}, command...)
}
