\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
SELECT try_as('int', '42', '"42"', '42.0', '4.2e1', '4200E-2', '" +042 "', '-0', '0e999999999999',
              '-2147483648', '42.5', '1e-999', '2147483648', '""', 'true', '"0x10"', '"1_000"', '[1]',
              '"1e"', '"."');
SELECT try_as('smallint', '32767', '32768');
SELECT try_as('bigint', '9223372036854775807', '-9223372036854775808', '9007199254740993.000',
              '9.223372036854775807e18', '92233720368547758070e-1', '9223372036854775808', '1e19',
              '1e999999999999', '1.00000000000000000000001');
SELECT try_as('numeric', '1.10', '"1.10"', '-12', '1e3', '1.5e-3', '0.000', '-0.0', '10000.0001',
              '4819502172698395092.0',
              '1234567890123456789012345678901234567890.123456789', '"NaN"', '"-Infinity"', '"1,5"',
              '"0x10"', '1e200000', 'false');
SELECT try_as('numeric(5,2)', '1.005', '7', '1000');
SELECT try_as('float8', '671.37', '"671.37"', '-0.0', '1e22', '0.1234567890123456789', '5e-324',
              '"nan"', '"Infinity"', '"-inf"', '1e999', '"1,5"', '"0x10"');
SELECT try_as('float4', '0.1', '16777217', '1e39');
SELECT try_as('boolean', 'true', 'false', '"true"', '"TRUE"', '1', '0', '1.0', '" yes"', '"off"', '"f"',
              '2', '""', '"o"', '"t\u0000"');
SELECT try_as('varchar(3)', '"abc"', '"ééé"', '"\u00e9"', '123', '"abcd"', '1234');
SELECT try_as('char(3)', '"a"', '"abcd"');
SELECT try_as('name', '"a"', '"' || repeat('x', 64) || '"');
SELECT try_as('uuid', '"cd613e30-d8f1-4adf-91b7-584a2265b1f5"', '"CD613E30D8F14ADF91B7584A2265B1F5"',
              '"{cd613e30-d8f1-4adf-91b7-584a2265b1f5}"', '"cd613e30-d8f1-4adf-91b7-584a2265b1fg"',
              '"cd613e30_d8f1-4adf-91b7-584a2265b1f5"', '""', '7');
SELECT try_as('json', '{"b": 1, "a": 1.0, "b": "\u0000"}', '"a\n"', '1e3', 'null', '[null]');
SELECT try_as('jsonb', '{"b": 1, "a": [1.0, {}, [], "\u00e9", {"c": null}], "b": true}', '"a\n"', '1e3',
              'null', '"{}"', '["\u0000"]');
SELECT try_as('bytea', '"AAH/"', '"AA=="', '"AAH\/\r\nAA=="', '""', '"AA"', '"AA==AAAA"', '"\\x00"',
              '"not base64!"', '1234');
SELECT try_as('int[]', '[1, "2", 3.0, null]', '[]', '[[1,2],[3,4]]', '[[],[]]', '[[1,2],[3]]', '[[1],2]',
              '[1,[2]]', '[[],[1]]', '[[1],null]', '[[[[[[[1]]]]]]]', '[1.5]', '"{1}"', '1');
SELECT try_as('text[]', '["a,b", "\"", null, "NULL", 1, {"a": 1}]');
SELECT try_as('jsonb[]', '[[1], {"a": 2}, 3]');
SELECT try_as('varchar(1)[]', '["a"]', '["ab"]');

-- Other types go through their input functions, and whatever those raise is the message's fault.
CREATE TYPE mood AS ENUM ('sad', 'glad');
SELECT try_as('mood', '"glad"', '"mad"');
SELECT try_as('inet', '"10.0.0.1/8"', '"10.0.0.256"');
SELECT try_as('interval', '"PT1H30M"', '"2 days"');
SELECT try_as('point', '"(1,2)"');
SELECT try_as('tsquery', '"a & b"', '"a & & b"');
CREATE DOMAIN small AS numeric(3,1) NOT NULL CHECK (VALUE < 10);
SELECT try_as('small', '"1.25"', '10', 'null');
SELECT try_as('small[]', '[1]', '[1, 10]', '[null]');
CREATE DOMAIN pair AS int[] CHECK (cardinality(VALUE) = 2);
SELECT try_as('pair', '[1, 2]', '[1]');
SELECT try_as('pair[]', '[[1, 2], [3, 4]]');
ROLLBACK;
