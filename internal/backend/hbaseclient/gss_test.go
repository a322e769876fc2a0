package hbaseclient

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

// serverToken wraps content as a server does. Real servers are in integration/stores.
func serverToken(t *testing.T, s securityContext, number uint64, content []byte, sealed bool) (token []byte) {
	var err error
	if sealed {
		head := header(fromServer|isSealed, number)
		_, token, err = s.cipher.EncryptMessage(s.key.KeyValue, slices.Concat(content, head), keyusage.GSSAPI_ACCEPTOR_SEAL)
		token = append(head, token...)
	} else {
		signed := gssapi.WrapToken{Flags: fromServer, EC: uint16(s.checksumSize()), SndSeqNum: number, Payload: content}
		if err = signed.SetCheckSum(s.key, keyusage.GSSAPI_ACCEPTOR_SEAL); err == nil {
			token, err = signed.Marshal()
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestOnlyTheServersNextTokenIsTaken(t *testing.T) {
	fresh, content := securityContext{expecting: 7}, []byte("the rows that were asked for")
	if err := fresh.use(types.EncryptionKey{KeyType: etypeID.AES256_CTS_HMAC_SHA1_96, KeyValue: bytes.Repeat([]byte{1}, 32)}); err != nil {
		t.Fatal(err)
	}
	for _, sealed := range []bool{false, true} {
		token := serverToken(t, fresh, 7, content, sealed)
		body := token[gssapi.HdrLen:]
		rotated := slices.Concat(token[:gssapi.HdrLen], body[len(body)-28:], body[:len(body)-28])
		rotated[7] = 28
		for _, good := range [][]byte{token, rotated} {
			if got, err := new(fresh).unwrap(bytes.Clone(good), sealed); err != nil || !bytes.Equal(got, content) {
				t.Errorf("got %q (%v)", got, err)
			}
		}

		client := fresh
		client.sending = 7
		reflected, _ := client.wrap(content, sealed)
		bad := [][]byte{reflected, serverToken(t, fresh, 6, content, sealed), serverToken(t, fresh, 8, content, sealed), serverToken(t, fresh, 7, content, !sealed)}
		for i := range token {
			if bad = append(bad, token[:i]); i >= gssapi.HdrLen {
				bad = append(bad, slices.Concat(token[:i], []byte{token[i] ^ 1}, token[i+1:]))
			}
		}
		for _, token := range bad {
			if got, err := new(fresh).unwrap(bytes.Clone(token), sealed); err == nil {
				t.Errorf("%x was taken for %q", token, got)
			}
		}
	}
}

func TestAnOldCipherIsRefused(t *testing.T) {
	if err := new(securityContext).use(types.EncryptionKey{KeyType: etypeID.RC4_HMAC}); err == nil || !strings.Contains(err.Error(), "AES") {
		t.Errorf("got %v", err)
	}
}
