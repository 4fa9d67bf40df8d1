-- Who may do what.  Anyone may call the functions, which check their callers themselves.

-- The installer's default privileges are meant for an application's tables.  Here SELECT would show
-- every stream's payloads, and TRIGGER would run code as a superuser.
DO $$
DECLARE
    role text;
BEGIN
    FOR role IN
        SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_catalog.pg_default_acl, pg_catalog.aclexplode(defaclacl)
        WHERE pg_catalog.pg_get_userbyid(defaclrole) = CURRENT_USER AND grantee <> defaclrole
    LOOP
        EXECUTE pg_catalog.format(
            'REVOKE ALL ON ALL TABLES IN SCHEMA event_ingest FROM %1$s;'
            'REVOKE ALL ON ALL SEQUENCES IN SCHEMA event_ingest FROM %1$s;'
            'REVOKE ALL ON SCHEMA event_ingest FROM %1$s', role);
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA event_ingest TO PUBLIC;
GRANT SELECT ON event_ingest.streams, event_ingest.partitions, event_ingest.status,
    event_ingest.batches, event_ingest.latency, event_ingest.latency_history, event_ingest.history,
    event_ingest.visible_dead_letter TO PUBLIC;
GRANT SELECT, UPDATE (value), DELETE ON event_ingest.dead_letters TO PUBLIC;

-- Privileges are not enough: pg_write_all_data has them all, and whoever can write a stream's
-- owner can run code as any role.
CREATE FUNCTION event_ingest.guard_catalog() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'event_ingest_guard_catalog';
COMMENT ON FUNCTION event_ingest.guard_catalog IS 'Internal: lets only its owner write the catalog';

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_catalog.pg_class
        WHERE relnamespace = 'event_ingest'::regnamespace AND relkind = 'r'
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s '
            'EXECUTE FUNCTION event_ingest.guard_catalog();'
            'ALTER TABLE %1$s ENABLE ALWAYS TRIGGER guard', relation);
    END LOOP;
END
$$;

-- A subscription fires only triggers on rows.
CREATE TRIGGER guard_rows AFTER INSERT OR UPDATE OR DELETE ON event_ingest.stream_definition
    FOR EACH ROW EXECUTE FUNCTION event_ingest.guard_catalog();
ALTER TABLE event_ingest.stream_definition ENABLE REPLICA TRIGGER guard_rows;

REVOKE ALL ON FUNCTION event_ingest.guard_catalog, event_ingest.change_dead_letter FROM PUBLIC;
