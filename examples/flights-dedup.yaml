# Keeps one departure of each aircraft in 12 hours.
#   semel run examples/flights-dedup.yaml --input examples/data/flights-2013-01.jsonl.gz
name: flights-dedup
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source:
  topic: flights
  time: {field: scheduled, format: rfc3339}
  keyed_by: tailnum
steps:
  - dedup: {name: aircraft, key: tailnum, within: 12h, anchor: "${ANCHOR:-first}"}
sink:
  kafka: {topic: first_flights}
