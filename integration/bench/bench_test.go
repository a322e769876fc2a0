//go:build integration

package main

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestSmallRun(t *testing.T) {
	var out strings.Builder
	if err := run([]string{"-rows", "dedup|get-put|distinct|delay|restart", "-records", "20000", "-runs", "1", "-live", "2s"}, &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`(?m)^dedup +1 +[1-9].* records a second`, `(?m)^distinct +1 +[1-9].* records a second`,
		`(?m)^delay +1 +[1-9].* ms of median delay`, `(?m)^restart +1 .* s of pause`, `times the records a second of get-put`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the report does not match %s:\n%s", want, &out)
		}
	}
}

func TestAPeerThatDiesHasNoRate(t *testing.T) {
	s := &scope{name: t.Name()}
	b := &bench{options: options{records: 10_000}, scope: s, backlogs: map[string]*backlog{}}
	if err := s.run(func() { rateOf("dedup", peer{"broken", "false"}.start)(b, s) }); err == nil || !strings.Contains(err.Error(), "ended") {
		t.Errorf("got %v, want an error that says that the peer has ended", err)
	}
}

func TestWrongOutputIsRejected(t *testing.T) {
	events := newEvents(1, 1000, 0)
	marked := func(n int, mark string) *kgo.Record {
		r := events.record(n)
		r.Value = append(bytes.TrimSuffix(r.Value, []byte("}")), `,"is_deduplicated":`+mark+"}"...)
		return r
	}
	check := newTally(events)
	if _, err := check.accept(marked(0, "true")); err == nil {
		t.Error("the first record was accepted as a duplicate")
	}
	if _, err := check.accept(marked(0, "false")); err != nil {
		t.Error(err)
	}
	if _, err := check.accept(marked(0, "false")); err == nil {
		t.Error("a record was accepted twice")
	}

	check = newTally(newCrowd(1, 100))
	result := func(count string) *kgo.Record {
		return kgo.StringRecord(`{"areaId":"a0","windowStart":"2024-05-01 00:00:00","windowEnd":"2024-05-01 00:10:00","carCount":` + count + "}")
	}
	if _, err := check.accept(result("101")); err == nil {
		t.Error("101 was accepted as the count of 100 cars")
	}
	if _, err := check.accept(result("100")); err != nil {
		t.Error(err)
	}
}
