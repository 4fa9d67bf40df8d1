CREATE FUNCTION event_ingest.headers_to_jsonb(bytea[]) RETURNS jsonb
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'event_ingest_headers_to_jsonb';
COMMENT ON FUNCTION event_ingest.headers_to_jsonb IS 'Internal: a dead letter''s headers as an object';

CREATE VIEW event_ingest.visible_dead_letter WITH (security_barrier) AS
SELECT d.id, s.name AS stream, d.topic, d.partition, d.kafka_offset, d.kafka_timestamp,
       CASE WHEN s.owned THEN d.key END AS key,
       CASE WHEN s.owned THEN d.value END AS value,
       CASE WHEN s.owned THEN event_ingest.headers_to_jsonb(coalesce(d.headers, '{}')) END AS headers,
       d.error_code,
       CASE WHEN s.owned THEN d.error END AS error,
       d.attempts, d.rejected_at, d.retry_at
FROM event_ingest.visible_stream s JOIN event_ingest.stream_dead_letter d ON d.stream_id = s.id;
COMMENT ON VIEW event_ingest.visible_dead_letter IS 'Internal: what the view dead_letters shows';

-- Whoever may delete from a view may LOCK it and every table under it, which would let any role
-- halt all streams.  LOCK does not look into a function, though the planner does.
CREATE FUNCTION event_ingest.visible_dead_letters() RETURNS SETOF event_ingest.visible_dead_letter
    LANGUAGE sql STABLE AS 'SELECT * FROM event_ingest.visible_dead_letter';
COMMENT ON FUNCTION event_ingest.visible_dead_letters IS 'Internal: hides the catalog from LOCK';

CREATE VIEW event_ingest.dead_letters AS SELECT * FROM event_ingest.visible_dead_letters();
COMMENT ON VIEW event_ingest.dead_letters IS
    'Rejected messages. A stream''s owner may update their value, and delete them';

CREATE FUNCTION event_ingest.change_dead_letter() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_change_dead_letter';
COMMENT ON FUNCTION event_ingest.change_dead_letter IS 'Internal: edits or deletes a dead letter';

CREATE TRIGGER change INSTEAD OF UPDATE OR DELETE ON event_ingest.dead_letters
    FOR EACH ROW EXECUTE FUNCTION event_ingest.change_dead_letter();

