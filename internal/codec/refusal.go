package codec

import (
	"fmt"
	"strings"
)

// The dead-letter reasons that this package gives.
const (
	Malformed   = "malformed"
	TooLarge    = "too_large"
	BadTime     = "bad_time"
	MissingKey  = "missing_key"
	KeyMismatch = "key_mismatch"
	BadValue    = "expression"
)

// Refusal says why a record becomes a dead letter.
type Refusal struct {
	Reason, Detail string
}

func (r *Refusal) Error() string { return r.Reason + ": " + r.Detail }

func refuse(reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

// excerpt shortens users' text for a message.
func excerpt(text []byte, limit int) string {
	if len(text) <= limit {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:limit]), "") + "..."
}
