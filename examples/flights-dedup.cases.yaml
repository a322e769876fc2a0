cases:
  - name: an aircraft passes again after 12 hours
    input:
      - {tailnum: N14228, scheduled: "2013-01-01T10:00:00Z"}
      - {tailnum: N14228, scheduled: "2013-01-01T22:00:00Z"}
      - {tailnum: N14228, scheduled: "2013-01-01T22:01:00Z"}
      - {tailnum: null, scheduled: "2013-01-01T22:02:00Z"}
    output:
      - {tailnum: N14228, scheduled: "2013-01-01T10:00:00Z"}
      - {tailnum: N14228, scheduled: "2013-01-01T22:01:00Z"}
    dead_letters: [missing_key]
