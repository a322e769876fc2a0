package pipeline

import (
	"cmp"
	"strings"

	"github.com/semel/semel/internal/backend/kerberos"
)

// Kerberos holds the credentials for a Kerberized server. The fields are those of kerberos.Config.
type Kerberos struct {
	Principal   string
	Keytab      string
	Password    Secret
	TicketCache string
	Krb5Conf    string
	// Service is the first part of the servers' principals, as in service/host@REALM.
	Service string
}

func readKerberos(m *mapping, defaultService string) *Kerberos {
	k := &Kerberos{
		Principal: m.get("principal").text(),
		Krb5Conf:  m.get("krb5_conf").file(),
		Service:   cmp.Or(m.get("service").text(), defaultService),
	}
	switch m.exactlyOne("keytab", "password", "ticket_cache") {
	case "keytab":
		k.Principal, k.Keytab = m.need("principal", "app@EXAMPLE.COM").text(), m.need("keytab", "app.keytab").file()
	case "password":
		k.Principal, k.Password = m.need("principal", "app@EXAMPLE.COM").text(), m.need("password", `"${KERBEROS_PASSWORD}"`).secret()
	case "ticket_cache":
		// $KRB5CCNAME puts FILE: before the path.
		cache := m.need("ticket_cache", "/tmp/krb5cc_1000")
		if k.TicketCache = cache.text(); !strings.HasPrefix(k.TicketCache, "FILE:") {
			k.TicketCache = cache.file()
		}
		m.get("principal").forbid("remove it", "comes from the ticket cache")
	}
	m.verify("see docs/security.md", k.config().Validate)
	return k
}

func (k *Kerberos) config() kerberos.Config {
	return kerberos.Config{Principal: k.Principal, Keytab: k.Keytab, Password: k.Password.Reveal(), TicketCache: k.TicketCache, Krb5Conf: k.Krb5Conf}
}
