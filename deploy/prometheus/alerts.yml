# After a crash, totals step back to the last commit. `increase` and `rate` would take that for a restart
# from zero and count the whole total again, so growth is measured from the least value in the window.
groups:
  - name: herdstream
    rules:
      - alert: HerdstreamDown
        expr: up{job="herdstream"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The service does not answer, or refuses the metrics token. Read its log.

      - alert: HerdstreamUnhealthy
        expr: herdstream_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The log cannot be written, or a partition has no worker. /v1/status names the cause.

      - alert: HerdstreamNotStoring
        expr: max(herdstream_checkpoint_age_seconds) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A partition has stopped committing. Look at the disk or the bucket.

      - alert: HerdstreamDataLost
        expr: herdstream_dead_letters_total{reason="log_gap"} > min_over_time(herdstream_dead_letters_total[1d])
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted messages before they were read. Raise its retention.

      - alert: HerdstreamEngineFailed
        expr: herdstream_dead_letters_total{reason="engine_failure"} > min_over_time(herdstream_dead_letters_total[1d])
        labels: {severity: warning}
        annotations:
          summary: An engine failed on some input, which is archived. `export dead_letters` has the error.

      - alert: HerdstreamLagging
        expr: max(herdstream_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The workers are over a minute behind. Add one.

      - alert: HerdstreamNoObservations
        expr: sum(changes(herdstream_observations_total[6h])) == 0 and sum(herdstream_observations_total offset 6h) > 0
        labels: {severity: warning}
        annotations:
          summary: No collar has been heard for six hours. Look at the gateways.

      - alert: HerdstreamInputRejected
        expr: sum(herdstream_dead_letters_total{reason=~"bad_.*"} - min_over_time(herdstream_dead_letters_total[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: Over ten messages in an hour could not be read. `export dead_letters` has each with its cause.

      - alert: HerdstreamManyFlagged
        expr: >-
          sum(herdstream_flagged_total - min_over_time(herdstream_flagged_total[1h]))
          > 100 + 0.2 * sum(herdstream_observations_total - min_over_time(herdstream_observations_total[1h]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of observations are flagged. `export fixes` and `export sample_flags` name the collars.

      - alert: HerdstreamUpkeepFailing
        expr: herdstream_upkeep_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Recomputation or compaction keeps failing. The service's log has the error.

      - alert: HerdstreamRecomputeBehind
        expr: herdstream_recompute_waiting > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: Late data have been waiting to be worked in for six hours on end.

      - alert: HerdstreamMixedModels
        expr: count by (kind) (herdstream_model_partitions) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers run different versions of a model. The log of one says why it cannot load the new one.

      - alert: HerdstreamIncidentsFailing
        expr: herdstream_incidents_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Alerts are not reaching the inbox, so nobody is told of them. /v1/status names the cause.

      - alert: HerdstreamCannotNotify
        expr: herdstream_recipients_failing > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A recipient of incidents cannot be reached. /v1/status names it, and `herdstream notify` tries it.
