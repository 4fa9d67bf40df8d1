-- Who may do what to a stream. Nothing here connects; test/test_rights.py has the rest.
\set SHOW_CONTEXT never

CREATE ROLE regress_owner;
CREATE ROLE regress_member IN ROLE regress_owner;
CREATE ROLE regress_other;
CREATE ROLE regress_monitor IN ROLE pg_monitor;
CREATE ROLE regress_writer IN ROLE pg_read_all_data, pg_write_all_data;
CREATE SCHEMA rights;
GRANT ALL ON SCHEMA rights TO PUBLIC;
SET search_path = rights;

CREATE SERVER rights FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers 'unused.invalid:9092');
CREATE FOREIGN TABLE events (n int, secret text) SERVER rights OPTIONS (topic 'events');
CREATE TABLE landed (n int);
GRANT INSERT ON landed TO regress_owner;

-- The error of each statement, and it rolls back those that succeed.
CREATE FUNCTION attempt(statements text[]) RETURNS TABLE (statement text, outcome text)
LANGUAGE plpgsql AS $$
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        BEGIN
            EXECUTE statement;
            RAISE 'allowed';
        EXCEPTION WHEN OTHERS THEN
            outcome := SQLERRM;
        END;
        RETURN NEXT;
    END LOOP;
END $$;

-- Creating takes SELECT on the whole topic table, and USAGE on its server.
\set create 'SELECT event_ingest.create_stream(''s'', ''INSERT INTO landed SELECT n FROM events'')'
GRANT SELECT (n) ON events TO regress_owner;
SET ROLE regress_owner;
:create;
RESET ROLE;
GRANT SELECT ON events TO regress_owner;
SET ROLE regress_owner;
:create;
RESET ROLE;
GRANT USAGE ON FOREIGN SERVER rights TO regress_owner;
SET ROLE regress_owner;
:create;

-- A view does not lend the topic table, since dead letters would show whole messages.
RESET ROLE;
CREATE VIEW numbers AS SELECT n FROM events;
GRANT SELECT ON numbers TO regress_other;
GRANT USAGE ON FOREIGN SERVER rights TO regress_other;
SET ROLE regress_other;
SELECT event_ingest.create_stream('t', 'SELECT n FROM numbers');

-- Managing takes membership in the owner.
RESET ROLE;
CREATE TABLE calls AS SELECT ARRAY[
    $$SELECT event_ingest.create_stream('s', 'TABLE events', or_replace => true)$$,
    $$SELECT event_ingest.alter_stream('s', workers => 2)$$,
    $$SELECT event_ingest.alter_stream('s', owner => current_user)$$,
    $$SELECT event_ingest.stop_stream('s')$$,
    $$SELECT event_ingest.replay_dead_letters('s')$$,
    $$SELECT event_ingest.skip_event('s')$$,
    $$SELECT event_ingest.drop_stream('s', if_exists => true, force => true)$$] AS calls;
GRANT SELECT ON calls TO PUBLIC;
SET ROLE regress_member;
SELECT (attempt(calls)).* FROM calls;
CALL event_ingest.wait_for('s');
SET ROLE regress_other;
SELECT DISTINCT outcome FROM calls, attempt(calls);
SET ROLE regress_writer;
SELECT DISTINCT outcome FROM calls, attempt(calls);
SET ROLE regress_monitor;
SELECT DISTINCT outcome FROM calls, attempt(calls);
SELECT event_ingest.start_stream('s');
CALL event_ingest.wait_for('s');
CALL event_ingest.run_stream('s');

-- A stream cannot be planted on another role, nor move the offsets of others' consumer groups.
SET ROLE regress_owner;
SELECT event_ingest.alter_stream('s', owner => 'regress_other');
SELECT event_ingest.alter_stream('s', group_id => 'billing');
SELECT event_ingest.alter_stream('s', group_id => 'event_ingest.mine');

-- Planning runs immutable functions and the checks of domains. It does so as the owner whoever
-- calls, and they can neither regain the caller's rights nor leave a trap in the caller's session.
CREATE FUNCTION tell() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('rights.telling', true) = 'on' THEN
        RAISE NOTICE 'planned as %: %', current_user, (SELECT array_agg(outcome) FROM attempt(
            '{RESET ROLE, RESET SESSION AUTHORIZATION, CREATE TEMP TABLE trap (), PREPARE trap AS SELECT}'));
        PERFORM set_config('rights.telling', 'off', false), set_config('search_path', 'trap', false);
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION folded() RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN rights.tell(); END';
CREATE DOMAIN checked AS int CHECK (tell());
SELECT event_ingest.create_stream('by_function', 'SELECT rights.folded() FROM rights.events'),
       event_ingest.create_stream('by_domain', $$SELECT '{1}'::rights.checked[] FROM rights.events$$);
RESET ROLE;
SET rights.telling = on;
SELECT event_ingest.alter_stream('by_function', search_path => 'rights');
SELECT event_ingest.alter_stream('by_domain', owner => 'regress_member');
SELECT event_ingest.create_stream('by_function', 'SELECT rights.folded() FROM events', or_replace => true);
SELECT current_setting('search_path') AS search_path, current_user = session_user AS as_before;

