// Package hbase is the state store on HBase.
package hbase

import "github.com/semel/semel/state"

// Store implements state.Store.
type Store struct{ state.Store }

// New returns a store. It does no I/O.
func New(Config) *Store { return &Store{} }
