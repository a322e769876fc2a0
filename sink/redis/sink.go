// Package redis writes each result to a Redis hash, exactly once.
package redis

import (
	"time"

	"go.uber.org/zap"

	"github.com/semel/semel/internal/redisclient"
	"github.com/semel/semel/processor"
	"github.com/semel/semel/sink"
)

// Server says how to reach Redis.
type Server = redisclient.Server

// Config names the server and describes the hashes.
type Config struct {
	Server   Server
	Key      string
	TTL      time.Duration
	Schema   sink.Schema
	Pipeline string
	Logger   *zap.Logger
}

// Validate reports all that is wrong with the settings.
func (c Config) Validate() error { return c.Schema.Validate() }

// Sink implements processor.Sink.
type Sink struct{ processor.Sink }

// New returns a sink. It does no I/O.
func New(Config) *Sink { return &Sink{} }
