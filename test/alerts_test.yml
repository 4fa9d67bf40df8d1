# When each of tools/monitoring/alerts.yml fires, for `promtool test rules`.

rule_files: [../tools/monitoring/alerts.yml]

tests:
  - name: only what lasts fires, but a failure does at once
    interval: 1m
    input_series:
      - {series: 'event_ingest_stream_sla_met{stream="blip"}', values: 1 0 0 1x20}
      - {series: 'event_ingest_stream_sla_met{stream="late"}', values: 1 0x9 1x12}
      - {series: 'event_ingest_state_current{stream="blip", state="failed"}', values: 0x23}
      - {series: 'event_ingest_state_current{stream="blip", state="retrying"}', values: 0 1 1 0x20}
      - {series: 'event_ingest_state_current{stream="late", state="retrying"}', values: 0 1x9 0x12}
      - {series: 'event_ingest_state_current{stream="broken", state="failed"}', values: 0 1 1 0x20}
      - {series: 'event_ingest_stream_dead_letters{stream="blip"}', values: 0 4x9 0x12}
      - {series: 'event_ingest_stream_dead_letters{stream="dirty"}', values: 0 4x19 0 0 0}
    promql_expr_test:
      - expr: &firing count by (alertname, stream) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: []
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="EventIngestFailed", stream="broken"}', value: 1}
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="EventIngestBehind", stream="late"}', value: 1}
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - {labels: '{alertname="EventIngestBehind", stream="late"}', value: 1}
          - {labels: '{alertname="EventIngestRetrying", stream="late"}', value: 1}
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="EventIngestDeadLetters", stream="dirty"}', value: 1}
      - expr: *firing
        eval_time: 22m
        exp_samples: []

  - name: silence is not taken for health
    interval: 1m
    input_series:
      - {series: 'event_ingest_stream_sla_met{stream="gone"}', values: 1 1 stale}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="EventIngestUnwatched"}', value: 1}
