\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
CREATE DOMAIN label AS text DEFAULT 'unlabelled';
CREATE SEQUENCE serials;
CREATE FOREIGN TABLE t (
    dropped text,
    level text NOT NULL,
    size int DEFAULT 3 CONSTRAINT positive CHECK (size > 0),
    label label,
    serial bigint DEFAULT nextval('serials'),
    doubled text GENERATED ALWAYS AS (repeat(level, 2)) STORED CHECK (doubled <> 'xx'),
    CONSTRAINT divisible CHECK (12 / (size - 7) <> 0 OR level = 'any')
) SERVER bus OPTIONS (topic 't');
ALTER FOREIGN TABLE t DROP COLUMN dropped;
SELECT try('t', '{"level":"a"}', '{"level":"a","size":null,"label":null,"dropped":1,"doubled":"no"}',
           '{"level":null}', '{"size":1}', '{"levle":"a"}', '{"level":"a","size":0}',
           '{"level":"a","size":99}', '{"level":"a","size":7}', '{"level":"x"}');

-- A DEFAULT makes any object acceptable, and its failure is not the message's.
CREATE FOREIGN TABLE defaults (n int DEFAULT 1, m int) SERVER bus OPTIONS (topic 't');
SELECT try('defaults', '{}', '[]');
ALTER FOREIGN TABLE defaults ALTER n SET DEFAULT 1 / (random() * 0)::int;
SELECT * FROM event_ingest.decode(NULL::defaults, '{}');
CREATE DOMAIN required AS int NOT NULL;
CREATE FOREIGN TABLE domains (n required, m int) SERVER bus OPTIONS (topic 't');
SELECT try('domains', '{"m":1}');

-- A function in a CHECK rejects with class 22, and passes on what is no message's fault.
CREATE FUNCTION raise(code text) RETURNS boolean LANGUAGE plpgsql
    AS $$ BEGIN RAISE 'raised %', code USING ERRCODE = code; END $$;
CREATE DOMAIN raising AS text CHECK (VALUE IS NULL OR raise(VALUE));
CREATE FOREIGN TABLE checked (c text CHECK (c IS NULL OR raise(c)), d raising)
    SERVER bus OPTIONS (topic 't');
SELECT try('checked', '{"c":"22023"}', '{"c":"P0001"}', '{"d":"P0001"}');
SELECT try('checked', '{"c":"08006"}');
SELECT try('checked', '{"d":"42P01"}');

-- Defaults and checks run with the caller's rights.
CREATE ROLE regress_decoder;
CREATE FOREIGN TABLE who (n int, name text DEFAULT current_user) SERVER bus OPTIONS (topic 't');
REVOKE EXECUTE ON FUNCTION raise FROM PUBLIC;
SET LOCAL ROLE regress_decoder;
SELECT * FROM event_ingest.decode(NULL::who, '{"n":1}');
SELECT * FROM event_ingest.decode(NULL::t, '{"level":"a"}');
SELECT * FROM event_ingest.decode(NULL::checked, '{"c":"22023"}');
RESET ROLE;

-- decode() in a select list, stopped early, and after the table has changed.
CREATE FOREIGN TABLE many (n int) SERVER bus OPTIONS (topic 't', rows '$[*]');
SELECT event_ingest.decode(NULL::many, '[{"n":1},{"n":2}]');
SELECT (SELECT event_ingest.decode(NULL::many, m) LIMIT 1)
FROM unnest(ARRAY['[{"n":1},{"n":2}]', '[{"n":3}]']) m;
PREPARE again AS SELECT d FROM event_ingest.decode(NULL::many, '[{"n":1,"m":2}]') d;
EXECUTE again;
ALTER FOREIGN TABLE many ALTER n OPTIONS (path '$.m');
EXECUTE again;
DEALLOCATE again;
ROLLBACK;
