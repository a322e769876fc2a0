cases:
  - name: a retry goes to its own topic, and a payment without the header is refused
    headers: [{idempotency-key: a1}, {idempotency-key: a1}, {idempotency-key: b2}, {}]
    input:
      - &payment {account: ann, at: "2024-05-01 12:00:00+00", amount: 19.99, card: {number: "4111", brand: visa}}
      - *payment
      - *payment
      - *payment
    topics:
      payments-clean:
        - &paid {account: ann, at: "2024-05-01 12:00:00+00", amount: 19.99, card: {brand: visa}, retry: false, cents: 1999}
        - *paid
      payments-retries:
        - {<<: *paid, retry: true}
    dead_letters: [missing_key]
