// Package codec holds what the codecs in its subpackages share.
package codec

import "crypto/tls"

// Registry says how to reach a Confluent-compatible schema registry. While it is away, tasks wait.
type Registry struct {
	URLs                      []string
	Username, Password, Token string
	TLS                       *tls.Config
}
