"""watermark, allowed_lateness and idle_interval."""

from datetime import datetime, timedelta, timezone

import psycopg
import pytest

from harness.gate import GATE, open_gate
from harness.kafka import Message
from harness.ledger import live_producer

NOON = datetime(2020, 1, 1, 12, tzinfo=timezone.utc)
MINUTE = timedelta(minutes=1)

TABLES = f"""
CREATE FOREIGN TABLE events (n int, at timestamptz, hold boolean) SERVER bus OPTIONS (topic %s);
CREATE TABLE landed (n int, at timestamptz, seen timestamptz);
{GATE}
"""
INSERT = "INSERT INTO landed SELECT n, at, event_ingest.watermark('s') FROM events WHERE pass(hold)"


def event(minutes, partition=0, **more):
    return Message({"at": (NOON + minutes * MINUTE).isoformat(), **more}, partition=partition)


def create(db, topic, query=INSERT, **options):
    db.execute(TABLES, [topic.name])
    db.execute("ALTER FOREIGN TABLE events OPTIONS (event_time 'at')")
    db.call("create_stream", "s", query, **options)


def watermark(db):
    return db.call("watermark", "s")


def after(db, topic, *messages):
    topic.produce(messages)
    db.wait_for("s")
    return watermark(db)


def wait_for_watermark(db, time):
    db.wait_until("SELECT event_ingest.watermark('s') >= %s", [time])
    assert watermark(db) == time


def test_it_follows_the_greatest_event_time_and_goes_back_only_on_a_seek(db, make_topic):
    topic = make_topic(3)
    create(db, topic)
    db.call("start_stream", "s")
    assert after(db, topic) is None
    assert after(db, topic, event(10, n=1)) == NOON + 9 * MINUTE
    assert after(db, topic, event(30, 1, n=2)) == NOON + 29 * MINUTE
    assert after(db, topic, event(5, n=3), {"n": 4}) == NOON + 29 * MINUTE
    assert after(db, topic, event(50, n="undecodable")) == NOON + 29 * MINUTE
    assert db.query("SELECT n, seen FROM landed ORDER BY n") == [
        (1, None),
        (2, NOON + 9 * MINUTE),
        (3, NOON + 29 * MINUTE),
        (4, NOON + 29 * MINUTE),
    ]

    from_the_future = event(100_000_000)
    from_the_future.timestamp = int((NOON + 60 * MINUTE).timestamp() * 1000)
    assert after(db, topic, from_the_future) == NOON + 59 * MINUTE

    db.call("alter_stream", "s", allowed_lateness="1 hour")
    assert after(db, topic) == NOON + 59 * MINUTE
    db.call("alter_stream", "s", allowed_lateness="0")
    assert after(db, topic) == NOON + 60 * MINUTE

    db.call("seek_stream", "s", "latest")
    assert after(db, topic) is None
    assert after(db, topic, event(2)) == NOON + 2 * MINUTE

    db.execute("ALTER FOREIGN TABLE events OPTIONS (DROP event_time)")
    assert after(db, topic, from_the_future) == NOON + 60 * MINUTE
    with pytest.raises(psycopg.errors.UndefinedObject, match='stream "t" does not exist'):
        db.call("watermark", "t")


def test_a_query_sees_the_value_that_goes_with_its_rows(db, topic):
    create(db, topic)
    db.call("start_stream", "s")
    after(db, topic, event(10))
    reader = db.connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM landed")
    assert after(db, topic, event(20)) == NOON + 19 * MINUTE
    assert watermark(reader) == NOON + 9 * MINUTE
    reader.execute("COMMIT")
    assert watermark(reader) == NOON + 19 * MINUTE


def test_a_partition_with_a_backlog_holds_it_back_even_from_the_clock(db, make_topic):
    topic = make_topic(2)
    create(db, topic, workers=2, idle_interval="1 hour")
    db.call("start_stream", "s")
    assert after(db, topic, event(1, 0), event(2, 1)) == NOON + MINUTE

    topic.produce([event(3, 1, hold=True)])
    topic.produce([event(60, 0)])
    db.wait_until("SELECT count(*) = 3 FROM landed")
    db.call("alter_stream", "s", idle_interval="50 ms", allowed_lateness="30 s")
    db.wait_until("SELECT count(*) >= 25 FROM event_ingest.batches WHERE events = 0")
    assert watermark(db) == NOON + 1.5 * MINUTE

    released = db.value("SELECT now()")
    open_gate(db)
    db.wait_until("SELECT event_ingest.watermark('s') > %s - interval '30 s'", [released])
    assert db.value("SELECT event_ingest.watermark('s') <= now() - interval '30 s'")


def test_workers_without_events_do_not_hold_it_back(db, make_topic):
    topic = make_topic(4)
    create(db, topic, workers=4)
    db.call("start_stream", "s")
    db.wait_for_state("s", "running")

    # Replaced one by one, they ask the broker at different moments of each second.
    for pid in db.worker_pids("s"):
        db.execute("SELECT pg_terminate_backend(%s, 60000), pg_sleep(0.3)", [pid])
    for minutes in (10, 20):
        topic.produce([event(minutes)])
        wait_for_watermark(db, NOON + (minutes - 1) * MINUTE)


def test_it_moves_under_traffic_that_never_pauses(db, make_topic):
    topic = make_topic(2)
    db.execute(TABLES, [topic.name])
    db.start_new_stream("s", INSERT, workers=2, trigger_interval="0", allowed_lateness="0")
    with live_producer(topic):
        db.wait_until("SELECT count(DISTINCT seen) >= 3 FROM landed")


def test_idle_batches_close_windows_when_traffic_stops(db, topic):
    db.execute("CREATE TABLE closed (n int, at timestamptz)")
    close = """
        INSERT INTO landed SELECT n, at FROM events;
        WITH due AS (DELETE FROM landed WHERE at < event_ingest.watermark('s') RETURNING n, at)
        INSERT INTO closed TABLE due
    """
    create(db, topic, close, allowed_lateness="1 s")
    db.call("start_stream", "s")
    assert after(db, topic, event(0, n=1)) == NOON - timedelta(seconds=1)
    assert db.column("SELECT n FROM closed") == []

    db.call("alter_stream", "s", idle_interval="100 ms")
    db.wait_until("SELECT count(*) = 1 FROM closed")
    topic.produce([{"n": 2, "at": db.value("SELECT now()").isoformat()}])
    db.wait_until("SELECT count(*) = 2 FROM closed")
    assert db.status("s")["events"] == 2
