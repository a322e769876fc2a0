# Passes each payment on once, by its idempotency header, and sends the retries to a second topic.
name: payments-once
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source:
  topic: payments
  time: {field: at, format: iso8601}
steps:
  - dedup: {name: paid, key: {expr: 'kafka_header("idempotency-key")'}, within: 1d, mode: mark, field: retry}
  - set: {cents: amount * 100}
  - remove: [card.number]
sink:
  kafka:
    - {topic: payments-clean, when: not retry, key: account, timestamp: source}
    - {topic: payments-retries, when: retry}
