// Package kerberos keeps a Kerberos login alive, for Kafka and HBase.
package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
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
	realms, err := parse(path, config.Load)
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("cannot read the Kerberos settings in %s: %w", path, err)
	}
	// Active Directory does not answer the FAST negotiation that gokrb5 would insist on.
	noFAST := client.DisablePAFXFAST(true)
	if c.TicketCache != "" {
		cache, err := parse(strings.TrimPrefix(c.TicketCache, "FILE:"), credentials.LoadCCache)
		if err != nil {
			return nil, fmt.Errorf("cannot read the ticket cache %s: %w", c.TicketCache, err)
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
	keys, err := readKeytab(c.Keytab)
	if err != nil {
		return nil, err
	}
	// The KDC picks one of the ciphers that are offered, so the keytab must have a key for each.
	principal := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, name)
	offered := &realms.LibDefaults.DefaultTktEnctypeIDs
	*offered = slices.DeleteFunc(*offered, func(cipher int32) bool {
		_, _, err := keys.GetEncryptionKey(principal, realm, 0, cipher)
		return err != nil
	})
	if len(*offered) == 0 {
		return nil, fmt.Errorf("the keytab %s has no key of %s@%s in a cipher of default_tkt_enctypes; klist -ke lists those that it has", c.Keytab, name, realm)
	}
	return client.NewWithKeytab(name, realm, keys, realms, noFAST), nil
}

func readKeytab(path string) (*keytab.Keytab, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the keytab: %w", err)
	}
	keys := keytab.New()
	// The parser's errors quote the file, keys and all.
	if keys.Unmarshal(data) != nil {
		return nil, fmt.Errorf("%s is not a keytab, or is cut short", path)
	}
	return keys, nil
}

// parse guards against gokrb5's parsers, which panic on a realm that is written on one line, and on a
// ticket cache that is cut short, as one is while kinit writes it.
func parse[T any](path string, load func(string) (T, error)) (parsed T, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is malformed or cut short")
		}
	}()
	return load(path)
}
