global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The service speaks for its workers too.
  - job_name: herdstream
    authorization:
      credentials_file: /run/secrets/metrics_token
    static_configs:
      - targets: ["service:8000"]
