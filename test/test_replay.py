"""Replays, by hand and by retry_after, take effect once whatever happens meanwhile."""

from contextlib import contextmanager
from datetime import timedelta

import psycopg.errors
import pytest

from harness import ledger
from harness.rejections import on_each_row, rejected
from harness.trouble import landed, wait_for_reason


def start_with_references(db, topic, **options):
    """An event is bad until its number is in `known`. A batch waits while `gate` has a row."""
    ledger.create_tables(db, topic)
    db.execute("""
        CREATE TABLE known (n bigint PRIMARY KEY);
        ALTER TABLE landed ADD FOREIGN KEY (n) REFERENCES known, ADD arrival serial;
        CREATE TABLE gate ();
        CREATE PROCEDURE pass_gate() LANGUAGE plpgsql AS $$
            BEGIN WHILE EXISTS (TABLE gate) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$
    """)
    db.start_new_stream("s", f"{ledger.INSERT}; CALL pass_gate()", **options)
    db.wait_for("s")


def know(db, first, end):
    db.execute("INSERT INTO known SELECT generate_series(%s, %s)", [first, end - 1])


@contextmanager
def replay_under_way(db):
    """Gives the worker, which has run the SQL over the dead letters and has yet to commit."""
    db.execute("INSERT INTO gate DEFAULT VALUES")
    db.call("replay_dead_letters", "s")
    yield db.wait_until(
        "SELECT pid FROM pg_stat_activity"
        " WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )
    db.execute("DELETE FROM gate")
    db.wait_for("s")


def test_a_replay_takes_the_chosen_ones_in_order_when_the_stream_runs(db, topic):
    topic.produce(ledger.numbered(0, 30))
    start_with_references(db, topic, max_batch_events=7)
    db.start_new_stream("other", "SELECT 1 / (n - n) FROM events")
    db.wait_for("other")
    know(db, 0, 25)
    ids = "SELECT id FROM event_ingest.dead_letters WHERE kafka_offset IN (3, 4)"
    with db.connection.transaction(force_rollback=True):
        assert db.call("replay_dead_letters", "s") == 30
    assert db.call("replay_dead_letters", "s", "{}") == 0
    assert db.call("replay_dead_letters", "s", [*db.column(ids), None, 999]) == 2
    db.wait_for("s")
    assert landed(db) == [3, 4]

    db.call("stop_stream", "s")
    assert db.call("replay_dead_letters", "s") == 28
    db.execute("CALL event_ingest.run_stream('s')")
    assert db.column("SELECT n FROM landed ORDER BY arrival") == [3, 4, 0, 1, 2, *range(5, 25)]
    attempts = "SELECT stream, attempts, count(*) FROM event_ingest.dead_letters GROUP BY 1, 2"
    assert sorted(db.query(attempts)) == [("other", 1, 30), ("s", 2, 5)]


def test_retry_after_lands_an_event_whose_reference_comes_late(db, topic):
    topic.produce(ledger.numbered(0, 2))
    start_with_references(db, topic, retry_after=["0 s"] * 2 + ["1 hour"])
    db.wait_until("SELECT min(attempts) = 3 FROM event_ingest.dead_letters")
    waits = db.column("SELECT retry_at - now() FROM event_ingest.dead_letters")
    assert all(timedelta(minutes=50) < wait < timedelta(hours=1) for wait in waits)
    db.call("replay_dead_letters", "s")
    db.wait_for("s")
    assert db.query("SELECT attempts, retry_at FROM event_ingest.dead_letters") == [(4, None)] * 2

    db.call("alter_stream", "s", retry_after=["100 ms"] * 600)
    topic.produce(ledger.numbered(2, 3))
    db.wait_until("SELECT attempts > 1 FROM event_ingest.dead_letters WHERE kafka_offset = 2")
    know(db, 0, 3)
    db.wait_until("SELECT count(*) > 0 FROM landed")
    ledger.check(db, topic)
    assert (landed(db), rejected(db)) == ([2], [0, 1])

    for delays in ("{-1 s}", "{NULL}"):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="retry_after"):
            db.call("alter_stream", "s", retry_after=delays)


