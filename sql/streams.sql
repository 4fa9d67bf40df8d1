-- Defining streams, which takes neither a broker nor the preloaded library.
\set SHOW_CONTEXT never
\pset format unaligned
SET search_path = public;
SET TimeZone = 'Europe/Paris';
SET IntervalStyle = postgres;

CREATE SERVER streams_bus FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers '127.0.0.1:1');
CREATE FOREIGN TABLE clicks (id int, page text) SERVER streams_bus OPTIONS (topic 'clicks');
CREATE FOREIGN TABLE views (id int) SERVER streams_bus OPTIONS (topic 'views');
CREATE TABLE kept (id int, page text);
\set copy_all '''INSERT INTO kept TABLE clicks'''
\set options 'source, start_from, workers, shard, trigger_interval, max_batch_events, max_batch_bytes, batch_timeout, latest_by, idle_interval, on_error, max_reject_ratio, retry_after, on_data_loss, allowed_lateness, sla, search_path, time_zone, group_id'

-- The defaults.
SELECT event_ingest.create_stream('s', :copy_all);
SELECT name, query, :options FROM event_ingest.streams \gx
SELECT name, state, lag, sla_met, events, rows_written, dead_letters, reason FROM event_ingest.status;
SELECT event_ingest.create_stream('s', :copy_all);

-- Options are set, reset one by one, and all reset by a replacement.
SELECT event_ingest.alter_stream('s', workers => 3, max_batch_bytes => '1 MB', latest_by => '{id}',
                                 retry_after => '{1 s, 1 h}', sla => '1 h');
SELECT workers, max_batch_bytes, latest_by, on_error, retry_after, sla FROM event_ingest.streams;
SELECT event_ingest.alter_stream('s', max_batch_bytes => 4096, reset => '{sla, latest_by}');
SELECT workers, max_batch_bytes, latest_by, on_error, retry_after, sla FROM event_ingest.streams;
SELECT event_ingest.create_stream('s', 'INSERT INTO kept TABLE views', or_replace => true);
SELECT source, workers, max_batch_bytes, retry_after FROM event_ingest.streams;

-- Rolled back, a call did nothing.
BEGIN;
SELECT event_ingest.drop_stream('s'), event_ingest.create_stream('other', :copy_all);
ROLLBACK;
SELECT stream, kind, detail FROM event_ingest.history;

-- Bad options.
SELECT event_ingest.alter_stream('s');
SELECT event_ingest.alter_stream('s', workers => 0);
SELECT event_ingest.alter_stream('s', max_batch_events => -1);
SELECT event_ingest.alter_stream('s', max_batch_bytes => 'lots');
SELECT event_ingest.alter_stream('s', trigger_interval => '-1 s');
SELECT event_ingest.alter_stream('s', batch_timeout => '0');
SELECT event_ingest.alter_stream('s', sla => '200 years');
SELECT event_ingest.alter_stream('s', on_error => 'ignore');
SELECT event_ingest.alter_stream('s', on_data_loss => 'ignore');
SELECT event_ingest.alter_stream('s', max_reject_ratio => 'NaN');
SELECT event_ingest.alter_stream('s', retry_after => '{1 s, NULL}');
SELECT event_ingest.alter_stream('s', latest_by => '{ids}');
SELECT event_ingest.alter_stream('s', time_zone => 'Mars/Olympus');
SELECT event_ingest.alter_stream('s', search_path => 'elsewhere');
SELECT event_ingest.alter_stream('s', group_id => '');
SELECT event_ingest.alter_stream('s', shard => '0/2');
SELECT event_ingest.alter_stream('s', start_from => 'latest');
SELECT event_ingest.alter_stream('s', reset => '{worker}');
SELECT event_ingest.alter_stream('s', workers => 2, reset => '{workers}');
SELECT event_ingest.create_stream('t', :copy_all, shard => '4/4');
SELECT event_ingest.create_stream('t', :copy_all, start_from => 'the beginning');
SELECT event_ingest.create_stream('', :copy_all);
SELECT event_ingest.create_stream(repeat('x', 64), :copy_all);
SELECT event_ingest.create_stream(NULL, :copy_all);
SELECT event_ingest.create_stream('t', NULL);

-- SQL that is wrong, or would let offsets advance without lasting effects.
CREATE UNLOGGED TABLE fleeting (LIKE kept);
CREATE TEMPORARY TABLE passing (LIKE kept);
CREATE VIEW some_clicks AS SELECT * FROM clicks LIMIT 10;
SELECT event_ingest.create_stream('t', '-- nothing');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept SELECT id, nonesuch FROM clicks');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept TABLE clicks; COMMIT');
SELECT event_ingest.create_stream('t', 'SELECT * INTO made FROM clicks');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept VALUES (1)');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept TABLE clicks; INSERT INTO kept TABLE views');
SELECT event_ingest.create_stream('t', :copy_all, source => 'views');
SELECT event_ingest.create_stream('t', 'SELECT 1', source => 'kept');
SELECT event_ingest.create_stream('t', 'INSERT INTO fleeting TABLE clicks');
SELECT event_ingest.create_stream('t', 'INSERT INTO passing TABLE clicks');
SELECT event_ingest.create_stream('t', 'INSERT INTO views SELECT id FROM clicks');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept TABLE clicks LIMIT 5');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept TABLE clicks ORDER BY id OFFSET 1');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept TABLE some_clicks');
SELECT event_ingest.create_stream('t', 'WITH c AS MATERIALIZED (TABLE clicks) INSERT INTO kept TABLE c LIMIT 1');
SELECT event_ingest.create_stream('t', 'INSERT INTO kept SELECT $1, page FROM clicks');

-- A LIMIT over another table leaves out no event.  A name is only text.
SELECT event_ingest.create_stream($$it's "odd"; --$$, $$
    INSERT INTO kept SELECT id, (SELECT page FROM kept k WHERE k.id < c.id LIMIT 1) FROM clicks c
$$);
SELECT name, state FROM event_ingest.status;

-- Calls on a stream that is stopped, or is not there.
SELECT event_ingest.stop_stream('s');
SELECT event_ingest.replay_dead_letters('s');
SELECT event_ingest.skip_event('s');
SELECT event_ingest.watermark('s');
CALL event_ingest.wait_for('s');
BEGIN;
CALL event_ingest.wait_for('s');
ROLLBACK;
BEGIN READ ONLY;
SELECT event_ingest.stop_stream('s');
ROLLBACK;
SELECT event_ingest.stop_stream('missing');
SELECT event_ingest.drop_stream('missing');
SELECT event_ingest.drop_stream('missing', if_exists => true);

SELECT count(event_ingest.drop_stream(name)) FROM event_ingest.streams;
SELECT count(*) FROM event_ingest.history;
SET client_min_messages = warning;
DROP SERVER streams_bus CASCADE;
DROP TABLE kept, fleeting;
