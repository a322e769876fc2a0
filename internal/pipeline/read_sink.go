package pipeline

import "strings"

func (r *reader) readSink(m *mapping) {
	m.get("kafka").mapping("kafka: {topic: results}", r.readKafkaSink)
	m.get("mysql").mapping(`mysql: {dsn: "${MYSQL_DSN}", table: results}`, func(m *mapping) {
		r.Sink.MySQL = &MySQLSink{DSN: readDSN(m.need("dsn", `"${MYSQL_DSN}"`)), Table: m.need("table", "results").text()}
		if r.hasRows(m) {
			m.verify("see docs/sinks.md for the table that semel writes", func() error { return errorOf(r.mysqlConfig(nil)) })
		}
	})
	m.get("redis").mapping(`redis: {address: "host:6379", key: "{area}:{window_start}"}`, func(m *mapping) {
		r.Sink.Redis = &RedisSink{Key: m.need("key", `"{area}:{window_start}"`).text(), TTL: m.get("ttl").positiveDuration(0)}
		r.Sink.Redis.Server = readRedisServer(m)
		if r.hasRows(m) {
			m.verify(`a key such as "{area}:{window_start}" names every key field and one bound`, func() error { return errorOf(r.redisConfig(nil)) })
		}
	})
	if len(m.entries) == 0 && !m.unused {
		m.fail("add kafka, mysql or redis", "is empty")
	}
}

func (r *reader) readKafkaSink(m *mapping) {
	k := &KafkaSink{Topic: r.ownTopic(m.need("topic", "results"))}
	if k.Topic == deadLetterTopic(r.Name) {
		m.get("topic").fail("name another topic", "is the name kept for dead letters")
	}
	k.Format, k.Schema = r.readFormat(m, true)
	r.Sink.Kafka = k
	m.verify(schemaHint, func() error {
		encoder, err := r.SinkEncoder()
		if encoder == nil || r.stepsBroken {
			return err
		}
		if lacking := encoder.Lacks(r.WrittenFields()...); len(lacking) > 0 {
			m.get("schema").fail("add them to the schema, or leave them out with a select", "has no place for %s", strings.Join(lacking, ", "))
		}
		return nil
	})
}

// hasRows refuses a database sink for anything but window results, which alone have a row's key.
func (r *reader) hasRows(m *mapping) bool {
	if m.unused || r.stepsBroken {
		return false
	}
	window := r.ResultWindow()
	if window == nil {
		m.fail("end the steps with a window, or send the records to sink.kafka", "takes window results only: it keeps one row for each key and window")
	}
	return window != nil
}
