cases:
  - name: each new car gives a result, and the close gives the final one
    input:
      - {areaId: a17, car: A, time: 1714539000000}
      - {areaId: a17, car: A, time: 1714539060000}
      - {areaId: a17, car: B, time: 1714539120000}
    output:
      - {areaId: a17, windowStart: "2024-05-01 12:50:00", windowEnd: "2024-05-01 13:00:00", carCount: 1, final: false}
      - {areaId: a17, windowStart: "2024-05-01 12:50:00", windowEnd: "2024-05-01 13:00:00", carCount: 2, final: false}
      - {areaId: a17, windowStart: "2024-05-01 12:50:00", windowEnd: "2024-05-01 13:00:00", carCount: 2, final: true}
