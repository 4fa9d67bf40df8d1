CREATE FUNCTION event_ingest.handler() RETURNS pg_catalog.fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'event_ingest_handler';
COMMENT ON FUNCTION event_ingest.handler IS 'Handler of the foreign-data wrapper';

CREATE FUNCTION event_ingest.validator(text[], oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'event_ingest_validator';
COMMENT ON FUNCTION event_ingest.validator IS 'Checks the options of servers, user mappings, topic tables and their columns';

CREATE FOREIGN DATA WRAPPER event_ingest
    HANDLER event_ingest.handler VALIDATOR event_ingest.validator;
COMMENT ON FOREIGN DATA WRAPPER event_ingest IS 'Kafka topics as tables';

