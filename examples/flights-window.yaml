# Counts the different aircraft that leave each airport in 6 hours.
#   semel run examples/flights-window.yaml --input examples/data/flights-2013-01.jsonl.gz
name: flights-window
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source:
  topic: flights
  time: {field: scheduled, format: rfc3339}
  keyed_by: tailnum # not the window's key, so records are repartitioned
steps:
  - window:
      name: airports
      key: origin
      size: 6h
      grace: "${GRACE:-24h}"
      aggregate: {aircraft: {distinct: tailnum}}
sink:
  kafka: {topic: aircraft_counts}
