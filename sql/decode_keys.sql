\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
-- A column finds the key of its name, or failing that another spelling of it.
CREATE FOREIGN TABLE t (event_id int, id int) SERVER bus OPTIONS (topic 't');
SELECT try('t', '{"event_id":1}', '{"eventId":1}', '{"EventID":1}', '{"event-id":1}',
           '{"Event Id":1}', '{"\u0065ventId":1}', '{"_id":2,"id_":3,"eventId":1}',
           '{"eventId":2,"event_id":1,"EventID":3}', '{"eventId":2,"event_id":null}',
           '{"eventId":1,"EventID":2}', '{"eventId":1,"EventID":2,"eventId":3}',
           '{"eventId":1,"eventId":2}', '{"eventId":1,"\u0065ventId":2}', '{"id":1,"id":2}',
           '{"id":"bad","id":2}', '{"id":null}');

-- What one message taught the decoder does not leak into the next.
SELECT d FROM unnest(ARRAY['{"eventId":1,"id":2}', '{"id":3}', '{"EventID":4,"idx":5}',
                           '{"eventI":6,"id":7}', '{"id":8,"eventId":9}']) m,
     event_ingest.decode(NULL::t, m) d;

-- A message that the table does not describe.
SELECT try('t', '{}', '{"a":1,"b":{"id":1}}', '[{"id":1}]', '7', 'null', '"{\"id\":1}"',
           '{"a":0,"b":0,"c":0,"d":0,"e":0,"f":0,"g":0,"h":0,"i":0,"j":0,"k":0,"l":0,"m":0,"n":0}');
SELECT * FROM event_ingest.decode(NULL::t, '{"a":1}');
SELECT * FROM event_ingest.decode(NULL::t, '{"id":"x"}');

-- More keys than are remembered, and longer ones.
SELECT d FROM (SELECT '{' || string_agg(format('"k%s":0,', i), '') || '"' || repeat('x', 999)
                      || '":0,"eventId":1,"id":2}' AS m FROM generate_series(1, 5000) i) wide,
     event_ingest.decode(NULL::t, m) d;

-- Columns whose names differ only in spelling.
CREATE FOREIGN TABLE twins (e int, "E" int) SERVER bus OPTIONS (topic 't');
SELECT try('twins', '{"e":1,"E":2}', '{"E":2,"e":1}');

-- Paths are exact.
CREATE FOREIGN TABLE paths (
    id int OPTIONS (path '$.robot.id'),
    odd text OPTIONS (path '$.a.b[1]."odd key"'),
    first int OPTIONS (path '$.a.b[0]'),
    robot jsonb,
    n int
) SERVER bus OPTIONS (topic 't');
SELECT try('paths', '{"robot":{"id":7},"a":{"b":[1,{"odd key":"x"},3]}}', '{"Robot":{"id":7}}',
           '{"robot":{"ID":7}}', '{"robot":null}', '{"a":{"b":[]},"n":1}', '{"a":null}',
           '{"robot":{"id":7},"robot":{}}', '{"robot":7,"robot":{"id":8}}', '{"robot":7}',
           '{"robot":[{"id":7}]}', '{"a":{"b":{"0":1}}}');
CREATE FOREIGN TABLE whole (doc jsonb OPTIONS (path '$')) SERVER bus OPTIONS (topic 't');
SELECT try('whole', '{}', '[1, 2]', '"x"', 'null');
CREATE FOREIGN TABLE tuple (a int OPTIONS (path '$[0]'), b text OPTIONS (path '$[2]'))
    SERVER bus OPTIONS (topic 't');
SELECT try('tuple', '[1,2,"x"]', '[1]', '[]', '{"a":1}');

-- One row for each element.
CREATE FOREIGN TABLE records (n int NOT NULL, batch text OPTIONS (path '$root.batch'))
    SERVER bus OPTIONS (topic 't', rows '$.records[*]');
SELECT try('records', '{"records":[{"n":1},{"N":2}],"batch":"b"}', '{"records":[]}',
           '{"records":null}', '{"records":[{"n":1},{"n":"x"}]}', '{"records":[{"n":1},{"m":2}]}',
           '{"records":[{"n":1},2]}', '{"records":{"n":1}}', '{"Records":[]}', '[]',
           '{"records":[{"n":1}],"records":[{"n":2}]}', '{"records":[{"n":1}]} x');
CREATE FOREIGN TABLE scalars (n int OPTIONS (path '$'), raw text OPTIONS (metadata 'raw'))
    SERVER bus OPTIONS (topic 't', rows '$[*]');
SELECT try('scalars', '[1,null,"3"]', '{"n":1}');

-- A table that takes nothing from inside the value does not parse it.
CREATE FOREIGN TABLE plain (line text OPTIONS (metadata 'raw'), bytes bytea OPTIONS (metadata 'raw'))
    SERVER bus OPTIONS (topic 't');
SELECT try('plain', 'not JSON', '', NULL);

-- Tombstones.
SELECT try('t', NULL::text);
CREATE FOREIGN TABLE deletes (id int NOT NULL DEFAULT 5, raw text OPTIONS (metadata 'raw'),
                              gone boolean OPTIONS (metadata 'tombstone'))
    SERVER bus OPTIONS (topic 't');
SELECT try('deletes', '{"id":1}', NULL);

-- decode() knows nothing that Kafka would supply, and does not hold that against the message.
CREATE FOREIGN TABLE beside (
    n int,
    k int OPTIONS (key_path '$.id') NOT NULL,
    h text OPTIONS (header 'trace-id') DEFAULT 'none',
    o bigint OPTIONS (metadata 'offset') NOT NULL,
    hs jsonb OPTIONS (metadata 'headers')
) SERVER bus OPTIONS (topic 't');
SELECT try('beside', '{"n":1}');
ROLLBACK;
