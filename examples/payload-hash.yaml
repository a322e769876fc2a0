# Drops a record whose bytes came in the last ten minutes, for events that have no id.
name: same-bytes
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source: {topic: readings}
steps:
  # Equal records have equal Kafka keys. Naming the key keeps their order, and saves a repartition topic.
  - dedup: {name: seen, key: [{expr: kafka_key()}, {expr: sha256(kafka_value())}], within: 10m}
sink:
  kafka: {topic: readings-clean}
