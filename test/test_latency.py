"""The view latency puts a delay in the stage where it arose, and measures it well."""

import random
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness.kafka import Message
from harness.wait import wait_until

STAGES = ["upstream", "broker", "buffer", "process", "commit"]
DELAY_MS = 1000
HOUR_MS = 3_600_000
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

TABLES = """
CREATE FOREIGN TABLE events (
    at        timestamptz,
    published timestamptz OPTIONS (metadata 'timestamp')
) SERVER bus OPTIONS (topic %s, event_time 'at');
CREATE TABLE landed (at timestamptz, published timestamptz)
"""
INSERT = "INSERT INTO landed TABLE events"


def clock_ms():
    return time.time_ns() // 1_000_000


def iso(microseconds):
    return (EPOCH + timedelta(microseconds=microseconds)).isoformat()


def event(age_ms=0, clock_error_ms=0):
    """An event that a producer sends now, this long after it happened."""
    timestamp = clock_ms() + clock_error_ms
    return Message({"at": iso((timestamp - age_ms) * 1000)}, timestamp=timestamp)


def start(db, topic, query=INSERT, **options):
    db.execute(TABLES, [topic.name])
    db.start_new_stream("s", query, **options)
    db.wait_for("s")


def latency(db, column="max_ms"):
    db.wait_for("s")
    return dict(db.query(f"SELECT stage, {column} FROM event_ingest.latency"))


def old_event_time(db, topic):
    start(db, topic)
    yield
    topic.produce([event(age_ms=DELAY_MS)])


def stopped_stream(db, topic):
    start(db, topic)
    db.call("stop_stream", "s")
    yield
    topic.produce([event()])
    time.sleep(DELAY_MS / 1000)
    db.call("start_stream", "s")


def long_trigger(db, topic):
    start(db, topic, trigger_interval="1 hour", max_batch_events=2)
    yield
    topic.produce([event()])
    db.wait_for("s")
    topic.produce([event()])
    db.wait_until(
        "SELECT query = 'waiting for trigger_interval' FROM pg_stat_activity WHERE pid = %s",
        db.worker_pids("s"),
    )
    time.sleep(DELAY_MS / 1000)
    # A full batch ends the wait.
    topic.produce([event()])


def slow_function(db, topic):
    start(db, topic, f"{INSERT}; SELECT pg_sleep({DELAY_MS / 1000})")
    yield
    topic.produce([event()])


def slow_commit(db, topic):
    db.execute(f"""
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep({DELAY_MS / 1000}); RETURN NULL; END';
        CREATE TRIGGER dawdle AFTER UPDATE OF events ON event_ingest.stream_offset
            EXECUTE FUNCTION dawdle()
    """)
    start(db, topic)
    yield
    topic.produce([event()])


DELAYS = [old_event_time, stopped_stream, long_trigger, slow_function, slow_commit]


@pytest.mark.parametrize(("stage", "delay"), list(zip(STAGES, DELAYS, strict=True)))
def test_a_delay_shows_in_its_stage_and_in_no_other(db, topic, stage, delay):
    """Each delay is a generator that yields once its stream is ready."""
    steps = delay(db, topic)
    next(steps)
    began = clock_ms()
    next(steps, None)
    worst = latency(db)
    elapsed = clock_ms() + 1 - began

    assert list(worst) == [*STAGES, "total", "end_to_end"]
    assert worst[stage] >= DELAY_MS and worst["end_to_end"] >= DELAY_MS
    # However busy the machine is, the others have only the time that the delay left over.
    left_over = elapsed if stage == "upstream" else elapsed - DELAY_MS
    for other in set(STAGES) - {stage}:
        assert worst[other] <= 1.01 * left_over, worst
    assert worst["total"] <= 1.01 * elapsed


