package fileinput

import (
	"runtime"
	"strings"
	"testing"
)

// The rows that an open quote swallows are read again, and none may cost a copy of all the others.
func TestBadRowsAfterAnOpenQuoteCostNoMoreThanTheirSize(t *testing.T) {
	const rows = 20_000
	path := save(t, "open.csv", "a,b\n\"open,1\n"+strings.Repeat("a row that lacks a value\n", rows)+"x,y\n")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	records, err := readAll(path, Options{})
	runtime.ReadMemStats(&after)
	if err != nil || len(records) != rows+2 || string(records[rows+1].Value) != `{"a":"x","b":"y"}` || records[rows+1].Line != rows+3 {
		t.Fatalf("%d records, and %v", len(records), err)
	}
	if each := (after.TotalAlloc - before.TotalAlloc) / rows; each > 4<<10 {
		t.Errorf("each row allocated %d bytes", each)
	}
}
