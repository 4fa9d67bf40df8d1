\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
-- Values are checked by the DDL.
SELECT try_as($$int OPTIONS (path 'a.b')$$, '1');
SELECT try_as($$int OPTIONS (path '$.a[*]')$$, '1');
SELECT try_as($$int OPTIONS (path '$.a[-1]')$$, '1');
SELECT try_as($$int OPTIONS (path '$.a[1.5]')$$, '1');
SELECT try_as($$int OPTIONS (path '$.a[0 to 1]')$$, '1');
SELECT try_as($$int OPTIONS (path '$.a ? (@ > 1)')$$, '1');
SELECT try_as($$int OPTIONS (path '$.trace-id')$$, '1');
SELECT try_as($$int OPTIONS (key_path '$other.a')$$, '1');
SELECT try_as($$int OPTIONS (path '$.a', header 'a')$$, '1');
SELECT try_as($$int OPTIONS (metadata 'ofset')$$, '1');
SELECT try_as($$date OPTIONS (metadata 'timestamp', format 'epoch_s')$$, '1');
SELECT try_as($$date OPTIONS (format 'epoch_millis')$$, '1');
SELECT try_as($$date OPTIONS (format 'HH24:MI')$$, '1');
SELECT try_as($$date OPTIONS (format 'yyyy-MM-dd HH:mm')$$, '1');
SELECT try_as($$date OPTIONS (format 'iso8601')$$, '1');
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't', rows '$.records');
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't', rows '$.a[*].b[*]');
\set VERBOSITY terse
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't', format 'xml');
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't', envelope 'soap');
\set VERBOSITY default
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't', invalid_text 'drop');

-- What depends on a column's type is checked when the table is read.
SELECT try_as($$uuid OPTIONS (metadata 'offset')$$, '1');
SELECT try_as($$jsonb OPTIONS (metadata 'raw')$$, '1');
SELECT try_as($$int OPTIONS (format 'epoch_s')$$, '1');
CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic 't', event_time 'n');
SELECT try('t', '{"n":1}');
ALTER FOREIGN TABLE t OPTIONS (SET event_time 'missing');
SELECT try('t', '{"n":1}');
ALTER FOREIGN TABLE t ADD missing date;
SELECT try('t', '{"n":1}');

-- Only a topic table says how to decode.
SELECT event_ingest.decode(NULL::pg_class, '{}');
SELECT event_ingest.decode(1, '{}');
CREATE FOREIGN DATA WRAPPER other;
CREATE SERVER other FOREIGN DATA WRAPPER other;
CREATE FOREIGN TABLE stranger (n int) SERVER other;
SELECT event_ingest.decode(NULL::stranger, '{}');
ROLLBACK;
