\echo Use "CREATE EXTENSION event_ingest" to load this file. \quit

-- Made here rather than by the control file, which would adopt a schema that someone else owns.
CREATE SCHEMA event_ingest;
COMMENT ON SCHEMA event_ingest IS 'Calls and views of event_ingest';