def test_an_edit_or_a_delete_undoes_a_replay_that_is_under_way(db, topic):
    topic.produce(ledger.numbered(0, 4))
    start_with_references(db, topic)
    know(db, 0, 2)
    know(db, 10, 11)
    with replay_under_way(db):
        db.execute("""
            UPDATE event_ingest.dead_letters SET value = '{"n": 10}' WHERE kafka_offset = 0
        """)
    assert (landed(db), rejected(db)) == ([1, 10], [2, 3])

    know(db, 2, 4)
    with replay_under_way(db):
        db.execute("DELETE FROM event_ingest.dead_letters WHERE kafka_offset = 3")
    assert (landed(db), rejected(db)) == ([1, 2, 10], [])


def test_asking_again_neither_undoes_a_replay_nor_goes_unheard(db, topic):
    topic.produce([b"{", {"n": 1}])
    start_with_references(db, topic)
    know(db, 1, 2)
    arrival = db.value("SELECT nextval('landed_arrival_seq')")
    with replay_under_way(db):
        db.execute("""
            UPDATE event_ingest.dead_letters SET value = '{"n": 0}' WHERE kafka_offset = 0
        """)
        know(db, 0, 1)
        assert db.call("replay_dead_letters", "s") == 2
    assert db.query("SELECT n, arrival - %s FROM landed ORDER BY 2", [arrival]) == [(1, 1), (0, 2)]


def test_a_seek_during_a_replay_has_the_event_read_again_instead(db, topic):
    topic.produce(ledger.numbered(0, 6))
    start_with_references(db, topic)
    know(db, 0, 6)
    with replay_under_way(db):
        db.call("seek_stream", "s", "3")
        assert rejected(db) == [0, 1, 2]
    assert (landed(db), rejected(db)) == (list(range(6)), [])


def test_a_crash_during_a_replay_loses_and_repeats_nothing(db, own_cluster, topic):
    topic.produce(ledger.numbered(0, 6))
    start_with_references(db, topic, workers=2)
    know(db, 0, 5)
    with replay_under_way(db) as worker:
        own_cluster.crash(worker)
        assert (landed(db), rejected(db)) == ([], list(range(6)))
    assert (landed(db), rejected(db)) == (list(range(5)), [5])


def test_a_replay_that_is_stuck_holds_up_no_new_event_and_can_be_called_off(db, topic):
    topic.produce(ledger.numbered(0, 3))
    start_with_references(db, topic)
    know(db, 0, 4)
    on_each_row(db, "IF NEW.n = 1 THEN RAISE io_error; END IF")
    db.call("replay_dead_letters", "s")
    wait_for_reason(db, "retrying", "offset 1; skip_event would call off")
    topic.produce(ledger.numbered(3, 4))
    db.wait_until("SELECT count(*) = 2 FROM landed")

    db.call("skip_event", "s")
    ledger.check(db, topic)
    assert landed(db) == [0, 2, 3]
    left = db.row("SELECT kafka_offset, error_code, retry_at FROM event_ingest.dead_letters")
    assert left == {"kafka_offset": 1, "error_code": "58030", "retry_at": None}


def test_new_events_get_their_turn_during_a_long_replay_that_fails(db, topic):
    topic.produce(ledger.numbered(0, 300))
    start_with_references(db, topic)
    know(db, 300, 301)
    on_each_row(db, "IF NEW.n < 300 THEN PERFORM pg_sleep(0.1); RAISE 'no'; END IF")
    db.call("replay_dead_letters", "s")
    db.wait_until("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    topic.produce(ledger.numbered(300, 301))
    db.wait_until("SELECT count(*) > 0 FROM landed")
    assert db.value("SELECT min(attempts) FROM event_ingest.dead_letters") == 1
