CREATE FUNCTION event_ingest.validator(pg_catalog.text[], pg_catalog.oid) RETURNS pg_catalog.void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'event_ingest_validator';

CREATE FOREIGN DATA WRAPPER event_ingest VALIDATOR event_ingest.validator;

