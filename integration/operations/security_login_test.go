//go:build integration

package operations

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	krbkeytab "github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/stack"
	"github.com/semel/semel/internal/backend/kerberos"
)

func startKDC(t *testing.T) *stack.KDC {
	kdc, err := stack.StartKDC()
	harness.Check(t, err)
	t.Cleanup(kdc.Close)
	return kdc
}

func addKeytab(t *testing.T, kdc *stack.KDC, principals ...string) string {
	keytab, err := kdc.AddKeytab(principals...)
	harness.Check(t, err)
	return keytab
}

func TestKerberosLogin(t *testing.T) {
	t.Parallel()
	const service, lifetime = "service/127.0.0.1", 2 * time.Second
	kdc := startKDC(t)
	keytab := addKeytab(t, kdc, "app", service)
	harness.Check(t, kdc.AddPassword("ann", password))
	cache, err := kdc.Kinit("app", keytab)
	harness.Check(t, err)
	newLogin := func(config kerberos.Config) *kerberos.Login {
		config.Krb5Conf = kdc.Krb5Conf
		login := kerberos.NewLogin(config)
		t.Cleanup(login.Close)
		return login
	}
	ask := func(login *kerberos.Login) error {
		_, err := login.Ticket(t.Context(), service)
		return err
	}
	wantRefusal := func(err error, text string) {
		t.Helper()
		if !errors.Is(err, kerberos.ErrRefused) || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "SEMEL.TEST\x00") {
			t.Errorf("got %q, want a refusal that says %q and quotes no file", err, text)
		}
	}
	cutShort := func(path string) string {
		whole, err := os.ReadFile(path)
		harness.Check(t, err)
		return harness.WriteFile(t, "cut", string(whole[:len(whole)-20]))
	}

	// The KDC would rather use ann's AES-256 key.
	weaker := krbkeytab.New()
	harness.Check(t, weaker.AddEntry("ann", stack.Realm, password, time.Now(), 1, etypeID.AES128_CTS_HMAC_SHA1_96))
	onlyAES128, err := weaker.Marshal()
	harness.Check(t, err)

	for _, config := range []kerberos.Config{
		{Principal: "app", Keytab: keytab}, {Principal: "ann@" + stack.Realm, Password: password}, {TicketCache: cache},
		{Principal: "ann", Keytab: harness.WriteFile(t, "ann.keytab", string(onlyAES128))},
	} {
		harness.Check(t, ask(newLogin(config)))
	}
	wantRefusal(ask(newLogin(kerberos.Config{Principal: "ann", Password: "wrong"})), "PREAUTH_FAILED")
	wantRefusal(ask(newLogin(kerberos.Config{Principal: "bob", Password: password})), "C_PRINCIPAL_UNKNOWN")
	wantRefusal(ask(newLogin(kerberos.Config{Principal: "ann", Keytab: keytab})), "has no key of ann@")
	wantRefusal(ask(newLogin(kerberos.Config{Principal: "app", Keytab: cutShort(keytab)})), "cut short")
	wantRefusal(ask(newLogin(kerberos.Config{TicketCache: cutShort(cache)})), "cut short")
	_, err = newLogin(kerberos.Config{TicketCache: cache}).Ticket(t.Context(), "other/127.0.0.1")
	wantRefusal(err, "S_PRINCIPAL_UNKNOWN")

	// Every ticket ends while the KDC is away, and the principal's key changes.
	harness.Check(t, kdc.LimitTickets("app", lifetime))
	_, err = kdc.Kinit("app", keytab)
	harness.Check(t, err)
	byKeytab, byCache := newLogin(kerberos.Config{Principal: "app", Keytab: keytab}), newLogin(kerberos.Config{TicketCache: cache})
	harness.Check(t, errors.Join(ask(byKeytab), ask(byCache)))
	kdc.Kill()
	time.Sleep(lifetime + time.Second)
	if err := ask(byKeytab); err == nil || errors.Is(err, kerberos.ErrRefused) {
		t.Errorf("with no KDC: got %v, want an outage", err)
	}
	wantRefusal(ask(byCache), "run kinit")
	harness.Check(t, errors.Join(kdc.Rekey(keytab, "app"), kdc.LimitTickets("app", time.Hour), kdc.Start()))
	_, err = kdc.Kinit("app", keytab)
	harness.Check(t, err)
	harness.Eventually(t, func() error { return errors.Join(ask(byKeytab), ask(byCache)) })

	kdc.Freeze()
	harness.Check(t, ask(byKeytab))
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := byKeytab.Ticket(brief, "other/127.0.0.1"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with a frozen KDC: got %v, want the deadline", err)
	}
}
