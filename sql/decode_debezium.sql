\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
SET LOCAL TimeZone = 'America/New_York';

-- Columns come from "after", or for a delete from "before".
CREATE DOMAIN label AS text NOT NULL;
CREATE FOREIGN TABLE t (
    id int NOT NULL, "Name" label, quantity int DEFAULT 1 CHECK (quantity > 0), token uuid,
    op text OPTIONS (metadata 'op'), lsn bigint OPTIONS (path '$root.source.lsn')
) SERVER bus OPTIONS (topic 't', envelope 'debezium');
SELECT try('t', '{"op":"r","before":null,"after":{"id":1,"name":"a"},"source":{"lsn":7}}',
           '{"schema":null,"payload":{"op":"u","before":{"id":1,"name":"a"},"after":{"id":2,"name":"b"}}}',
           '{"op":"d","before":{"id":1,"name":null},"after":null}',
           '{"op":"d","before":{"id":1,"name":"","quantity":0,"token":""}}',
           '{"op":"d","before":null}', '{"op":"t"}', '{"schema":null,"payload":null}', 'null');
SELECT try('t', '{"op":"c","after":{"id":1,"name":"a","quantity":0}}', '{"op":"c","after":{"name":"a"}}',
           '{"op":"c","after":{"other":1},"source":{"lsn":7}}', '{"op":"u","after":null}',
           '{"op":"m"}', '{"id":1}', '[]');

-- A truncate has nothing of the event before it.
SELECT d FROM unnest(ARRAY['{"op":"c","after":{"id":1,"name":"a"}}', '{"op":"t"}']) m,
     event_ingest.decode(NULL::t, m) d;

ALTER FOREIGN TABLE t OPTIONS (rows '$[*]');
ALTER FOREIGN TABLE t OPTIONS (DROP envelope);
SELECT try('t', '{}');
ALTER FOREIGN TABLE t DROP op, DROP lsn, DROP quantity;
SELECT try('t', '{"op":"c","after":{"id":1}}');

-- Values that did not change, in each of their forms.
CREATE FOREIGN TABLE big (
    id int, words text NOT NULL, blob bytea, doc jsonb, tags text[], ids uuid[], days date[],
    second int OPTIONS (path '$.days[1]'), pairs jsonb, unchanged text[] OPTIONS (metadata 'unchanged')
) SERVER bus OPTIONS (topic 't', envelope 'debezium');
SELECT jsonb_build_object('op', 'u', 'after', jsonb_build_object(
    'id', 1, 'Words', p, 'blob', encode(p::bytea, 'base64'), 'doc', p, 'tags', ARRAY[p],
    'ids', ARRAY['b68a35a7-17ad-35b3-af2a-ae46edb4545a'], 'pairs', jsonb_build_object(p, p),
    'days', ARRAY(SELECT ascii(c) FROM string_to_table(p, NULL) c))) AS update
FROM (VALUES ('__debezium_unavailable_value')) v (p) \gset
SELECT event_ingest.decode(NULL::big, :'update');
ALTER FOREIGN TABLE big ALTER days TYPE int[];
SELECT try('big', '{"op":"u","after":{"words":"__debezium_unavailable_value!","days":[95,95],"tags":["__debezium_unavailable_value","x"]}}');
ALTER FOREIGN TABLE big ADD length int GENERATED ALWAYS AS (length(words)) STORED;
SELECT outcome('big', :'update');
ALTER FOREIGN TABLE big DROP unchanged;
SELECT outcome('big', :'update');

-- Tries values of a field that has the given schema, or in an event that has none.
CREATE FUNCTION read_as(definition text, schema jsonb, VARIADIC members text[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    wrapper text = CASE WHEN schema IS NULL THEN '%s' ELSE format(
        '{"schema":{"fields":[{"field":"after","fields":[%s]}]},"payload":%%s}', schema || '{"field":"v"}') END;
BEGIN
    EXECUTE format($f$CREATE FOREIGN TABLE one (v %s) SERVER bus
                      OPTIONS (topic 't', envelope 'debezium')$f$, definition);
    RETURN QUERY SELECT m || ' => ' || outcome('one', convert_to(
        format(wrapper, '{"op":"c","after":{"v":' || m || '}}'), 'UTF8'), 'v') FROM unnest(members) m;
    DROP FOREIGN TABLE one;
END $$;
CREATE FUNCTION named(name text, parameters jsonb = NULL) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('name', 'io.debezium.' || name, 'parameters', parameters)
$$;

SELECT read_as('numeric', named('data.VariableScaleDecimal'), '{"scale":2,"value":"fQ=="}', '{"scale":2}');
SELECT read_as('numeric[]', jsonb_build_object('items', named('data.VariableScaleDecimal')),
               '[{"scale":1,"value":"Dw=="},null]');
SELECT read_as('numeric', '{"type":"string"}', '"1234"', '"NAN"', '"POSITIVE_INFINITY"', '"NEGATIVE_INFINITY"');
SELECT read_as('date', named('time.Date'), '20820', '-735160', '2146033979', '-2147472691');
SELECT read_as('timestamp', named('time.MicroTimestamp'), '1798859045123456', '9223372036854775807', '-9223372036854775808');
SELECT read_as('timestamp', '{"name":"org.apache.kafka.connect.data.Timestamp"}', '1798859045123', '9223372036825200000');
SELECT read_as('date', named('time.IsoDate'), '"2027-01-02Z"', '"-0043-03-15Z"', '"+5877611-06-21Z"');
SELECT read_as('timestamp', named('time.IsoTimestamp'), '"2027-01-02T03:04:05Z"', '"+12028-02-29T00:00:00Z"',
               '"+12027-02-29T00:00:00Z"', '"+300000-01-01T00:00:00Z"', '"-292275055-05-16T23:00:00Z"');
SELECT read_as('timestamp', named('time.ZonedTimestamp'), '"2027-01-02T03:04:05Z"');
SELECT read_as('interval', named('time.MicroDuration'), '90061000001', '-1500000');
SELECT read_as('bit(10)', named('data.Bits', '{"length":"10"}'), '"Jg=="', '"AQI="');
SELECT read_as('varbit', named('data.Bits', '{"length":"2147483647"}'), '"BQ=="');
SELECT read_as('jsonb', named('data.Json'), '"{\"a\": 1}"', '"null"', '"{"');
SELECT read_as('jsonb', '{"type":"string"}', '"{\"a\": 1}"');

-- Without a schema, what could mean two things needs a format.
SELECT read_as('numeric', NULL, '"BOI="', '"1234"', '"12.50"', '12.5', '{"scale":2,"value":"fQ=="}');
SELECT read_as($$numeric OPTIONS (format 'decimal(2)')$$, NULL, '"BOI="', '"1234"');
SELECT read_as($$numeric[] OPTIONS (format 'digits')$$, NULL, '["1234"]');
SELECT read_as('float8', NULL, '"Infinity"', '"NaN"');
SELECT read_as(type, NULL, '123456') FROM unnest('{date,time,interval}'::text[]) type;
SELECT read_as(type || $$ OPTIONS (format 'epoch_ms')$$, NULL, '123456')
FROM unnest('{timestamp,timestamptz,time,interval}'::text[]) type;
SELECT read_as('date', NULL, '"2027-01-02Z"');
SELECT read_as('time', NULL, '"03:04:05Z"');
SELECT read_as('jsonb[]', NULL, '["{\"a\": 1}"]');
SELECT read_as($$text OPTIONS (format 'decimal(2)')$$, NULL, '1');
SELECT read_as($$numeric OPTIONS (format 'decimal')$$, NULL, '1');
ROLLBACK;
