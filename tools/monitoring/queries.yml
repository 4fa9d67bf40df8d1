# Metrics of event_ingest, for the option --extend.query-path of Prometheus's postgres exporter.
# Streams do not run on a standby, so one gives no metrics until it is promoted.

event_ingest_stream:
  query: |
    SELECT current_database() AS database, name AS stream, lag AS lag_events,
           extract(epoch FROM staleness)::float8 AS staleness_seconds,
           extract(epoch FROM sla)::float8 AS sla_seconds, sla_met::int,
           events AS events_total, rows_written AS rows_written_total, dead_letters
    FROM event_ingest.status JOIN event_ingest.streams USING (name)
    WHERE NOT pg_is_in_recovery()
  metrics:
    - database: {usage: LABEL}
    - stream: {usage: LABEL}
    - lag_events: {usage: GAUGE, description: Offsets that are yet to be committed}
    - staleness_seconds: {usage: GAUGE, description: Time since the stream was last caught up}
    - sla_seconds: {usage: GAUGE, description: The greatest acceptable staleness}
    - sla_met: {usage: GAUGE, description: 1 if the stream meets its SLA}
    - events_total: {usage: COUNTER, description: Messages consumed}
    - rows_written_total: {usage: COUNTER, description: Rows written by the stream's SQL}
    - dead_letters: {usage: GAUGE, description: Dead letters that are waiting}

event_ingest_state:
  query: |
    SELECT current_database() AS database, name AS stream, possible AS state,
           (possible = state)::int AS current
    FROM event_ingest.status,
         unnest('{stopped,starting,running,retrying,failed}'::text[]) AS possible
    WHERE NOT pg_is_in_recovery()
  metrics:
    - database: {usage: LABEL}
    - stream: {usage: LABEL}
    - state: {usage: LABEL}
    - current: {usage: GAUGE, description: 1 for the state that the stream is in}

event_ingest_partition:
  query: |
    SELECT current_database() AS database, stream, topic, partition, lag AS lag_events
    FROM event_ingest.partitions
    WHERE NOT pg_is_in_recovery()
  metrics:
    - database: {usage: LABEL}
    - stream: {usage: LABEL}
    - topic: {usage: LABEL}
    - partition: {usage: LABEL}
    - lag_events: {usage: GAUGE, description: Offsets that are yet to be committed}

event_ingest_latency:
  query: |
    SELECT current_database() AS database, stream, stage,
           p50_ms / 1000 AS p50_seconds, p95_ms / 1000 AS p95_seconds,
           p99_ms / 1000 AS p99_seconds, max_ms / 1000 AS max_seconds
    FROM event_ingest.latency
  metrics:
    - database: {usage: LABEL}
    - stream: {usage: LABEL}
    - stage: {usage: LABEL}
    - p50_seconds: {usage: GAUGE, description: Median of the last five minutes}
    - p95_seconds: {usage: GAUGE, description: 95th percentile of the last five minutes}
    - p99_seconds: {usage: GAUGE, description: 99th percentile of the last five minutes}
    - max_seconds: {usage: GAUGE, description: Maximum of the last five minutes}
