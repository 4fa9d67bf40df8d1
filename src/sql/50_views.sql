-- The views.  Counts come from the tables, under the reader's snapshot, so that they agree with the
-- rows that the reader sees in a stream's targets.

CREATE FUNCTION event_ingest.live_status(
    stream_id integer, OUT state text, OUT reason text, OUT caught_up_to timestamptz,
    OUT staleness interval, OUT sla_met boolean, OUT events_per_second double precision
) RETURNS SETOF record LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'event_ingest_live_status';
COMMENT ON FUNCTION event_ingest.live_status IS 'Internal: what its workers say of a stream';

CREATE FUNCTION event_ingest.live_breach(stream_id integer, OUT at timestamptz, OUT detail text)
    RETURNS SETOF record LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'event_ingest_live_breach';
COMMENT ON FUNCTION event_ingest.live_breach IS 'Internal: the breach of its SLA that a stream is in';

CREATE FUNCTION event_ingest.live_partitions(
    stream_id integer, OUT topic text, OUT partition integer, OUT end_offset bigint, OUT pid integer
) RETURNS SETOF record LANGUAGE c STRICT ROWS 10
    AS 'MODULE_PATHNAME', 'event_ingest_live_partitions';
COMMENT ON FUNCTION event_ingest.live_partitions IS 'Internal: what its workers say of its partitions';

CREATE FUNCTION event_ingest.live_batches(
    stream_id integer, OUT pid integer, OUT committed_at timestamptz, OUT events bigint,
    OUT bytes bigint, OUT rows_written bigint, OUT rejected bigint, OUT decode_ms double precision,
    OUT query_ms double precision, OUT commit_ms double precision
) RETURNS SETOF record LANGUAGE c STRICT ROWS 100 AS 'MODULE_PATHNAME', 'event_ingest_live_batches';
COMMENT ON FUNCTION event_ingest.live_batches IS 'Internal: a stream''s recent batches';

CREATE FUNCTION event_ingest.live_latency(
    stream_id integer, by_minute boolean, OUT minute timestamptz, OUT stage text, OUT events bigint,
    OUT p50_ms double precision, OUT p95_ms double precision, OUT p99_ms double precision,
    OUT max_ms double precision
) RETURNS SETOF record LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'event_ingest_live_latency';
COMMENT ON FUNCTION event_ingest.live_latency IS 'Internal: a stream''s recent latencies';

CREATE VIEW event_ingest.visible_stream WITH (security_barrier) AS
SELECT d.*, pg_catalog.pg_has_role(d.owner, 'USAGE') AS owned
FROM event_ingest.stream_definition d
WHERE pg_catalog.pg_has_role(d.owner, 'USAGE') OR pg_catalog.pg_has_role('pg_monitor', 'USAGE');
COMMENT ON VIEW event_ingest.visible_stream IS 'Internal: the streams that the reader may watch';

CREATE VIEW event_ingest.streams WITH (security_barrier) AS
SELECT name, pg_catalog.pg_get_userbyid(owner) AS owner, source, query, start_from, workers, shard,
       trigger_interval, max_batch_events, max_batch_bytes, batch_timeout, latest_by, idle_interval,
       coalesce(on_error, default_on_error) AS on_error, max_reject_ratio, retry_after, on_data_loss,
       allowed_lateness, sla, search_path, time_zone,
       event_ingest.group_of(name, group_id) AS group_id, rollup_query
FROM event_ingest.visible_stream
ORDER BY name;
COMMENT ON VIEW event_ingest.streams IS 'Each stream''s SQL and options';

CREATE VIEW event_ingest.partitions WITH (security_barrier) AS
SELECT s.name AS stream, p.topic, p.partition, p.next_offset, p.end_offset,
       p.end_offset - p.next_offset AS lag, p.pid
FROM event_ingest.visible_stream s,
LATERAL (SELECT o.topic, o.partition, o.next_offset, l.pid,
                greatest(o.next_offset, o.end_offset, l.end_offset) AS end_offset
         FROM event_ingest.stream_offset o
         LEFT JOIN event_ingest.live_partitions(s.id) l USING (topic, partition)
         WHERE o.stream_id = s.id AND o.subscribed
         OFFSET 0) p
