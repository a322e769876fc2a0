package pipeline

import (
	"regexp"
	"slices"
)

var templateField = regexp.MustCompile(`\{([^{}]+)\}`)

func (r *reader) readSink(m *mapping) {
	m.get("kafka").mapping("kafka: {topic: results}", func(m *mapping) {
		k := &KafkaSink{Topic: r.ownTopic(m.need("topic", "results"))}
		if k.Topic == deadLetterTopic(r.Name) {
			m.get("topic").fail("name another topic", "is the name kept for dead letters")
		}
		k.Format, k.Schema = r.readFormat(m, true)
		r.Sink.Kafka = k
	})
	m.get("mysql").mapping(`mysql: {dsn: "${MYSQL_DSN}", table: results}`, func(m *mapping) {
		r.Sink.MySQL = &MySQLSink{DSN: readDSN(m.need("dsn", `"${MYSQL_DSN}"`)), Table: m.need("table", "results").text()}
		r.needWindow(m)
	})
	m.get("redis").mapping(`redis: {address: "host:6379", key: "{area}:{window_start}"}`, func(m *mapping) {
		key := m.need("key", `"{area}:{window_start}"`)
		r.Sink.Redis = &RedisSink{Key: key.text(), TTL: m.get("ttl").positiveDuration(0)}
		r.Sink.Redis.Server = readRedisServer(m)
		if r.needWindow(m) {
			for _, use := range templateField.FindAllStringSubmatch(r.Sink.Redis.Key, -1) {
				r.checkKnown(key, use[1])
			}
		}
	})
	if len(m.entries) == 0 && !m.unused {
		m.fail("add kafka, mysql or redis", "is empty")
	}
}

// needWindow refuses a database sink for anything but window results, which alone have a row's key.
func (r *reader) needWindow(m *mapping) bool {
	if m.unused || r.stepsBroken {
		return false
	}
	window := r.ResultWindow()
	if window == nil {
		m.fail("end the steps with a window, or send the records to sink.kafka", "takes window results only: it keeps one row for each key and window")
	}
	return window != nil
}

// ResultWindow returns the last stateful step if that is a window, and otherwise nil.
func (p *Pipeline) ResultWindow() *Window {
	for _, step := range slices.Backward(p.Steps) {
		if step.Keyed() != nil {
			return step.Window
		}
	}
	return nil
}
