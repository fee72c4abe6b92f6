# promtool test rules tests/deploy/alerts_test.yml
# Each case lists all that fires at a time, so it also shows that the other rules stay quiet.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a restart is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="herdstream"}', values: 1 0 1 1 0x5}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="HerdstreamDown"}', value: 1}]

  - name: a rebalance is not ill health
    interval: 1m
    input_series:
      - {series: 'herdstream_healthy', values: 1 0 0 1 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="HerdstreamUnhealthy"}', value: 1}]

  - name: an idle partition commits every ten minutes
    interval: 1m
    input_series:
      - {series: 'herdstream_checkpoint_age_seconds{partition="0"}', values: 0+60x10 0+60x30}
      - {series: 'herdstream_checkpoint_age_seconds{partition="1"}', values: 30x41}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: []
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="HerdstreamNotStoring"}', value: 1}]

  - name: one gap in the log is shown for a day
    interval: 1m
    input_series:
      - {series: 'herdstream_dead_letters_total{reason="log_gap"}', values: 0x5 1x1500}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="HerdstreamDataLost"}', value: 1}]
      - expr: *firing
        eval_time: 23h
        exp_samples: [{labels: '{alertname="HerdstreamDataLost"}', value: 1}]
      - expr: *firing
        eval_time: 25h
        exp_samples: []

  - name: an engine fails
    interval: 1m
    input_series:
      - {series: 'herdstream_dead_letters_total{reason="engine_failure"}', values: 2x5 3x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="HerdstreamEngineFailed"}', value: 1}]

  - name: a backlog that clears is not lag
    interval: 1m
    input_series:
      - {series: 'herdstream_lag_seconds{partition="0"}', values: 300-60x5 1x4 90x15}
      - {series: 'herdstream_lag_seconds{partition="1"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="HerdstreamLagging"}', value: 1}]

  - name: collars fall silent
    interval: 1m
    input_series:
      - {series: 'herdstream_observations_total{kind="fixes"}', values: 10+10x60 610x400}
      - {series: 'herdstream_observations_total{kind="samples"}', values: 0x461}
    promql_expr_test:
      - expr: *firing
        eval_time: 6h30m
        exp_samples: []
      - expr: *firing
        eval_time: 7h10m
        exp_samples: [{labels: '{alertname="HerdstreamNoObservations"}', value: 1}]

  - name: a site with no collars yet is not silent
    interval: 1m
    input_series:
      - {series: 'herdstream_observations_total{kind="fixes"}', values: 0x430}
    promql_expr_test:
      - expr: *firing
        eval_time: 7h
        exp_samples: []

  - name: input is rejected
    interval: 1m
    input_series:
      - {series: 'herdstream_dead_letters_total{reason="bad_row"}', values: 500+1x20}
      - {series: 'herdstream_dead_letters_total{reason="bad_input"}', values: 0+1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples: [{labels: '{alertname="HerdstreamInputRejected"}', value: 1}]

  - name: totals that step back after a crash are no news
    interval: 1m
    input_series:
      - {series: 'herdstream_dead_letters_total{reason="bad_row"}', values: 500x5 502 500 502x50}
      - {series: 'herdstream_flagged_total{reason="jump"}', values: 9000x5 9010 9000 9010x50}
      - {series: 'herdstream_observations_total{kind="fixes"}', values: 10000+10x58}
    promql_expr_test:
      - expr: *firing
        eval_time: 50m
        exp_samples: []

  - name: a tenth is flagged, and then a half
    interval: 1m
    input_series:
      - {series: 'herdstream_observations_total{kind="fixes"}', values: 0+100x180}
      - {series: 'herdstream_flagged_total{reason="jump"}', values: 0+10x90 950+50x89}
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples: []
      - expr: *firing
        eval_time: 170m
        exp_samples: [{labels: '{alertname="HerdstreamManyFlagged"}', value: 1}]

  - name: upkeep fails once, and then for good
    interval: 1m
    input_series:
      - {series: 'herdstream_upkeep_failing', values: 0 1x5 0 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="HerdstreamUpkeepFailing"}', value: 1}]

  - name: late data are worked in, and then are not
    interval: 1m
    input_series:
      - {series: 'herdstream_recompute_waiting', values: 3x100 0 3x400}
    promql_expr_test:
      - expr: *firing
        eval_time: 7h
        exp_samples: []
      - expr: *firing
        eval_time: 8h
        exp_samples: [{labels: '{alertname="HerdstreamRecomputeBehind"}', value: 1}]

  - name: one worker cannot load a new model
    interval: 1m
    input_series:
      - {series: 'herdstream_model_partitions{kind="activity", version="activity-1"}', values: 12x20 6x20}
      - {series: 'herdstream_model_partitions{kind="activity", version="activity-2"}', values: _x21 6x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="HerdstreamMixedModels"}', value: 1}]

  - name: a delivery that a retry makes good is no failure
    interval: 1m
    input_series:
      - {series: 'herdstream_recipients_failing', values: 0 1x4 0 2x30}
      - {series: 'herdstream_incidents_failing', values: 0 1 1 0x20 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="HerdstreamCannotNotify"}', value: 1}]
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - {labels: '{alertname="HerdstreamCannotNotify"}', value: 1}
          - {labels: '{alertname="HerdstreamIncidentsFailing"}', value: 1}
