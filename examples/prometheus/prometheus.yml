# Scrapes builtin:local, and evaluates the example alerts:
#   prometheus --config.file=examples/prometheus/prometheus.yml
global:
  scrape_interval: 10s
  evaluation_interval: 10s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: targets
    # Keeps each target's own job and instance: its service.name and service.instance.id.
    honor_labels: true
    static_configs:
      - targets: ["localhost:9464"]
  - job_name: otelcol-perf
    static_configs:
      - targets: ["localhost:8888"]
