apiVersion: 1
providers:
  - name: herdstream
    type: file
    disableDeletion: true
    options:
      path: /etc/grafana/provisioning/dashboards
