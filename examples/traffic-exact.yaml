# Counts the different cars in each area every 10 minutes, exactly, into MySQL.
name: traffic-exact
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source: {topic: checkpoints, time: {field: time}, keyed_by: areaId, idle_after: 1m}
steps:
  - window:
      name: cars
      key: [areaId]
      size: 10m
      grace: 5s
      aggregate: {carCount: {distinct: car}}
      bounds: {start: windowStart, end: windowEnd, format: datetime, zone: Asia/Shanghai}
sink:
  mysql: {dsn: "${MYSQL_DSN:-root@tcp(127.0.0.1:3306)/traffic}", table: area_control}
