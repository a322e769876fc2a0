# Passes each of a table's changes on once, in its key's order, and keeps a copy of the table.
name: orders-changes
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source:
  topic: shop.public.orders
  key: {format: json}
  # A connector that restarts sends old tombstones again, and those would delete rows that have since
  # come back. So they are skipped, and made anew from the deletes that the dedup lets through.
  tombstones: skip
steps:
  - dedup: {name: changes, key: [{expr: kafka_key()}, source.lsn, op], within: 1d}
sink:
  kafka:
    - {topic: orders-changes}
    - {topic: orders-copy, delete_when: op == "d"} # create it with cleanup.policy=compact
