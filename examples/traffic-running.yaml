# Keeps a running count of the different cars in each area in Redis, updated with each new car.
name: traffic-running
kafka:
  brokers: ["${KAFKA:-127.0.0.1:9092}"]
source: {topic: checkpoints, time: {field: time}, keyed_by: areaId, idle_after: 1m}
steps:
  - window:
      name: cars
      key: [areaId]
      size: 10m
      grace: 5s
      aggregate:
        carCount: {distinct: car, method: bloom, capacity: 1000000, error: 0.001}
      emit: update
      bounds: {start: windowStart, end: windowEnd, format: datetime, zone: Asia/Shanghai}
sink:
  redis: {address: "${REDIS:-127.0.0.1:6379}", key: "running:{areaId}:{windowStart}", ttl: 7d}
state:
  redis: {address: "${REDIS:-127.0.0.1:6379}"}
