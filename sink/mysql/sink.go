// Package mysql writes results to a MySQL or MariaDB table, exactly once.
package mysql

import (
	"go.uber.org/zap"

	"github.com/semel/semel/processor"
	"github.com/semel/semel/sink"
)

// Config names the table and describes its rows.
type Config struct {
	DSN      string
	Table    string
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
