cases:
  - name: an order that failed over to another region passes once
    input:
      - {order_id: 7, at: "2024-05-01T14:00:00+02:00"}
      - {order_id: 7, at: "2024-05-01 08:00:05-04"}
      - {order_id: 8, at: "2024-05-01T21:01+0900"}
    output:
      - {order_id: 7, at: "2024-05-01T14:00:00+02:00", region: file}
      - {order_id: 8, at: "2024-05-01T21:01+0900", region: file}
