cases:
  - name: a departure on a boundary belongs to the later window
    input:
      - {origin: JFK, tailnum: N14228, scheduled: "2013-01-01T06:00:00Z"}
      - {origin: JFK, tailnum: N24211, scheduled: "2013-01-01T11:59:00Z"}
      - {origin: JFK, tailnum: N24211, scheduled: "2013-01-01T12:00:00Z"}
    output:
      - {origin: JFK, window_start: "2013-01-01T06:00:00Z", window_end: "2013-01-01T12:00:00Z", aircraft: 2}
      - {origin: JFK, window_start: "2013-01-01T12:00:00Z", window_end: "2013-01-01T18:00:00Z", aircraft: 1}
