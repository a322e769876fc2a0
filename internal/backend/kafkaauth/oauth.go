package kafkaauth

import (
	"context"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
)

// Tokens is where bearer tokens come from: an Issuer or a TokenFile.
type Tokens interface {
	token(ctx context.Context) (string, error)
	// rejected hears that a broker did not take a token, and returns advice.
	rejected(token string) string
}

// OAuth shows each broker a bearer token, and the extensions, which some hosted services require.
func OAuth(tokens Tokens, extensions map[string]string) sasl.Mechanism {
	return mechanism{"OAUTHBEARER", func(ctx context.Context, broker string) (sasl.Session, []byte, error) {
		token, err := tokens.token(ctx)
		if err != nil {
			return nil, nil, err
		}
		_, message, err := oauth.Auth{Token: token, Extensions: extensions}.AsMechanism().Authenticate(ctx, broker)
		return bearerSession{tokens, token}, message, err
	}}
}

type bearerSession struct {
	tokens Tokens
	token  string
}

// Challenge reads the broker's verdict, which is empty if it takes the token.
func (s bearerSession) Challenge(verdict []byte) (done bool, reply []byte, err error) {
	if len(verdict) == 0 {
		return true, nil, nil
	}
	return false, nil, refusedf("the broker refuses the token: %.300s; %s", strings.ReplaceAll(string(verdict), s.token, "[secret]"), s.tokens.rejected(s.token))
}

// TokenFile is the path of a file that another program keeps fresh. It is read for each connection.
type TokenFile string

const maxTokenSize = 64 << 10

var tokenForm = regexp.MustCompile(`^[\w.~+/-]+=*$`) // RFC 6750, section 2.1

func (f TokenFile) token(context.Context) (string, error) {
	content, err := f.read()
	if err != nil {
		return "", refusedf("cannot read the token file: %w", err)
	}
	token := strings.TrimSpace(string(content))
	if len(content) > maxTokenSize || !tokenForm.MatchString(token) {
		return "", refusedf("%s holds no token; it must hold the bare token, of at most 64 KiB, and nothing else", f)
	}
	return token, nil
}

func (f TokenFile) read() ([]byte, error) {
	file, err := os.Open(string(f))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxTokenSize+1))
}

func (f TokenFile) rejected(string) string {
	return "check that the one in " + string(f) + " has not expired, and has the issuer and audience that the broker expects"
}
