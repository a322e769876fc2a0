package statetest

import (
	"testing"

	"github.com/semel/semel/state"
)

func TestMemory(t *testing.T) {
	store := NewMemory("memory")
	Run(t, Backend{
		Connect: func() state.Store { return store },
		Wipe:    func() { store.Restore(NewMemory("")) },
	})
}