def test_percentiles_are_within_five_percent_and_outlast_workers(db, make_topic):
    topic = make_topic(3)
    choose = random.Random(5)

    def publish(count, least, most):
        timestamp = clock_ms()
        ages = [round(10 ** choose.uniform(least, most)) for _ in range(count)]
        topic.produce(Message({"at": iso(timestamp * 1000 - a)}, timestamp=timestamp) for a in ages)
        db.wait_for("s")

    def check():
        (exact,) = db.query("""
            SELECT count(*),
                   percentile_disc('{0.5,0.95,0.99,1}'::float8[]) WITHIN GROUP (ORDER BY ms)
            FROM landed, CAST(extract(epoch FROM published - at) * 1000 AS float8) AS ms
        """)
        (shown,) = db.query("""
            SELECT events, ARRAY[p50_ms, p95_ms, p99_ms, max_ms] FROM event_ingest.latency
            WHERE stage = 'upstream'
        """)
        assert shown == (exact[0], pytest.approx(exact[1], rel=0.04))
        assert shown[1] == [float(f"{value:.3g}") for value in shown[1]]

    # From microseconds to years, each round outweighing those before it.
    start(db, topic, workers=2, max_batch_events=500)
    publish(7, 0, 2)
    check()
    publish(100, 2, 6)
    check()
    pids = db.worker_pids("s")
    db.execute("SELECT pg_terminate_backend(pid) FROM unnest(%s::int[]) pid", [pids])
    wait_until(lambda: not set(pids) & set(db.worker_pids("s")), "the workers to leave")
    publish(1000, 5, 9)
    check()
    db.call("alter_stream", "s", workers=3)
    publish(5000, 0, 15)
    check()


def test_clocks_that_disagree_give_no_nonsense(db, topic):
    start(db, topic)
    began = clock_ms()
    topic.produce([event(age_ms=5000, clock_error_ms=HOUR_MS)])
    worst = latency(db)
    assert (worst["upstream"], worst["broker"]) == (5000, 0)
    assert 0 < worst["total"] <= 1.01 * (clock_ms() - began)
    assert worst["end_to_end"] == pytest.approx(5000 + worst["total"], rel=0.01)

    topic.produce(
        [event(age_ms=-HOUR_MS), {"at": None}, {"at": "bad"}, Message({"at": None}, timestamp=-1)]
    )
    assert latency(db)["upstream"] == 5000
    assert db.value("SELECT last_event_time <= now() FROM event_ingest.status")
    counts = latency(db, "events")
    assert (counts["upstream"], counts["end_to_end"], counts["total"]) == (2, 2, 5)

    extremes = ["0001-01-01T00:00:00Z", "9999-12-31T00:00:00Z"]
    timestamps = [1, 9_224_000_000_000_000, 2**62]
    topic.produce(Message({"at": at}, timestamp=t) for at in extremes for t in timestamps)
    assert latency(db, "events")["upstream"] == 8
    assert db.value(
        "SELECT bool_and(0 <= p50_ms AND p50_ms <= p99_ms AND p99_ms <= max_ms)"
        " FROM event_ingest.latency"
    )


def test_the_history_outlasts_a_crash_for_two_days(db, own_cluster, topic):
    history = "SELECT * FROM event_ingest.latency_history"
    start(db, topic)
    db.execute("""
        INSERT INTO event_ingest.stream_latency
        SELECT 1, date_trunc('minute', now()) - age, 'commit', 0, 1, 1, 1, 1
        FROM unnest('{47 hours, 49 hours}'::interval[]) AS age
    """)
    assert len(db.query(history)) == 1
    topic.produce(event(age_ms=HOUR_MS) for _ in range(100))
    db.wait_for("s")
    db.call("stop_stream", "s")
    assert db.value(
        "SELECT min(minute) > now() - interval '2 days' FROM event_ingest.stream_latency"
    )
    db.call("start_stream", "s")
    topic.produce(event(age_ms=HOUR_MS) for _ in range(100))
    db.wait_for("s")
    before = db.query(history)

    own_cluster.restart("immediate")
    assert db.query(history) == before
    assert db.query(
        "SELECT sum(events), max(p50_ms) FROM event_ingest.latency_history WHERE stage = 'upstream'"
    ) == [(200, HOUR_MS)]
    assert db.query("TABLE event_ingest.latency") == []
