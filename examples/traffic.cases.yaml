# For traffic-exact.yaml and traffic-bloom.yaml. 1714539000000 is 12:50:00 in Shanghai.
cases:
  - name: a car counts once in each area
    input:
      - {areaId: a17, car: 京A·12345, time: 1714539000000}
      - {areaId: a17, car: 京A·12345, time: 1714539060000}
      - {areaId: a17, car: 沪B·67890, time: 1714539120000}
      - {areaId: a18, car: 京A·12345, time: 1714539180000}
    output:
      - {areaId: a17, windowStart: "2024-05-01 12:50:00", windowEnd: "2024-05-01 13:00:00", carCount: 2}
      - {areaId: a18, windowStart: "2024-05-01 12:50:00", windowEnd: "2024-05-01 13:00:00", carCount: 1}

  - name: a window waits 5 seconds for stragglers
    input:
      - {areaId: a17, car: A, time: 1714539600000}
      - {areaId: a17, car: B, time: 1714539599999}
      - {areaId: a17, car: C, time: 1714539605000}
      - {areaId: a17, car: D, time: 1714539599999}
    output:
      - {areaId: a17, windowStart: "2024-05-01 12:50:00", windowEnd: "2024-05-01 13:00:00", carCount: 1}
      - {areaId: a17, windowStart: "2024-05-01 13:00:00", windowEnd: "2024-05-01 13:10:00", carCount: 2}
    dead_letters: [late]
