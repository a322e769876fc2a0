package detach

import (
	"reflect"
	"sync"
	"testing"
)

type guarded struct {
	mu    sync.Mutex
	table map[string]int
}

type order struct {
	lines    [][]byte
	Extra    map[string]any
	Currency *string
	rates    *guarded
}

func TestACopyHasItsOwnSlicesAndMapsAndTheSamePointers(t *testing.T) {
	euro, rates := new("EUR"), &guarded{table: map[string]int{}}
	fresh := func() *order {
		return &order{[][]byte{[]byte("a"), nil, {}}, map[string]any{"tags": []string{"x"}, "none": nil}, euro, rates}
	}
	original := fresh()
	copied := Copier[*order]()(original)
	original.lines[0][0], original.Extra["tags"].([]string)[0], original.Extra["new"] = 'b', "y", 1
	if !reflect.DeepEqual(copied, fresh()) || copied.Currency != euro || copied.rates != rates {
		t.Errorf("the copy is %+v", copied)
	}
	rates.mu.Lock()
	defer rates.mu.Unlock()
	if Copier[*guarded]()(rates) != rates {
		t.Error("a struct with a lock was copied")
	}
}
