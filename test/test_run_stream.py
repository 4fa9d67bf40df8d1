"""run_stream: a stream as a batch job."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness.gate import GATE, open_gate, wait_until_held
from harness.wait import wait_until

TABLES = f"""
CREATE FOREIGN TABLE events (n int, hold boolean) SERVER bus OPTIONS (topic %s);
CREATE TABLE landed (n int CHECK (n >= 0));
{GATE}
"""
RUN = "CALL event_ingest.run_stream('s')"


def create(db, topic, **options):
    db.execute(TABLES, [topic.name])
    db.call(
        "create_stream", "s", "INSERT INTO landed SELECT n FROM events WHERE pass(hold)", **options
    )


def landed(db):
    return db.column("SELECT n FROM landed ORDER BY n")


def assert_ends_stopped(db):
    assert db.status("s")["state"] == "stopped"
    db.wait_until(
        "SELECT kind = 'stopped' FROM event_ingest.history"
        " WHERE kind IN ('started', 'stopped') ORDER BY at DESC LIMIT 1"
    )
    wait_until(lambda: not db.worker_pids("s"), "the workers to leave")


def test_each_call_loads_what_is_new_and_stops(db, make_topic):
    topic = make_topic(3)
    create(db, topic, workers=4, max_batch_events=100, trigger_interval="1 hour")
    db.execute(RUN)
    assert "0 events" in db.notices[-1]

    topic.produce({"n": n} for n in range(1000))
    db.execute(RUN)
    assert landed(db) == list(range(1000))
    assert "1000 events" in db.notices[-1]
    assert_ends_stopped(db)

    topic.produce([{"n": 1000}, {"n": -1}])
    db.execute(RUN)
    assert "has 1 dead letter" in db.notices[-1]
    db.execute("ALTER TABLE landed DROP CONSTRAINT landed_n_check")
    db.call("replay_dead_letters", "s")
    db.execute(RUN)
    assert landed(db) == list(range(-1, 1001))
    assert db.status("s")["sla_met"]

    db.call("start_stream", "s")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="is not stopped"):
        db.execute(RUN)
    db.call("stop_stream", "s")
    with pytest.raises(psycopg.errors.ActiveSqlTransaction), db.connection.transaction():
        db.execute(RUN)


def test_it_reports_progress_and_leaves_what_comes_later(db, topic):
    create(db, topic, max_batch_events=1)
    topic.produce([{"n": 0}, {"n": 1, "hold": True}, {"n": 2}])
    caller = db.connect()
    with ThreadPoolExecutor() as pool:
        call = pool.submit(caller.execute, RUN)
        try:
            wait_until(lambda: any("1 events, about 2 to go" in n for n in caller.notices))
            topic.produce([{"n": 3}])
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not stopped"):
                db.execute(RUN)
        finally:
            open_gate(db)
        call.result()
    assert landed(db) == [0, 1, 2]


@pytest.mark.parametrize(
    "interruption",
    [
        "SELECT pg_cancel_backend(%(pid)s)",
        "SELECT pg_terminate_backend(%(pid)s, 60000)",
        "SELECT event_ingest.stop_stream('s')",
    ],
    ids=["cancel", "terminate", "stop"],
)
def test_an_interrupted_call_leaves_the_stream_stopped(db, topic, interruption):
    create(db, topic, max_batch_events=1)
    topic.produce([{"n": 0}, {"n": 1, "hold": True}, {"n": 2}])
    caller = db.connect()
    pid = caller.value("SELECT pg_backend_pid()")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(caller.execute, RUN)
        wait_until_held(db)
        db.execute(interruption, {"pid": pid})
        assert isinstance(call.exception(), psycopg.OperationalError)
    assert db.status("s")["state"] == "stopped"

    open_gate(db)
    assert_ends_stopped(db)
    assert landed(db) == [0]
    db.execute(RUN)
    assert landed(db) == [0, 1, 2]


def test_a_restart_of_the_server_leaves_it_stopped(db, own_cluster, topic):
    create(db, topic)
    topic.produce([{"n": 0, "hold": True}])
    with ThreadPoolExecutor() as pool:
        call = pool.submit(db.connect().execute, RUN)
        wait_until_held(db)
        own_cluster.restart("immediate")
        assert call.exception()
    assert_ends_stopped(db)


def test_a_failure_is_raised_and_the_next_call_goes_on(db, topic):
    create(db, topic, on_error="stop")
    topic.produce([{"n": 0}, {"n": -1}, {"n": 1}])
    with pytest.raises(psycopg.OperationalError, match=r"has failed: .*landed_n_check"):
        db.execute(RUN)
    assert (db.status("s")["state"], landed(db)) == ("failed", [0])
    db.call("skip_event", "s")
    db.execute(RUN)
    assert landed(db) == [0, 1]
    assert_ends_stopped(db)
