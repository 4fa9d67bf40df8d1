"""Plain scans when the broker fails them, and what they leave behind."""

import threading
import time

import pytest
from psycopg import errors

from harness.scans import backend, define, held_by
from harness.wait import wait_until
from harness.workspace import reserve_port

# Well under any of the extension's own time-outs, and generous to a busy machine.
PROMPT_SECONDS = 3

RAW = "raw text OPTIONS (metadata 'raw')"


def fill_beyond_prefetch(topic):
    """100 MB, of which a paused scan has fetched less than half."""
    topic.produce([b"x" * 100_000] * 1000)


def assert_interrupted_promptly(db, query, error=errors.QueryCanceled):
    began = time.monotonic()
    with pytest.raises(error):
        db.query(query)
    assert time.monotonic() - began < PROMPT_SECONDS


def signal_when_waiting(db, target, function):
    """Calls pg_cancel_backend or pg_terminate_backend once the target waits for Kafka."""
    query = f"""SELECT {function}(pid) FROM pg_stat_activity
                WHERE pid = {backend(target).pid} AND wait_event_type = 'Extension'"""
    threading.Thread(target=db.connect().wait_until, args=[query]).start()


def test_a_broker_that_hangs_and_then_restarts(db, own_broker, topic):
    fill_beyond_prefetch(topic)
    define(db, topic, RAW)
    timed, patient = db.connect(), db.connect()
    for session in (timed, patient):
        session.execute("BEGIN; DECLARE events CURSOR FOR SELECT length(raw) FROM t; FETCH events")
    process = backend(db)
    at_rest = held_by(process)
    own_broker.pause()

    timed.execute("SET statement_timeout = 500")
    assert_interrupted_promptly(timed, "FETCH ALL events")
    timed.execute("ROLLBACK")
    signal_when_waiting(db, timed, "pg_terminate_backend")
    assert_interrupted_promptly(timed, "SELECT * FROM t", errors.AdminShutdown)
    signal_when_waiting(db, db, "pg_cancel_backend")
    assert_interrupted_promptly(db, "SELECT * FROM t")

    for _ in range(20):
        assert_interrupted_promptly(db, "SET statement_timeout = 50; SELECT * FROM t")
    wait_until(lambda: held_by(process) == at_rest, "the clients to go", timeout=2 * PROMPT_SECONDS)

    own_broker.restart(kill=True)
    assert patient.column("FETCH ALL events") == [100_000] * 999


def test_nobody_at_the_address(db):
    address = f"127.0.0.1:{reserve_port()}"
    db.execute("ALTER SERVER bus OPTIONS (SET brokers %s)", [address])
    define(db, "events", RAW)
    with pytest.raises(errors.FdwUnableToEstablishConnection) as raised:
        db.query("SELECT * FROM t")
    assert address in raised.value.diag.message_primary
    assert "Connection refused" in raised.value.diag.message_detail


def test_one_live_address_among_dead_ones_is_enough(db, kafka, topic):
    topic.produce(["here"])
    dead = ", ".join(f"127.0.0.1:{reserve_port()}" for _ in range(30))
    db.execute("ALTER SERVER bus OPTIONS (SET brokers %s)", [f"{dead}, {kafka.address}"])
    define(db, topic, RAW)
    for _ in range(3):
        assert db.column("SELECT * FROM t") == ["here"]


@pytest.mark.parametrize(
    ("loss", "complaint"),
    [
        (lambda topic: topic.delete_before(990), '^topic ".*", partition 0 no longer has offset'),
        (lambda topic: topic.delete(), '^topic ".*" does not exist'),
    ],
    ids=["retention", "deletion"],
)
def test_messages_that_vanish_during_a_scan_are_not_passed_over(db, topic, loss, complaint):
    fill_beyond_prefetch(topic)
    define(db, topic, RAW)
    db.execute("BEGIN; DECLARE events CURSOR FOR SELECT length(raw) FROM t; FETCH events")
    loss(topic)
    with pytest.raises(errors.OperationalError, match=complaint):
        db.query("FETCH ALL events")


def test_scans_leave_no_threads_or_descriptors(db, make_topic):
    topic = make_topic(3)
    topic.produce([{"n": 1}] * 30 + ["bad"])
    define(db, topic, "n int")
    define(db, f"{topic}-not", "n int", name="missing")
    process = backend(db)
    at_rest = held_by(process)
    for _ in range(25):
        assert db.column("SELECT n FROM t LIMIT 1") == [1]
        rescans = "SELECT (SELECT n + i FROM t LIMIT 1) FROM generate_series(1, 2) i"
        assert db.column(rescans) == [2, 3]
        db.execute("BEGIN; DECLARE events CURSOR FOR SELECT n FROM t; FETCH events; ROLLBACK")
        for table in ("t", "missing"):
            with pytest.raises((errors.DataError, errors.FdwTableNotFound)):
                db.query(f"SELECT * FROM {table}")
    wait_until(lambda: held_by(process) == at_rest, "the clients to go")


def peak_megabytes(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


@pytest.mark.no_sanitizer
def test_memory_does_not_grow_with_the_topic(db, make_topic):
    topic = make_topic(4)
    topic.produce([b"x" * 10_000] * 40_000)
    define(db, topic, RAW)
    # A reader that dawdles lets the fetchers get as far ahead as they will.
    dawdle = "CASE WHEN random() < 0.001 THEN pg_sleep(0.01)::text ELSE '' END"
    assert db.value(f"SELECT sum(length(raw || {dawdle})) FROM t") == 400_000_000
    assert peak_megabytes(backend(db)) < 200
    topic.delete()


@pytest.mark.no_sanitizer
def test_memory_does_not_grow_with_the_events_skipped(db, topic):
    topic.produce(["bad"] * 100_000 + [{"n": 1}])
    define(db, topic, "n int")
    db.execute("SET event_ingest.skip_bad_events = on")
    in_use = "(SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE level > -n)"
    assert db.value(f"SELECT {in_use} FROM t") < 5_000_000
    assert db.notices[0].startswith("skipped 100000 bad events")
