cases:
  - name: a connector that restarts deletes no row that has come back
    keys: [{id: 1}, {id: 1}, {id: 1}, {id: 1}, {id: 1}, {id: 1}, {id: 1}]
    input:
      - &created {op: c, after: {id: 1, total: 5}, source: {lsn: 10}}
      - &deleted {op: d, after: null, source: {lsn: 11}}
      - null
      - &back {op: c, after: {id: 1, total: 7}, source: {lsn: 12}}
      - *deleted
      - null
      - *back
    topics:
      orders-changes: [*created, *deleted, *back]
      orders-copy: [*created, null, *back]

  - name: the rows of a snapshot share one position
    keys: [{id: 1}, {id: 2}]
    input: &snapshot
      - {op: r, after: {id: 1}, source: {lsn: 1}}
      - {op: r, after: {id: 2}, source: {lsn: 1}}
    output: *snapshot
