CREATE FUNCTION event_ingest.create_rollup(
    name             text,
    query            text,
    start_from       text DEFAULT NULL,
    workers          integer DEFAULT NULL,
    shard            text DEFAULT NULL,
    trigger_interval interval DEFAULT NULL,
    max_batch_events integer DEFAULT NULL,
    max_batch_bytes  anycompatible DEFAULT NULL::text,
    batch_timeout    interval DEFAULT NULL,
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
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_create_rollup';
COMMENT ON FUNCTION event_ingest.create_rollup IS
    'Makes a view of a SELECT ... GROUP BY over a topic table, and a stopped stream that keeps it current';

-- Volatile, so that the planner leaves it above the grouping.
CREATE FUNCTION event_ingest.rollup_fits(state regclass, batch record) RETURNS boolean
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'event_ingest_rollup_fits';
COMMENT ON FUNCTION event_ingest.rollup_fits IS
    'Internal: raises if a rollup''s query no longer gives the types of its table';

