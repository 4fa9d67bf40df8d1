-- The management calls.  An option that is NULL is one that was not given; the defaults are those of
-- stream_definition.  max_batch_bytes takes a number or a size such as '32 MB'.

CREATE FUNCTION event_ingest.create_stream(
    name             text,
    query            text,
    source           regclass DEFAULT NULL,
    start_from       text DEFAULT NULL,
    workers          integer DEFAULT NULL,
    shard            text DEFAULT NULL,
    trigger_interval interval DEFAULT NULL,
    max_batch_events integer DEFAULT NULL,
    max_batch_bytes  anycompatible DEFAULT NULL::text,
    batch_timeout    interval DEFAULT NULL,
    latest_by        text[] DEFAULT NULL,
    idle_interval    interval DEFAULT NULL,
    on_error         text DEFAULT NULL,
    max_reject_ratio double precision DEFAULT NULL,
    retry_after      interval[] DEFAULT NULL,
    on_data_loss     text DEFAULT NULL,
    allowed_lateness interval DEFAULT NULL,
    sla              interval DEFAULT NULL,
    search_path      text DEFAULT NULL,
    time_zone        text DEFAULT NULL,
    group_id         text DEFAULT NULL,
    or_replace       boolean DEFAULT false
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_create_stream';
COMMENT ON FUNCTION event_ingest.create_stream IS
    'Checks and stores SQL over a topic table as a stream, which is stopped';

CREATE FUNCTION event_ingest.alter_stream(
    name             text,
    query            text DEFAULT NULL,
    source           regclass DEFAULT NULL,
    start_from       text DEFAULT NULL,
    workers          integer DEFAULT NULL,
    shard            text DEFAULT NULL,
    trigger_interval interval DEFAULT NULL,
    max_batch_events integer DEFAULT NULL,
    max_batch_bytes  anycompatible DEFAULT NULL::text,
    batch_timeout    interval DEFAULT NULL,
    latest_by        text[] DEFAULT NULL,
    idle_interval    interval DEFAULT NULL,
    on_error         text DEFAULT NULL,
    max_reject_ratio double precision DEFAULT NULL,
    retry_after      interval[] DEFAULT NULL,
    on_data_loss     text DEFAULT NULL,
    allowed_lateness interval DEFAULT NULL,
    sla              interval DEFAULT NULL,
    search_path      text DEFAULT NULL,
    time_zone        text DEFAULT NULL,
    group_id         text DEFAULT NULL,
    owner            name DEFAULT NULL,
    reset            text[] DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_alter_stream';
COMMENT ON FUNCTION event_ingest.alter_stream IS
    'Changes a stream''s SQL, owner or options, and keeps its offsets';

CREATE FUNCTION event_ingest.drop_stream(
    name text, if_exists boolean DEFAULT false, force boolean DEFAULT false
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_drop_stream';
COMMENT ON FUNCTION event_ingest.drop_stream IS
    'Removes a stream with its offsets, and with force its dead letters';

CREATE FUNCTION event_ingest.start_stream(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_start_stream';
COMMENT ON FUNCTION event_ingest.start_stream IS 'Runs a stream until it is stopped, across restarts';

CREATE FUNCTION event_ingest.stop_stream(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_stop_stream';
COMMENT ON FUNCTION event_ingest.stop_stream IS 'Once this commits, no further batch does';

CREATE FUNCTION event_ingest.seek_stream(
    name text, to_position text, topic text DEFAULT NULL, partition integer DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_seek_stream';
COMMENT ON FUNCTION event_ingest.seek_stream IS
    'Moves a stream to ''earliest'', ''latest'', a timestamp or an offset';

CREATE FUNCTION event_ingest.replay_dead_letters(name text, ids bigint[] DEFAULT NULL) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_replay_dead_letters';
COMMENT ON FUNCTION event_ingest.replay_dead_letters IS
    'Has a stream run its dead letters again, and returns how many';

CREATE FUNCTION event_ingest.skip_event(name text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_skip_event';
COMMENT ON FUNCTION event_ingest.skip_event IS
    'Makes a dead letter of the event that a stream is stuck on';

CREATE PROCEDURE event_ingest.wait_for(name text, timeout interval DEFAULT '1 min')
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_wait_for';
COMMENT ON PROCEDURE event_ingest.wait_for IS
    'Returns once a stream has committed all that was published before the call';

CREATE PROCEDURE event_ingest.run_stream(name text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_run_stream';
COMMENT ON PROCEDURE event_ingest.run_stream IS
    'Runs a stopped stream to the present end of its topics, and stops it';

CREATE FUNCTION event_ingest.watermark(name text) RETURNS timestamptz
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'event_ingest_watermark';
COMMENT ON FUNCTION event_ingest.watermark IS
    'The event time before which a stream expects nothing more';

