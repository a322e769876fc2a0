name: compose

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  service:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Build the images
        run: docker compose build
      - name: Start everything
        run: docker compose up --detach
      - name: Wait until both pipelines have results, and Grafana its dashboard
        timeout-minutes: 10
        run: |
          for port in 9464 9465; do
            until curl -fsS "127.0.0.1:$port/metrics" | grep '^semel_records_out_total [1-9]'; do sleep 5; done
          done
          docker compose exec -T dedup semel health --ready
          docker compose exec -T dedup semel status /etc/semel/dedup.yaml
          curl -fsS --retry 10 --retry-all-errors -o /dev/null 127.0.0.1:3000/api/dashboards/uid/semel
      - if: failure()
        run: docker compose logs --tail 200

  integration:
    runs-on: ubuntu-24.04
    timeout-minutes: 75
    steps:
      - uses: actions/checkout@v4
      - name: Run the suite against compose's servers
        run: docker compose --profile test run --rm integration
      - if: failure()
        run: docker compose logs --tail 200