ORDER BY s.name, p.topic, p.partition;
COMMENT ON VIEW event_ingest.partitions IS 'Where each stream is in each partition';

CREATE VIEW event_ingest.status WITH (security_barrier) AS
SELECT s.name,
       l.state,
       (SELECT pg_catalog.sum(p.lag) FROM event_ingest.partitions p WHERE p.stream = s.name)::bigint AS lag,
       l.staleness::interval(3),
       l.sla_met,
       pg_catalog.round(l.events_per_second::numeric, 1)::double precision AS events_per_second,
       coalesce(o.events, 0)::bigint AS events,
       coalesce(o.rows_written, 0)::bigint + g.rows_written AS rows_written,
       (SELECT pg_catalog.count(*) FROM event_ingest.stream_dead_letter d WHERE d.stream_id = s.id)
           AS dead_letters,
       l.caught_up_to,
       o.last_event_time,
       l.reason
FROM event_ingest.visible_stream s
JOIN event_ingest.stream_progress g ON g.stream_id = s.id,
LATERAL event_ingest.live_status(s.id) l,
LATERAL (SELECT pg_catalog.sum(events) AS events, pg_catalog.sum(rows_written) AS rows_written,
                pg_catalog.max(event_time) AS last_event_time
         FROM event_ingest.stream_offset WHERE stream_id = s.id) o
ORDER BY s.name;
COMMENT ON VIEW event_ingest.status IS 'How each stream is doing';

CREATE VIEW event_ingest.batches WITH (security_barrier) AS
SELECT s.name AS stream, b.*
FROM event_ingest.visible_stream s, LATERAL event_ingest.live_batches(s.id) b
ORDER BY s.name, b.committed_at;
COMMENT ON VIEW event_ingest.batches IS 'Each stream''s last 200 batches';

CREATE VIEW event_ingest.latency WITH (security_barrier) AS
SELECT s.name AS stream, l.stage, l.events, l.p50_ms, l.p95_ms, l.p99_ms, l.max_ms
FROM event_ingest.visible_stream s, LATERAL event_ingest.live_latency(s.id, false) WITH ORDINALITY l
ORDER BY s.name, l.ordinality;
COMMENT ON VIEW event_ingest.latency IS 'Where the events of the last five minutes spent their time';

-- The table may be a second behind shared memory.
CREATE VIEW event_ingest.latency_history WITH (security_barrier) AS
SELECT s.name AS stream, m.*
FROM event_ingest.visible_stream s,
LATERAL (SELECT DISTINCT ON (minute, stage) *
         FROM (SELECT minute, stage, events, p50_ms, p95_ms, p99_ms, max_ms
               FROM event_ingest.stream_latency WHERE stream_id = s.id
               UNION ALL
               SELECT * FROM event_ingest.live_latency(s.id, true)) both_places
         WHERE minute >= pg_catalog.now() - interval '48 hours'
         ORDER BY minute, stage, events DESC) m
ORDER BY s.name, m.minute, pg_catalog.array_position(
    '{upstream,broker,buffer,process,commit,total,end_to_end}', m.stage);
COMMENT ON VIEW event_ingest.latency_history IS 'The same for each minute of the last 48 hours';

CREATE VIEW event_ingest.history WITH (security_barrier) AS
SELECT s.name AS stream, h.at, h.kind,
       CASE WHEN s.owned THEN h.detail ELSE coalesce(h.public_detail, h.detail) END AS detail
FROM event_ingest.visible_stream s,
LATERAL (SELECT id, at, kind, detail, public_detail
         FROM event_ingest.stream_history WHERE stream_id = s.id
         UNION ALL
         SELECT NULL, at, 'sla_breached', detail, NULL FROM event_ingest.live_breach(s.id)
         WHERE NOT (SELECT sla_breached FROM event_ingest.stream_progress WHERE stream_id = s.id)) h
ORDER BY h.at, h.id;
COMMENT ON VIEW event_ingest.history IS 'What has happened to each stream';

