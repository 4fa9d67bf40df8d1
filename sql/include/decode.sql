-- Opens a transaction for a decode_* test to roll back, with a server and two ways to try messages.
\set ON_ERROR_ROLLBACK on
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
\pset null NULL
BEGIN;
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, MDY';
SET LOCAL IntervalStyle = 'postgres';
CREATE SERVER bus FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers 'localhost:9092');

-- A message's rows, or its error.
CREATE FUNCTION outcome(topic_table regclass, message bytea, shown text = 'd') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    result text;
    detail text;
    hint text;
    column_name text;
BEGIN
    EXECUTE format('SELECT string_agg(coalesce(%s::text, ''NULL''), '' '')
                    FROM event_ingest.decode(NULL::%s, $1) d', shown, topic_table)
        INTO result USING message;
    RETURN coalesce(result, 'no rows');
EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT,
                            column_name = COLUMN_NAME;
    RETURN concat_ws(' ', SQLSTATE, '[' || nullif(column_name, '') || ']', detail)
        || coalesce(E'\n    HINT: ' || nullif(hint, ''), '');
END $$;

CREATE FUNCTION try(topic_table regclass, VARIADIC messages text[]) RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT concat(m, ' => ', outcome(topic_table, convert_to(m, 'UTF8'))) FROM unnest(messages) m
$$;

-- Tries JSON values in a column with the given type and options.
CREATE FUNCTION try_as(definition text, VARIADIC members text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE one (v %s) SERVER bus OPTIONS (topic ''t'')', definition);
    RETURN QUERY SELECT m || ' => ' || outcome('one', convert_to('{"v":' || m || '}', 'UTF8'), 'v')
                 FROM unnest(members) m;
    DROP FOREIGN TABLE one;
END $$;
