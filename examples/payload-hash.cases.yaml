cases:
  - name: the same bytes are a duplicate for ten minutes
    keys: [meter-1, meter-1, meter-1, meter-1]
    timestamps: [2024-05-01T12:00:00Z, 2024-05-01T12:01:00Z, 2024-05-01T12:02:00Z, 2024-05-01T12:11:00Z]
    input: [{kwh: 1.5}, {kwh: 1.5}, {kwh: 1.6}, {kwh: 1.5}]
    output: [{kwh: 1.5}, {kwh: 1.6}, {kwh: 1.5}]
