package pipeline

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func withSASL(settings string) string { return frame + "kafka: {sasl: {" + settings + "}}" }

func TestMistakesInSASL(t *testing.T) {
	const grant = "mechanism: oauthbearer, client_id: a, client_secret: hunter2, "
	oneLine := filepath.Join(t.TempDir(), "krb5.conf")
	if err := os.WriteFile(oneLine, []byte("[realms]\nR = { kdc = h }\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for settings, want := range map[string]string{
		"mechanism: gssapi, principal: p, keytab: k, krb5_conf: " + oneLine:   "malformed",
		`mechanism: gssapi, ticket_cache: "FILE:/none", krb5_conf: /dev/null`: "open /none:",
		"mechanism: oauth-bearer, token_file: t":                              `did you mean "oauthbearer"`,
		"keytab: k, principal: p":                                             "mechanism is missing",
		"mechanism: aws-msk-iam, password: hunter2":                           `unknown key "password"`,
		"mechanism: oauthbearer, token_file: t, client_secret: hunter2":       "does not go with token_file",
		"mechanism: oauthbearer, token_file: t, extensions: {auth: a}":        "is not a SASL extension",
		"mechanism: gssapi, principal: p":                                     "add one of keytab, password, ticket_cache",
		"mechanism: gssapi, password: hunter2":                                "principal is missing",
		"mechanism: gssapi, principal: p, ticket_cache: c":                    "comes from the ticket cache",
		"mechanism: gssapi, principal: p, keytab: k, krb5_conf: none":         "cannot read the Kerberos settings in none",
		grant:                           "or else token_file",
		grant + "token_url: host/token": "is not an HTTP URL",
		grant + `token_url: "http://a:hunter2@h"`: "holds credentials",
	} {
		problems := problemsOf(t, withSASL(settings))
		if got := problems.Error(); len(problems) != 1 || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s\n got %s\nwant only %q", settings, got, want)
		}
	}
}

func TestOfflineNeedsNoSASLFileOrVariable(t *testing.T) {
	for _, settings := range []string{
		`mechanism: "${UNSET}", username: u, password: p`,
		`mechanism: "${UNSET}", token_url: "${UNSET}"`,
		`mechanism: oauthbearer, client_secret: "${UNSET}"`,
		"mechanism: gssapi, principal: p, keytab: none, krb5_conf: none",
	} {
		if _, err := parse(withSASL(settings), Options{Offline: true}); err != nil {
			t.Errorf("%s: %v", settings, err)
		}
	}
}

func TestSASLSecretsNeverPrint(t *testing.T) {
	for _, settings := range []string{
		`mechanism: oauthbearer, token_url: "https://h/token", client_id: a, client_secret: hunter2`,
		"mechanism: gssapi, principal: p@R, password: hunter2, krb5_conf: /dev/null",
	} {
		p := mustParse(t, withSASL(settings))
		equal(t, "secrets", p.Secrets(), []string{"hunter2"})
		if dump := fmt.Sprintf("%+v %#v", *p.Kafka.SASL, *p.Kafka.SASL); strings.Contains(dump, "hunter") {
			t.Errorf("a secret shows in %s", dump)
		}
	}
}
