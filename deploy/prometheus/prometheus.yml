global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

# One job for each pipeline, named semel-...: the alerts and the dashboard group by job.
scrape_configs:
  - job_name: semel-dedup
    static_configs: [{targets: ["dedup:9464"]}]
  - job_name: semel-traffic
    static_configs: [{targets: ["traffic:9464"]}]
