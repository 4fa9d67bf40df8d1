-- The catalog.  Only the extension's own code writes these tables, and users read them through
-- the views.  There are no foreign keys, which would make batches lock their stream's definition.

CREATE TABLE event_ingest.stream_definition (
    id               serial PRIMARY KEY,
    name             text COLLATE "C" NOT NULL UNIQUE,
    owner            regrole NOT NULL,
    generation       bigint NOT NULL DEFAULT 1,
    query            text NOT NULL,
    source           text,
    start_from       text NOT NULL DEFAULT 'earliest',
    workers          integer NOT NULL DEFAULT 1,
    shard            text,
    trigger_interval interval NOT NULL DEFAULT '100 ms',
    max_batch_events integer NOT NULL DEFAULT 50000,
    max_batch_bytes  bigint NOT NULL DEFAULT 33554432,
    batch_timeout    interval NOT NULL DEFAULT '5 min',
    latest_by        text[],
    idle_interval    interval,
    on_error         text,
    default_on_error text NOT NULL DEFAULT 'dead_letter',
    max_reject_ratio double precision NOT NULL DEFAULT 0.5,
    retry_after      interval[],
    on_data_loss     text NOT NULL DEFAULT 'stop',
    allowed_lateness interval NOT NULL DEFAULT '1 min',
    sla              interval NOT NULL DEFAULT '5 min',
    search_path      text,
    time_zone        text,
    group_id         text,
    group_server     text,
    rollup_query     text,
    rollup_schema    text
);
COMMENT ON TABLE event_ingest.stream_definition IS
    'Internal: each stream''s SQL and options. Every change raises its generation';

CREATE TABLE event_ingest.stream_run (
    stream_id       integer PRIMARY KEY,
    database_oid    oid NOT NULL,
    catalog_oid     oid NOT NULL,
    draining        boolean NOT NULL,
    failure_code    text,
    failure         text,
    public_failure  text,
    stuck_topic     text,
    stuck_partition integer,
    stuck_offset    bigint
);
COMMENT ON TABLE event_ingest.stream_run IS
    'Internal: the streams that are started. Not dumped, and void in a copy of the database';

CREATE TABLE event_ingest.stream_progress (
    stream_id    integer PRIMARY KEY,
    rows_written bigint NOT NULL DEFAULT 0,
    caught_up_to timestamptz,
    watermark    timestamptz,
    sla_breached boolean NOT NULL DEFAULT false,
    verdicts     integer NOT NULL DEFAULT 0
) WITH (fillfactor = 30);
COMMENT ON TABLE event_ingest.stream_progress IS
    'Internal: how far each stream has come, apart from its offsets';

CREATE TABLE event_ingest.stream_offset (
    stream_id          integer,
    topic              text COLLATE "C",
    partition          integer,
    next_offset        bigint NOT NULL,
    end_offset         bigint NOT NULL,
    subscribed         boolean NOT NULL,
    cluster_id         text NOT NULL,
    incarnation        integer NOT NULL,
    fingerprint_offset bigint NOT NULL,
    fingerprint        bigint NOT NULL,
    event_time         timestamptz,
    events             bigint NOT NULL DEFAULT 0,
    rows_written       bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (stream_id, topic, partition)
) WITH (fillfactor = 30);
COMMENT ON TABLE event_ingest.stream_offset IS
    'Internal: where each stream resumes in each partition, committed with its rows';

CREATE TABLE event_ingest.stream_dead_letter (
    id              bigserial PRIMARY KEY,
    stream_id       integer NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    partition       integer NOT NULL,
    incarnation     integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    kafka_timestamp timestamptz,
    key             bytea,
    value           bytea,
    headers         bytea[],
    error_code      text NOT NULL,
    error           text NOT NULL,
    attempts        integer NOT NULL DEFAULT 1,
    rejected_at     timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    retry_at        timestamptz
);
CREATE INDEX stream_dead_letter_due ON event_ingest.stream_dead_letter (stream_id, retry_at, id);
COMMENT ON TABLE event_ingest.stream_dead_letter IS
    'Internal: rejected messages, byte for byte. In headers, names and values alternate';

CREATE TABLE event_ingest.stream_history (
    stream_id     integer,
    id            bigserial,
    at            timestamptz NOT NULL DEFAULT pg_catalog.clock_timestamp(),
    kind          text NOT NULL,
    detail        text,
    public_detail text,
    PRIMARY KEY (stream_id, id)
);
COMMENT ON TABLE event_ingest.stream_history IS 'Internal: what has happened to each stream';

CREATE TABLE event_ingest.stream_latency (
    stream_id integer,
    minute    timestamptz,
    stage     text,
    events    bigint NOT NULL,
    p50_ms    double precision NOT NULL,
    p95_ms    double precision NOT NULL,
    p99_ms    double precision NOT NULL,
    max_ms    double precision NOT NULL,
    PRIMARY KEY (stream_id, minute, stage)
);
COMMENT ON TABLE event_ingest.stream_latency IS 'Internal: latency by minute and stage';

-- An owner that is gone would be dumped as a bare OID, which after a restore may be another role's.
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_definition',
    'WHERE owner IN (SELECT oid FROM pg_catalog.pg_roles)');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_definition_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_progress', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_offset', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_dead_letter', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_dead_letter_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_history', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_history_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('event_ingest.stream_latency', '');

CREATE FUNCTION event_ingest.group_of(stream text, chosen text) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce(chosen, 'event_ingest.' || pg_catalog.current_database()::text COLLATE "C" || '.' || stream);
COMMENT ON FUNCTION event_ingest.group_of IS
    'Internal: a stream''s consumer group. A copy of the database gets its own by default';

