# Prometheus alert rules over the metrics of queries.yml.

groups:
  - name: event_ingest
    rules:
      - alert: EventIngestBehind
        expr: event_ingest_stream_sla_met == 0
        # Long enough for a new stream to hear from its brokers.
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Stream {{ $labels.stream }} in {{ $labels.database }} misses its SLA
          description: See its state and reason in event_ingest.status, then event_ingest.latency.

      - alert: EventIngestFailed
        expr: event_ingest_state_current{state="failed"} == 1
        labels:
          severity: critical
        annotations:
          summary: Stream {{ $labels.stream }} in {{ $labels.database }} has failed
          description: Do what its reason in event_ingest.status says, then call start_stream.

      - alert: EventIngestRetrying
        expr: event_ingest_state_current{state="retrying"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Stream {{ $labels.stream }} in {{ $labels.database }} keeps retrying
          description: Its reason in event_ingest.status names the obstacle.

      - alert: EventIngestDeadLetters
        expr: event_ingest_stream_dead_letters > 0
        # Leaves time for retry_after to clear them.
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Stream {{ $labels.stream }} in {{ $labels.database }} has dead letters
          description: "{{ $value }} are waiting in event_ingest.dead_letters. Replay or delete them."

      - alert: EventIngestUnwatched
        expr: absent(event_ingest_stream_sla_met)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No stream of event_ingest is being monitored
          description: Check the exporter, its connection, and that its role has pg_monitor.
