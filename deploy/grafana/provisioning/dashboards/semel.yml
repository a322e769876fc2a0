apiVersion: 1
providers:
  - name: semel
    type: file
    options: {path: /etc/grafana/dashboards}
