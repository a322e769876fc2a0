//go:build integration

package stores

import (
	"maps"
	"strconv"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/semel/semel/integration/harness"
	"github.com/semel/semel/processor"
	"github.com/semel/semel/sink/redis"
	"github.com/semel/semel/state"
)

func redisSink(server redis.Server, name string) *redis.Sink {
	return redis.New(redis.Config{Server: server, Key: name + ":{areaId}:{windowStart}", TTL: time.Hour, Schema: traffic, Pipeline: name})
}

func redisClient(t *testing.T, address string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: address})
	t.Cleanup(func() { client.Close() })
	return client
}

func redisFollower(t *testing.T, address, name string) *follower {
	client := redisClient(t, address)
	return &follower{sink: open(t, redisSink(at(address), name)), counts: func() map[string]int {
		counts := map[string]int{}
		keys := client.ScanType(t.Context(), 0, name+":*", 10_000, "hash").Iterator()
		for key := range keys.Vals(t.Context()) {
			hash := client.HGetAll(t.Context(), key).Val()
			count, err := strconv.Atoi(hash["carCount"])
			harness.Check(t, err)
			counts[hash["areaId"]] = count
		}
		harness.Check(t, keys.Err())
		return counts
	}}
}

func TestRedisSinkHashes(t *testing.T) {
	t.Parallel()
	name, client, ctx := harness.Name(t), redisClient(t, harness.Redis(t)), t.Context()
	f := redisFollower(t, harness.Redis(t), name)
	harness.Check(t, client.Set(ctx, name+":taken:"+windowStart, "by somebody else", time.Hour).Err())
	f.wantRefused(t, []processor.Result{result("a17", 123, true), result("taken", 1, true)}, 1)

	key := name + ":a17:" + windowStart
	want := map[string]string{"areaId": "a17", "windowStart": windowStart, "windowEnd": "2024-05-01 13:00:00", "carCount": "123", "final": "true"}
	if got, ttl := client.HGetAll(ctx, key).Val(), client.TTL(ctx, key).Val(); !maps.Equal(got, want) || ttl <= 0 || ttl > time.Hour {
		t.Errorf("the hash is %v, with %s to live", got, ttl)
	}

	checkpoint := "semel:sink:" + name + ":0"
	if got := client.Get(ctx, checkpoint).Val(); got != "1 1 results" {
		t.Errorf("format 1 of the checkpoint has changed to %q", got)
	}
	harness.Check(t, client.Set(ctx, checkpoint, "2 1 results", time.Hour).Err())
	_, err := f.sink.Checkpoint(ctx, 0)
	wantError(t, err, state.ErrUnusable, "upgrade semel")
}