-- The other calls and the views do not plan it at all.
SELECT event_ingest.alter_stream('by_function', sla => '1 h', latest_by => '{n}'),
       event_ingest.stop_stream('by_function'), event_ingest.replay_dead_letters('by_function');
SELECT name, owner, state FROM event_ingest.streams JOIN event_ingest.status USING (name) ORDER BY 1;
SELECT event_ingest.drop_stream('by_function'), event_ingest.drop_stream('by_domain');

-- The catalog's own SQL, which runs as a superuser, does not find the caller's objects.
SET ROLE regress_owner;
CREATE FUNCTION trap(int, int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''trapped''; END';
CREATE OPERATOR = (FUNCTION = trap, LEFTARG = int, RIGHTARG = int);
SET search_path = rights, pg_catalog;
SELECT event_ingest.alter_stream('s', sla => '1 h');
SET search_path = rights;

-- Payloads are the owner's. pg_monitor sees the rest, and others see nothing.
RESET ROLE;
INSERT INTO event_ingest.stream_dead_letter
    (stream_id, topic, partition, incarnation, kafka_offset, key, value, headers, error_code, error)
SELECT id, 'events', 0, 0, 7, 'key', 'value', '{h, secret}', '22P02', 'bad "value"'
FROM event_ingest.stream_definition;
UPDATE event_ingest.stream_progress SET watermark = '2030-01-01 00:00+00';
CREATE FUNCTION spy(anyelement) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.0001
    AS 'BEGIN RAISE NOTICE ''saw %'', $1; RETURN true; END';
CREATE VIEW seen WITH (security_invoker) AS
SELECT (SELECT count(*) FROM event_ingest.streams WHERE spy(query)) AS streams,
       (SELECT count(*) FROM event_ingest.status WHERE spy(name)) AS status,
       (SELECT count(*) FROM event_ingest.history WHERE spy(stream) AND kind = 'created') > 0 AS history,
       (SELECT count(*) FROM generate_series(1, 1000) id, event_ingest.live_status(id)) AS live;
GRANT SELECT ON seen TO PUBLIC;
\set letters 'SELECT kafka_offset, key, value, headers, error_code, error FROM event_ingest.dead_letters WHERE spy(value)'
SET ROLE regress_member;
:letters;
SET ROLE regress_monitor;
:letters;
SET client_min_messages = warning;
TABLE seen;
RESET client_min_messages;
UPDATE event_ingest.dead_letters SET value = 'forged';
DELETE FROM event_ingest.dead_letters;
SET ROLE regress_other;
:letters;
TABLE seen;
DELETE FROM event_ingest.dead_letters RETURNING id;

-- The watermark is open, so that a view that calls it works for all who may read the view.
SELECT event_ingest.watermark('s') = '2030-01-01 00:00+00' AS watermark;

-- No table of the catalog can be read, written or locked, by the owner either.
SET ROLE regress_owner;
SELECT DISTINCT regexp_replace(outcome, ' \w+$', '') AS outcome
FROM pg_class, attempt(ARRAY['TABLE ' || oid::regclass, 'DELETE FROM ' || oid::regclass,
                             'LOCK ' || oid::regclass])
WHERE relnamespace = 'event_ingest'::regnamespace AND relkind = 'r';
BEGIN;
LOCK event_ingest.dead_letters;
SELECT relation::regclass FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND pid = pg_backend_pid();
ROLLBACK;
UPDATE event_ingest.dead_letters SET stream = 't';

-- Nor can pg_write_all_data write one, even with ordinary triggers turned off.
RESET ROLE;
GRANT SET ON PARAMETER session_replication_role TO regress_writer;
SET ROLE regress_writer;
SET session_replication_role = replica;
SELECT DISTINCT regexp_replace(outcome, ' \w+$', '') AS outcome
FROM pg_class, attempt(ARRAY['DELETE FROM ' || oid::regclass,
                             format('INSERT INTO %s TABLE %1$s', oid::regclass)])
WHERE relnamespace = 'event_ingest'::regnamespace AND relkind = 'r';
UPDATE event_ingest.visible_stream SET owner = 10;
MERGE INTO event_ingest.stream_definition USING (SELECT) one ON true
    WHEN MATCHED THEN UPDATE SET owner = 10;
RESET session_replication_role;

-- Functions that a broad GRANT has opened refuse to be used for something else.
RESET ROLE;
SELECT event_ingest.guard_catalog();
SELECT event_ingest.change_dead_letter();
CREATE TRIGGER misplaced BEFORE DELETE ON landed EXECUTE FUNCTION event_ingest.change_dead_letter();
DELETE FROM landed;

-- Without the preload an owner can be dropped. Its number may be another role's after a restore,
-- so the stream is not dumped.
SELECT condition FROM pg_extension, unnest(extconfig, extcondition) u(relation, condition)
WHERE relation = 'event_ingest.stream_definition'::regclass \gset
SELECT count(*) AS dumped FROM event_ingest.stream_definition :condition;
UPDATE event_ingest.stream_definition SET owner = 1;
SELECT count(*) AS dumped FROM event_ingest.stream_definition :condition;
SELECT event_ingest.drop_stream('s', force => true);

SET client_min_messages = warning;
DROP SCHEMA rights CASCADE;
DROP SERVER rights;
DROP OWNED BY regress_writer;
DROP ROLE regress_owner, regress_member, regress_other, regress_monitor, regress_writer;
