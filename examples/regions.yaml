# Reads three regional topics as one, and passes each order once, wherever its retries arrive.
name: all-orders
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source:
  topic: [orders-eu, orders-us, orders-apac]
  time: {field: at, format: iso8601}
  idle_after: 1m # a region that sleeps holds nothing back
steps:
  - dedup: {name: seen, key: order_id, within: 1d}
  - set: {region: 'trimPrefix(kafka_topic() ?? "file", "orders-")'}
sink:
  kafka: {topic: orders, key: order_id, timestamp: event}
