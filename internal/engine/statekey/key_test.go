package statekey

import (
	"math/rand/v2"
	"testing"
)

func TestPartIsOneOfSplit(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(19, 1)), []string{"a", "|", "%", "%7C", "é", "#", "\x00", ""}
	for range 2000 {
		texts := make([]string, 1+random.IntN(4))
		for i := range texts {
			for range random.IntN(4) {
				texts[i] += pieces[random.IntN(len(pieces))]
			}
		}
		var key []byte
		for _, text := range texts {
			key = AppendPart(key, text)
		}
		for i, want := range texts {
			if got := string(Part(key, i)); got != want || Split(key)[i] != want {
				t.Fatalf("part %d of %q is %q, and %q by Split; want %q", i, key, got, Split(key)[i], want)
			}
		}
	}
}
