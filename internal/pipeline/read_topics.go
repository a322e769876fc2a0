package pipeline

import (
	"math"

	"github.com/semel/semel/txn"
)

func readTopicSettings(v value) (s txn.TopicSettings) {
	v.mapping("topics: {replication: 3}", func(m *mapping) {
		s.Replication = m.get("replication").integer(1, math.MaxInt16)
		m.get("config").mapping("config: {segment.bytes: null}", func(m *mapping) {
			s.Config = map[string]*string{}
			for _, e := range m.entries {
				if s.Config[e.key] = nil; !isNull(resolve(m.get(e.key).node)) {
					s.Config[e.key] = new(m.need(e.key, "null").text())
				}
			}
		})
		m.verify("see docs/pipeline.md", s.Validate)
	})
	return s
}
