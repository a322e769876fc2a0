package hbaseclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/etype"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/semel/semel/internal/backend/kerberos"
)

const (
	// These are the flags of a wrap token.
	fromServer, isSealed, usesServerKey = 1, 2, 4
	// wrapOverhead is more than a token adds to its content.
	wrapOverhead = 128
	// requestPrefix is the object identifier of Kerberos 5, and the kind of token that holds an AP-REQ.
	requestPrefix = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02" + "\x01\x00"
)

var errForged = errors.New("a message does not come from the holder of the service's key")

// Older ciphers have tokens of another form.
var aesCiphers = []int32{
	etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA256_128, etypeID.AES256_CTS_HMAC_SHA384_192,
}

// securityContext is the client's end of a GSS-API context (RFC 4121). gokrb5 has the messages and the
// ciphers, but neither checks the server's proof, nor counts tokens, nor seals them.
type securityContext struct {
	sessionKey types.EncryptionKey
	claim      types.Authenticator

	key    types.EncryptionKey
	cipher etype.EType
	// keyFlag is usesServerKey if the server has chosen the key.
	keyFlag byte
	// Each direction numbers its tokens, so that none can be left out or repeated.
	sending, expecting uint64
}

// newSecurityContext returns the token that asks the server for a context.
func newSecurityContext(ticket kerberos.Ticket) (*securityContext, []byte, error) {
	s := &securityContext{sessionKey: ticket.SessionKey}
	err := s.use(ticket.SessionKey)
	if err != nil {
		return nil, nil, err
	}
	if s.claim, err = types.NewAuthenticator(ticket.Realm, ticket.Client); err != nil {
		return nil, nil, err
	}
	// Connections share a ticket, so each gets a key of its own.
	if err := s.claim.GenerateSeqNumberAndSubKey(s.key.KeyType, len(s.key.KeyValue)); err != nil {
		return nil, nil, err
	}
	s.key, s.sending = s.claim.SubKey, uint64(s.claim.SeqNumber)
	// The checksum's place holds the length of the channel bindings, 16 zeros for none, and the wishes.
	const wishes = gssapi.ContextFlagMutual | gssapi.ContextFlagSequence | gssapi.ContextFlagConf | gssapi.ContextFlagInteg
	s.claim.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: []byte{0: 16, 20: wishes, 23: 0}}
	request, err := messages.NewAPReq(ticket.Ticket, ticket.SessionKey, s.claim)
	if err != nil {
		return nil, nil, err
	}
	types.SetFlag(&request.APOptions, flags.APOptionMutualRequired)
	encoded, err := request.Marshal()
	return s, asn1tools.AddASNAppTag(append([]byte(requestPrefix), encoded...), 0), err
}

func (s *securityContext) use(key types.EncryptionKey) (err error) {
	if !slices.Contains(aesCiphers, key.KeyType) {
		return fmt.Errorf("the session key has encryption type %d; give the service's principal an AES key", key.KeyType)
	}
	s.key = key
	s.cipher, err = crypto.GetEtype(key.KeyType)
	return err
}

// establish checks the server's proof that it could read the ticket.
func (s *securityContext) establish(token []byte) error {
	var reply spnego.KRB5Token
	if reply.Unmarshal(token) != nil || !reply.IsAPRep() || len(reply.APRep.EncPart.Cipher) < s.leastSealed() {
		return errForged
	}
	var proof messages.EncAPRepPart
	plain, err := crypto.DecryptEncPart(reply.APRep.EncPart, s.sessionKey, keyusage.AP_REP_ENCPART)
	if err != nil || proof.Unmarshal(plain) != nil || !proof.CTime.Equal(s.claim.CTime.Truncate(time.Second)) || proof.Cusec != s.claim.Cusec {
		return errForged
	}
	s.expecting = uint64(uint32(proof.SequenceNumber))
	if len(proof.Subkey.KeyValue) == 0 {
		return nil
	}
	s.keyFlag = usesServerKey
	return s.use(proof.Subkey)
}

// leastSealed is the size of an empty message, encrypted. gokrb5 panics on a shorter one.
func (s *securityContext) leastSealed() int {
	return s.cipher.GetConfounderByteSize() + s.checksumSize()
}

func (s *securityContext) checksumSize() int { return s.cipher.GetHMACBitLength() / 8 }

// header starts a wrap token, with no filler and no rotation.
func header(flags byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{5, 4, flags, gssapi.FillerByte, 0, 0, 0, 0}, number)
}

// wrap returns the next token for the server.
func (s *securityContext) wrap(content []byte, sealed bool) ([]byte, error) {
	number := s.sending
	s.sending++
	if sealed {
		head := header(s.keyFlag|isSealed, number)
		_, secret, err := s.cipher.EncryptMessage(s.key.KeyValue, slices.Concat(content, head), keyusage.GSSAPI_INITIATOR_SEAL)
		return append(head, secret...), err
	}
	token := gssapi.WrapToken{Flags: s.keyFlag, EC: uint16(s.checksumSize()), SndSeqNum: number, Payload: content}
	if err := token.SetCheckSum(s.key, keyusage.GSSAPI_INITIATOR_SEAL); err != nil {
		return nil, err
	}
	return token.Marshal()
}

// unwrap returns the content of the server's next token, and refuses any other token.
func (s *securityContext) unwrap(token []byte, sealed bool) ([]byte, error) {
	if len(token) <= gssapi.HdrLen {
		return nil, errForged
	}
	filler, rotation, body := int(binary.BigEndian.Uint16(token[4:])), int(binary.BigEndian.Uint16(token[6:])), token[gssapi.HdrLen:]
	if rotation %= len(body); rotation > 0 {
		body = slices.Concat(body[rotation:], body[:rotation])
	}
	number := s.expecting
	s.expecting++
	// The checks go by the header that is due, so the one that came needs none of its own.
	if !sealed {
		end := max(0, len(body)-s.checksumSize())
		signed := gssapi.WrapToken{Flags: s.keyFlag | fromServer, SndSeqNum: number, Payload: body[:end], CheckSum: body[end:]}
		if genuine, _ := signed.Verify(s.key, keyusage.GSSAPI_ACCEPTOR_SEAL); !genuine {
			return nil, errForged
		}
		return signed.Payload, nil
	}
	due := header(s.keyFlag|fromServer|isSealed, number)
	copy(due[4:6], token[4:])
	if len(body) < s.leastSealed()+filler+len(due) {
		return nil, errForged
	}
	plain, err := s.cipher.DecryptMessage(s.key.KeyValue, body, keyusage.GSSAPI_ACCEPTOR_SEAL)
	if err != nil || !bytes.HasSuffix(plain, due) {
		return nil, errForged
	}
	return plain[:len(plain)-len(due)-filler], nil
}
