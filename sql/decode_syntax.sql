\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
CREATE FOREIGN TABLE t (n int, s text) SERVER bus OPTIONS (topic 't');

-- Layout, framing and oddities in unread members have no effect.
SELECT outcome('t', convert_to(E' {\r\n\t"s" : "x" ,\r\n "n" : 1\r\n}\r\n', 'UTF8'));
SELECT outcome('t', prefix || '{"n":1}')
FROM unnest(ARRAY['\xefbbbf', '\x0000000007', '\x0000000007efbbbf',
                  '\x01000102030405060708090a0b0c0d0e0f']::bytea[]) prefix;
SELECT try('t', '{"n":1,"a":"\u0000\ud800","b":1234567890123456789012345678901234567890,"c":1e999}',
           '{"n":1,"\u0000":[[],{},[{"a":[true,false,null]}]],"":-0.0E-0}');
SELECT outcome('t', '{"n":1,"\377":"\377"}');

-- What is not JSON is rejected, read or not.
SELECT try('t', '', ' ', 'hello', '{"n":1', '{"n":1,"s":"cut', '{"n":1,"s":"cut\', '{"n":1}x',
           '{"n":1}{"n":2}', '{"n":NaN}', '{"n":1,}', '{,"n":1}', '{"n" 1}', '{"n":}', '{n:1}',
           '{''n'':1}', '{"n":01}', '{"n":1.}', '{"n":+1}', '{"n":1 "s":2}', '{"n":1]',
           '{"n":1,"a":[1,]}', '{"n":1,"a":[1}}', '{"n":1,"a":{"b"}}', '{"n":1,"a":tru}',
           '{"n":1,"a":"\x"}', '{"n":1,"a":"\u12"}', '{"n":1,"a":True}');
SELECT outcome('t', m) FROM unnest(ARRAY['{"s":"a\012b"}', '{"n":1}\000', '{"n":\377}']::bytea[]) m;

-- Text.
SELECT try('t', '{"s":"\"\\\/\u00e9\u20AC\ud83d\ude00é"}', '{"s":""}', '{"s":"a\u0000"}',
           '{"s":"\ud83d"}', '{"s":"\ude00\ud83d"}', '{"s":{"a": [1, "\u0000"]}}', '{"s":1.50}',
           '{"s":true}');
SELECT s = E'\b\f\n\r\t' FROM event_ingest.decode(NULL::t, '{"s":"\b\f\n\r\t"}');
SELECT outcome('t', '{"s":"caf\351"}');
CREATE FOREIGN TABLE lenient (s text, j jsonb, raw text OPTIONS (metadata 'raw'))
    SERVER bus OPTIONS (topic 't', invalid_text 'replace');
SELECT try('lenient', '{"s":"a\u0000b\ud83dc\ud83d\u0041"}', '{"j":{"\u0000":"\udc00"}}');
SELECT outcome('lenient', '{"s":"caf\351 \342\202 \300\200 \360\237\230"}');

-- Limits.
SELECT outcome('t', convert_to('{"n":1,"a":' || repeat('[', n) || repeat(']', n) || '}', 'UTF8'))
FROM unnest(ARRAY[999, 1000, 1000000]) n;
SELECT outcome('t', convert_to('{"n":1}' || repeat(repeat(' ', 1024), 65536), 'UTF8'));
CREATE FOREIGN TABLE repeated (raw bytea OPTIONS (metadata 'raw'))
    SERVER bus OPTIONS (topic 't', rows '$[*]');
SELECT outcome('repeated', convert_to('[' || repeat('0,', 500000) || '0]', 'UTF8'));
CREATE FOREIGN TABLE swollen (j jsonb) SERVER bus OPTIONS (topic 't');
SELECT outcome('swollen', convert_to('{"j":[' || repeat('[],', 3000000) || '0]}', 'UTF8'), '1');

-- An error shows only the start of a long value.
SELECT outcome('t', convert_to('{"n":"' || repeat('é', 100000) || '"}', 'UTF8'));
CREATE FOREIGN TABLE address (a inet) SERVER bus OPTIONS (topic 't');
SELECT length(outcome('address', convert_to('{"a":"' || repeat('é', 100000) || '"}', 'UTF8')));
ROLLBACK;
