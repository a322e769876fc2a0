// Package kerberos keeps a Kerberos login alive, for Kafka and HBase.
package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

// Config says who logs in. Exactly one of Keytab, Password and TicketCache is set.
type Config struct {
	// Principal is name or name@REALM. A ticket cache names its own.
	Principal string
	// Keytab is a file's path.
	Keytab   string
	Password string
	// TicketCache is the path of a file that kinit keeps fresh.
	TicketCache string
	// Krb5Conf defaults to $KRB5_CONFIG, and then to /etc/krb5.conf.
	Krb5Conf string
}

// Validate checks the settings and the files that they name. It asks no server.
func (c Config) Validate() error {
	_, err := c.newClient()
	return err
}

// newClient reads the files anew, so that a replaced keytab or ticket cache takes effect.
func (c Config) newClient() (*client.Client, error) {
	proofs := 0
	for _, proof := range []string{c.Keytab, c.Password, c.TicketCache} {
		if proof != "" {
			proofs++
		}
	}
	if proofs != 1 {
		return nil, errors.New("a Kerberos login needs exactly one of a keytab, a password and a ticket cache")
	}
	path := cmp.Or(c.Krb5Conf, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	realms, err := config.Load(path)
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("cannot read the Kerberos settings in %s: %w", path, err)
	}
	// Active Directory does not answer the FAST negotiation that gokrb5 would insist on.
	noFAST := client.DisablePAFXFAST(true)
	if c.TicketCache != "" {
		cache, err := readTicketCache(strings.TrimPrefix(c.TicketCache, "FILE:"))
		if err != nil {
			return nil, err
		}
		return client.NewFromCCache(cache, realms, noFAST)
	}

	name, realm, _ := strings.Cut(c.Principal, "@")
	if realm = cmp.Or(realm, realms.LibDefaults.DefaultRealm); name == "" || realm == "" {
		return nil, fmt.Errorf("the principal %q lacks a name or a realm: write name@REALM", c.Principal)
	}
	if c.Password != "" {
		return client.NewWithPassword(name, realm, c.Password, realms, noFAST), nil
	}
	keys, err := readKeytab(c.Keytab, name+"@"+realm)
	if err != nil {
		return nil, err
	}
	return client.NewWithKeytab(name, realm, keys, realms, noFAST), nil
}

func readKeytab(path, principal string) (*keytab.Keytab, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the keytab: %w", err)
	}
	keys := keytab.New()
	// The parser's errors quote the file, keys and all.
	if keys.Unmarshal(data) != nil {
		return nil, fmt.Errorf("%s is not a keytab, or is cut short", path)
	}
	for _, entry := range keys.Entries {
		if entry.Principal.String() == principal {
			return keys, nil
		}
	}
	return nil, fmt.Errorf("the keytab %s has no key of %s; klist -k lists those that it has", path, principal)
}

func readTicketCache(path string) (cache *credentials.CCache, err error) {
	// The parser panics on a file that is cut short, as one is while kinit writes it.
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("%s is not a ticket cache, or is cut short", path)
		}
	}()
	if cache, err = credentials.LoadCCache(path); err != nil {
		return nil, fmt.Errorf("cannot read the ticket cache %s: %w", path, err)
	}
	return cache, nil
}
