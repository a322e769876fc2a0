package hbaseclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/semel/semel/internal/backend/kerberos"
	"github.com/semel/semel/state"
)

// Kerberos says who logs in to a secured HBase. Exactly one of Keytab, Password and TicketCache is set.
type Kerberos struct {
	// Principal is name or name@REALM. A ticket cache names its own.
	Principal string
	// Keytab and TicketCache are paths.
	Keytab, Password, TicketCache string
	// Krb5Conf defaults to $KRB5_CONFIG, and then to /etc/krb5.conf.
	Krb5Conf string
	// Service is the servers' principal, in which _HOST stands for the name that each advertises. A
	// name alone is short for name/_HOST. The default is "hbase".
	Service string
	// Protection is one of hbase.rpc.protection's values. The default is the strongest on offer.
	Protection string
}

// protections are in order of strength, which is also that of their bits in SASL's offer.
var protections = []string{"authentication", "integrity", "privacy"}

const authenticationOnly, privacy = 0, 2

// Validate checks the settings and the files that they name. It asks no server.
func (k *Kerberos) Validate() error {
	if k.Protection != "" && !slices.Contains(protections, k.Protection) {
		return fmt.Errorf("there is no protection %q; choose one of %s", k.Protection, strings.Join(protections, ", "))
	}
	return k.credentials().Validate()
}

func (k *Kerberos) credentials() kerberos.Config {
	return kerberos.Config{Principal: k.Principal, Keytab: k.Keytab, Password: k.Password, TicketCache: k.TicketCache, Krb5Conf: k.Krb5Conf}
}

// serviceAt leaves the realm to krb5.conf and the KDC.
func (k *Kerberos) serviceAt(address string) string {
	service, _, _ := strings.Cut(cmp.Or(k.Service, "hbase"), "@")
	if !strings.Contains(service, "/") {
		service += "/_HOST"
	}
	host, _, _ := net.SplitHostPort(address)
	return strings.ReplaceAll(service, "_HOST", strings.ToLower(host))
}

// choose picks a protection from a server's offer.
func (k *Kerberos) choose(offer byte) (protection int, err error) {
	var offered []string
	for i, name := range slices.Backward(protections) {
		if offer&(1<<i) == 0 {
			continue
		}
		if k.Protection == "" || k.Protection == name {
			return i, nil
		}
		offered = append(offered, name)
	}
	return 0, fmt.Errorf("its hbase.rpc.protection is %q, and state.hbase.kerberos.protection is %q; change one of them", strings.Join(offered, ","), k.Protection)
}

// authenticator secures a client's connections with SASL's GSSAPI mechanism (RFC 4752). A connection
// outlives its ticket, and each new one gets a ticket that is current.
type authenticator struct {
	config Kerberos
	login  *kerberos.Login
	// proven says that the settings have worked. A later refusal may pass, as when keys are replaced.
	proven atomic.Bool
}

func newAuthenticator(config *Kerberos) *authenticator {
	if config == nil {
		return nil
	}
	return &authenticator{config: *config, login: kerberos.NewLogin(config.credentials())}
}

// authenticate returns the stream that carries the calls.
func (a *authenticator) authenticate(socket net.Conn, to server) (io.ReadWriter, error) {
	service := a.config.serviceAt(to.address)
	ticket, err := a.login.Ticket(context.Background(), service)
	if errors.Is(err, kerberos.ErrRefused) {
		return nil, a.refusal(err)
	}
	if err != nil {
		return nil, err
	}
	_ = socket.SetDeadline(time.Now().Add(silenceLimit)) // it fails only on a closed socket, as all else then does
	stream, err := a.negotiate(socket, ticket)
	_ = socket.SetDeadline(time.Time{})
	switch _, network := errors.AsType[net.Error](err); {
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, fmt.Errorf("%w %s: the connection broke during authentication", errUnreachable, to.address)
	case err != nil:
		return nil, a.refusal(fmt.Errorf("cannot authenticate to %s at %s: %w", service, to.address, err))
	}
	a.proven.Store(true)
	return stream, nil
}

func (a *authenticator) refusal(cause error) error {
	if a.proven.Load() {
		return cause
	}
	return fmt.Errorf("%w: %w", state.ErrUnusable, cause)
}

func (a *authenticator) negotiate(socket net.Conn, ticket kerberos.Ticket) (io.ReadWriter, error) {
	security, request, err := newSecurityContext(ticket)
	if err != nil {
		return nil, err
	}
	proof, err := challenge(socket, appendFrame([]byte(kerberosPreamble), request))
	if err == nil {
		err = security.establish(proof)
	}
	if err != nil {
		return nil, err
	}
	offer, err := challenge(socket, appendFrame(nil, nil))
	if err == nil {
		offer, err = security.unwrap(offer, false)
	}
	if err != nil || len(offer) != 4 {
		return nil, cmp.Or(err, errGarbled)
	}
	protection, err := a.config.choose(offer[0])
	if err != nil {
		return nil, err
	}
	// The three bytes after the protections are the size of the largest token that their sender takes.
	choice, err := security.wrap([]byte{1 << protection, 0xFF, 0xFF, 0xFF}, false)
	if err == nil {
		_, err = socket.Write(appendFrame(nil, choice))
	}
	if protection == authenticationOnly {
		return socket, err
	}
	largest := int(offer[1])<<16 | int(offer[2])<<8 | int(offer[3])
	return &protectedStream{socket: socket, security: security, sealed: protection == privacy, chunk: max(largest-wrapOverhead, 1<<10)}, err
}

// challenge sends a step of the negotiation, and returns the server's next token.
func challenge(socket net.Conn, step []byte) ([]byte, error) {
	const succeeded, switchToPlain = 0, -88
	if _, err := socket.Write(step); err != nil {
		return nil, err
	}
	status, err := readInt(socket)
	if err != nil {
		return nil, err
	}
	size, err := readInt(socket)
	if size == switchToPlain {
		return nil, errors.New("this HBase does not use Kerberos; remove state.hbase.kerberos, or name the secured cluster")
	}
	if err != nil {
		return nil, err
	}
	token, err := readSized(socket, size)
	if err != nil || status == succeeded {
		return token, err
	}
	// The token is an exception's class, and its message follows, if it has one.
	message, _ := readFrame(socket)
	return nil, fmt.Errorf("%w; check that state.hbase.kerberos.service is the servers' principal, and this machine's clock", thrown(string(token), string(message)))
}

// protectedStream signs what passes through it, or seals it. One goroutine may read while another writes.
type protectedStream struct {
	socket   net.Conn
	security *securityContext
	sealed   bool
	chunk    int
	unread   []byte
}

func (s *protectedStream) Write(data []byte) (written int, err error) {
	for part := range slices.Chunk(data, s.chunk) {
		token, err := s.security.wrap(part, s.sealed)
		if err == nil {
			_, err = s.socket.Write(appendFrame(nil, token))
		}
		if err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

func (s *protectedStream) Read(into []byte) (int, error) {
	for len(s.unread) == 0 {
		token, err := readFrame(s.socket)
		if err == nil {
			s.unread, err = s.security.unwrap(token, s.sealed)
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(into, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}
