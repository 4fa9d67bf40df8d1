\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't');
SELECT try('t', '{"schema":null,"payload":{"n":1}}');
ALTER FOREIGN TABLE t OPTIONS (envelope 'connect');
SELECT try('t', '{"schema":{"type":"struct"},"payload":{"n":1}}', '{"payload":{"n":1},"schema":null}',
           '{"schema":null,"payload":null}', '{"schema":{"fields":[1,{"field":2}]},"payload":{"n":1}}',
           '{"n":1}', '{"schema":null,"payload":7}');

-- A message whose one field, "v", has the given schema and value.
CREATE FUNCTION wrap(schema jsonb, value text) RETURNS text LANGUAGE sql AS $$
    SELECT format('{"schema":{"type":"struct","fields":[%s]},"payload":{"v":%s}}',
                  schema || '{"field":"v"}', value)
$$;
CREATE FUNCTION logical(name text, scale int = NULL) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('name', 'org.apache.kafka.connect.data.' || name,
                              'parameters', jsonb_build_object('scale', scale::text))
$$;
CREATE FUNCTION read_as(definition text, schema jsonb, VARIADIC members text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($f$CREATE FOREIGN TABLE one ("V" %s) SERVER bus
                      OPTIONS (topic 't', envelope 'connect')$f$, definition);
    RETURN QUERY SELECT m || ' => ' || outcome('one', convert_to(wrap(schema, m), 'UTF8'), '"V"')
                 FROM unnest(members) m;
    DROP FOREIGN TABLE one;
END $$;

SET LOCAL TimeZone = 'America/New_York';
SELECT read_as('numeric', logical('Decimal', 2), '"MDk="', '"z8c="', '"AA=="', '"/w=="', '"gA=="', '"1234"',
               '"AQAAAAAAAAAAAAAAAA=="', '12.5', 'null', '""', '"1.5"');
SELECT read_as('numeric', logical('Decimal', -2), '"AQ=="');
SELECT read_as('numeric', logical('Decimal'), '"AQ=="');
SELECT read_as(type, logical('Decimal', 2), '"MDk="') FROM unnest('{text,float8,int,jsonb}'::text[]) type;
SELECT read_as(type, logical('Date'), '20820') FROM unnest('{date,timestamp,text,int}'::text[]) type;
SELECT read_as(type, logical('Timestamp'), '1798761600123')
FROM unnest(ARRAY['timestamptz', 'timestamp', 'date', 'text', 'bigint',
                  $$timestamptz OPTIONS (format 'epoch_s')$$]) type;
SELECT read_as(type, logical('Time'), '3723004') FROM unnest('{time,interval,timestamptz}'::text[]) type;
SELECT read_as('timestamp', '{"name":"io.debezium.time.MicroTimestamp"}', '1798761600123456');
SELECT read_as('timestamptz', '{"type":"int64"}', '1798761600123');

-- Units reach into arrays, structs, maps and rows.
SELECT read_as('numeric[]', jsonb_build_object('items', logical('Decimal', 1)), '["AQ==", null]');
SELECT read_as($$date OPTIONS (path '$.v[1]')$$, jsonb_build_object('items', logical('Date')), '[0, 1]');
SELECT read_as($$date OPTIONS (path '$.v.k')$$, jsonb_build_object('values', logical('Date')), '{"k": 1}');
CREATE FOREIGN TABLE days (day date) SERVER bus OPTIONS (topic 't', envelope 'connect', rows '$.v[*]');
SELECT d FROM event_ingest.decode(NULL::days, wrap(
    jsonb_build_object('items', jsonb_build_object('fields', ARRAY[logical('Date') || '{"field":"day"}'])),
    '[{"day":1},{"day":2}]')) d;

-- Each message is read by its own schema.
CREATE FOREIGN TABLE mixed (v numeric) SERVER bus OPTIONS (topic 't', envelope 'connect');
SELECT v FROM unnest(ARRAY[logical('Decimal', 1), logical('Decimal', 3), '{"type":"string"}']) schema,
     event_ingest.decode(NULL::mixed, wrap(schema, '"1234"'));
ROLLBACK;
