package main

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/integration/oracle"
)

// overlap is the size, in seconds, of windows that hop by one.
const overlap = 1000

// hops is that many records in one second, each of a new key, and then one for each partition that
// closes their windows.
type hops int

func (hops) job() string    { return "hopping" }
func (h hops) size() int    { return int(h) + partitions }
func (h hops) outputs() int { return int(h) * overlap }

func (h hops) record(n int) *kgo.Record {
	key, at := strconv.Itoa(n), int64(dawn)
	if n >= int(h) {
		for key, at = "last", dawn+span; harness.PartitionOf([]byte(key), partitions) != int32(n-int(h)); {
			key += "+"
		}
	}
	return keyedRecord(partitions, key, fmt.Appendf(nil, `{"areaId":%q,"car":"c","time":%d}`, key, at))
}

func (h hops) number(r *kgo.Record) (int, error) {
	fields, _ := oracle.Parse(r.Value)
	key, keyErr := strconv.Atoi(fields["areaId"])
	start, startErr := strconv.Atoi(fields["window_start"])
	if before := dawn/1000 - start; keyErr == nil && startErr == nil && key < int(h) && 0 <= before && before < overlap && fields["carCount"] == "1" {
		return key*overlap + before, nil
	}
	return 0, fmt.Errorf("%s is no window of the input", r.Value)
}
