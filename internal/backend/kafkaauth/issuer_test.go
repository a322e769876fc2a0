package kafkaauth

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// fakeIssuer hands out token-1, token-2 and so on, unless it has a status to fail with.
type fakeIssuer struct {
	lifetime      int
	status, calls atomic.Int32
}

const frozen = -1

func (f *fakeIssuer) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := http.StatusOK, fmt.Sprintf(`{"access_token": "token-%d", "expires_in": %d}`, f.calls.Add(1), f.lifetime)
	switch failure := int(f.status.Load()); failure {
	case 0:
	case frozen:
		<-r.Context().Done()
		return nil, r.Context().Err()
	default:
		status, body = failure, `{"error": "no", "error_description": "hunter2 is wrong", "request": "aHVudGVyMg"}`
	}
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// withIssuer runs a test on a fake clock.
func withIssuer(t *testing.T, lifetime time.Duration, test func(*testing.T, *fakeIssuer, *Issuer)) {
	synctest.Test(t, func(t *testing.T) {
		fake := &fakeIssuer{lifetime: int(lifetime.Seconds())}
		issuer := NewIssuer(&clientcredentials.Config{TokenURL: "http://127.0.0.1/token", ClientID: "app", ClientSecret: "hunter2", AuthStyle: oauth2.AuthStyleInHeader}, nil)
		issuer.client.Transport = fake
		test(t, fake, issuer)
	})
}

func wantToken(t *testing.T, tokens Tokens, want string) {
	t.Helper()
	if got, err := tokens.token(t.Context()); got != want || err != nil {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func wantFailure(t *testing.T, err error, refused bool) {
	t.Helper()
	if err == nil || errors.Is(err, kerr.SaslAuthenticationFailed) != refused {
		t.Fatalf("got %v, want a failure with refused = %v", err, refused)
	}
	for _, secret := range []string{"hunter2", "aHVudGVyMg", "token-"} {
		if strings.Contains(err.Error(), secret) {
			t.Errorf("a secret shows in %q", err)
		}
	}
}

func TestOneTokenServesAllUntilHalfItsLife(t *testing.T) {
	for stated, half := range map[time.Duration]time.Duration{time.Hour: 30 * time.Minute, 0: time.Minute} {
		withIssuer(t, stated, func(t *testing.T, _ *fakeIssuer, issuer *Issuer) {
			var connections sync.WaitGroup
			for range 20 {
				connections.Go(func() { wantToken(t, issuer, "token-1") })
			}
			connections.Wait()
			time.Sleep(half - time.Second)
			wantToken(t, issuer, "token-1")
			time.Sleep(time.Second)
			wantToken(t, issuer, "token-2")
		})
	}
}

func TestTheOldTokenServesWhileTheIssuerFails(t *testing.T) {
	for status, refused := range map[int32]bool{frozen: false, 503: false, 429: false, 401: true, 404: true} {
		withIssuer(t, time.Hour, func(t *testing.T, fake *fakeIssuer, issuer *Issuer) {
			wantToken(t, issuer, "token-1")
			fake.status.Store(status)
			time.Sleep(50 * time.Minute)
			began := time.Now()
			wantToken(t, issuer, "token-1")
			if waited := time.Since(began); waited > renewalPatience {
				t.Errorf("waited %s with a good token at hand", waited)
			}
			time.Sleep(11 * time.Minute)
			for range 20 {
				_, err := issuer.token(t.Context())
				wantFailure(t, err, refused)
			}
			fake.status.Store(0)
			time.Sleep(askPause)
			wantToken(t, issuer, "token-4")
		})
	}
}

func TestARejectedTokenIsReplaced(t *testing.T) {
	withIssuer(t, time.Hour, func(t *testing.T, _ *fakeIssuer, issuer *Issuer) {
		session, message, err := OAuth(issuer, map[string]string{"pool": "p1"}).Authenticate(t.Context(), "127.0.0.1:9092")
		if want := "n,,\x01auth=Bearer token-1\x01pool=p1\x01\x01"; string(message) != want || err != nil {
			t.Fatalf("got %q and %v, want %q", message, err, want)
		}
		_, _, err = session.Challenge([]byte(`{"status": "token-1 is revoked"}`))
		wantFailure(t, err, true)
		time.Sleep(askPause)
		wantToken(t, issuer, "token-2")
	})
}

func TestTokenFile(t *testing.T) {
	file := TokenFile(filepath.Join(t.TempDir(), "token"))
	write := func(content string) {
		if err := os.WriteFile(string(file), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := file.token(t.Context())
	wantFailure(t, err, true)
	for _, content := range []string{"", "Bearer token-1", `{"access_token":"token-1"}`, "token-1\x01pool=p1", strings.Repeat("a", maxTokenSize+1)} {
		write(content)
		_, err := file.token(t.Context())
		wantFailure(t, err, true)
	}
	write("token-1\r\n")
	wantToken(t, file, "token-1")
}
