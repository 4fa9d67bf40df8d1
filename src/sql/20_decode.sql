-- Not strict, since the first argument is there for its type and a null message is a tombstone.
-- Volatile, as a column's DEFAULT may be.
CREATE FUNCTION event_ingest.decode(topic_table pg_catalog.anyelement, raw pg_catalog.text)
    RETURNS SETOF pg_catalog.anyelement
    LANGUAGE c ROWS 1 COST 100 AS 'MODULE_PATHNAME', 'event_ingest_decode_text';
COMMENT ON FUNCTION event_ingest.decode(pg_catalog.anyelement, pg_catalog.text)
    IS 'The rows that a topic table makes of one message, given as text';

CREATE FUNCTION event_ingest.decode(topic_table pg_catalog.anyelement, raw pg_catalog.bytea)
    RETURNS SETOF pg_catalog.anyelement
    LANGUAGE c ROWS 1 COST 100 AS 'MODULE_PATHNAME', 'event_ingest_decode_bytea';
COMMENT ON FUNCTION event_ingest.decode(pg_catalog.anyelement, pg_catalog.bytea)
    IS 'The rows that a topic table makes of one message, given as bytes';

