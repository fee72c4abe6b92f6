# `make deploy` makes the secrets in deploy/local/ and brings this up. See docs/deployment.md.
name: herdstream

x-container: &container
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # It rotates, so logs cannot fill the disk.

x-herdstream: &herdstream
  <<: *container
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  # Time for the last commit, even while requests to a dead broker run out.
  stop_grace_period: 90s

x-site: &site
  # The folder, not the file: an editor that replaces the file would cut a mount of it loose.
  type: bind
  source: ./deploy/local/site
  target: /etc/herdstream
  read_only: true
  bind:
    create_host_path: false

x-checks: &checks
  interval: 10s
  timeout: 10s
  retries: 3
  # The first start compiles the kernels, and Kafka checks its log after a power cut.
  start_period: 10m

services:
  kafka:
    <<: *container
    image: apache/kafka:4.1.1
    environment:
      CLUSTER_ID: aGVyZHN0cmVhbS1rYWZrYQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # With no replica to fall back on, a message must be on the disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_LOG_RETENTION_HOURS: 168
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    networks: [log]
    stop_grace_period: 90s
    healthcheck:
      <<: *checks
      # Kafka's own tools would start a JVM for each check.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]

  service:
    <<: *herdstream
    command: herdstream serve --host 0.0.0.0 --port 8000 --broker kafka:9092 --workers 0 --site /etc/herdstream/site.toml
    environment:
      HERDSTREAM_TOKEN_FILE: /run/secrets/admin_token
      HERDSTREAM_METRICS_TOKEN_FILE: /run/secrets/metrics_token
    env_file: [deploy/local/mqtt.env, deploy/local/service.env]
    secrets: [admin_token, metrics_token]
    volumes:
      - data:/var/lib/herdstream
      - *site
    networks: [default, log]
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      kafka: {condition: service_healthy}
      mosquitto: {condition: service_healthy}
    healthcheck:
      <<: *checks
      # This covers the workers too: it fails while any partition has none.
      test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]

  worker:
    <<: *herdstream
    command: herdstream worker --broker kafka:9092
    deploy:
      replicas: ${HERDSTREAM_WORKERS:-2}
    volumes:
      - data:/var/lib/herdstream
    networks: [log]
    depends_on:
      kafka: {condition: service_healthy}
      service: {condition: service_started}

  refit:
    <<: *herdstream
    command: herdstream refit --site /etc/herdstream/site.toml
    volumes:
      - data:/var/lib/herdstream
      - *site
    network_mode: none
    depends_on:
      service: {condition: service_healthy}

  mosquitto:
    <<: *container
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    command: sh /mosquitto/config/start.sh
    environment:
      XDG_CONFIG_HOME: /tmp/mosquitto
    env_file: [deploy/local/mqtt.env]
    tmpfs: ["/tmp/mosquitto:uid=1883,gid=1883,mode=0700"]
    volumes:
      - ./deploy/mosquitto:/mosquitto/config:ro
      - mosquitto:/mosquitto/data
    ports: ["127.0.0.1:1883:1883"]
    stop_grace_period: 30s
    healthcheck:
      <<: *checks
      test: [CMD, mosquitto_sub, -h, 127.0.0.1, -p, "1883", -t, health, -E]

  prometheus:
    <<: *container
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --web.listen-address=0.0.0.0:9090
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --storage.tsdb.retention.size=2GB
    secrets: [metrics_token]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *container
    image: grafana/grafana:12.3.1
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/herdstream.json
      GF_USERS_ALLOW_SIGN_UP: "false"
      # Each of these would otherwise reach out to the internet.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
    # Not a secret file: if Grafana could not read one, it would start with its default password.
    env_file: [deploy/local/grafana.env]
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  # Kafka asks for no password, so only the service and the workers share its network.
  log:
    internal: true

# A new volume takes its owner from the folder that it covers in the image.
volumes:
  data:
  kafka:
  mosquitto:
  prometheus:
  grafana:

secrets:
  admin_token:
    file: deploy/local/admin_token
  metrics_token:
    file: deploy/local/metrics_token
