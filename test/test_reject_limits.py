"""When a stream stands still rather than reject: on_error, max_reject_ratio, batch_timeout."""

import psycopg.errors
import pytest

from harness import ledger
from harness.kafka import Message
from harness.rejections import on_each_row, rejected
from harness.trouble import landed, wait_for_reason

TOO_MANY = "too many events are rejected"


def test_on_error_stop_commits_what_precedes_and_waits_for_a_person(db, topic):
    events = ledger.numbered(0, 40)
    events[10] = Message(b"\xff{", key=b"k", headers=[("h", b"v")])
    topic.produce(events)
    ledger.create_tables(db, topic)
    db.execute("ALTER TABLE landed ADD CONSTRAINT picky CHECK (n NOT IN (20, 30))")
    db.start_new_stream("s", ledger.INSERT, on_error="stop", retry_after="{0 s}")

    def fails_at(offset, cause):
        status = db.wait_for_state("s", "failed")
        assert cause in status["reason"] and f"offset {offset}; skip_event" in status["reason"]
        assert status["events"] == offset

    fails_at(10, "cannot read a message")
    assert (landed(db), rejected(db)) == (list(range(10)), [])
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="offset 10"):
        db.wait_for("s")
    db.call("start_stream", "s")
    fails_at(10, "cannot read a message")

    with db.connection.transaction(force_rollback=True):
        db.call("skip_event", "s")
    db.call("skip_event", "s")
    kept = db.query("SELECT key, value, headers, retry_at FROM event_ingest.dead_letters")
    assert kept == [(b"k", b"\xff{", {"h": "v"}, None)]
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not stuck"):
        db.call("skip_event", "s")
    db.call("start_stream", "s")
    fails_at(20, "picky")
    db.call("skip_event", "s")
    db.call("start_stream", "s")
    fails_at(30, "picky")

    db.execute("ALTER TABLE landed DROP CONSTRAINT picky")
    db.call("start_stream", "s")
    ledger.check(db, topic)
    assert rejected(db) == [10, 20]
    assert db.value("SELECT error_code FROM event_ingest.dead_letters WHERE id = 3") == "23514"

    # A replay that fails again is no reason to stop.
    db.call("replay_dead_letters", "s")
    ledger.check(db, topic)
    assert (rejected(db), db.status("s")["state"]) == ([10], "running")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not stuck"):
        db.call("skip_event", "s")


@pytest.mark.parametrize(
    ("damage", "repair"),
    [
        ("ALTER FOREIGN TABLE events ADD CONSTRAINT c CHECK (n < 100)", "events"),
        ("ALTER TABLE landed ADD CONSTRAINT c CHECK (n < 100)", "landed"),
    ],
    ids=["in_decoding", "in_the_sql"],
)
def test_a_broken_pipeline_holds_its_events_and_heals(db, topic, damage, repair):
    topic.produce([*ledger.numbered(0, 100), b"{", *ledger.numbered(101, 3000)])
    ledger.create_tables(db, topic)
    db.execute(damage)
    db.start_new_stream("s", ledger.INSERT)
    wait_for_reason(db, "retrying", f"{TOO_MANY}.*max_reject_ratio")
    assert landed(db) == list(range(100))
    assert rejected(db) in ([], [100])

    db.execute(f"ALTER TABLE {repair} DROP CONSTRAINT c")
    ledger.check(db, topic)
    assert (rejected(db), db.status("s")["state"]) == ([100], "running")


def test_the_ratio_is_of_any_thousand_events_in_a_row(db, topic):
    ledger.start(db, topic, max_reject_ratio=0.01)

    # Ten in each thousand are allowed, however the batches fall.
    for _ in range(3):
        topic.produce([b"{"] * 10 + ledger.numbered(0, 990))
        db.wait_for("s")
    topic.produce([b"{"] * 10 + ledger.numbered(0, 500))
    db.wait_for("s")
    topic.produce([b"{", *ledger.numbered(0, 5)])
    wait_for_reason(db, "retrying", f"{TOO_MANY}.*1% of 1000.*offset 3510")
    status = db.status("s")
    assert (status["events"], status["dead_letters"]) == (3510, 40)

    db.call("alter_stream", "s", max_reject_ratio=1)
    topic.produce([b"{"] * 2500)
    ledger.check(db, topic)

    db.call("alter_stream", "s", max_reject_ratio=0)
    topic.produce([{"n": 1}, b"{", {"n": 2}])
    wait_for_reason(db, "retrying", f"{TOO_MANY}.*offset 6017")
    db.call("skip_event", "s")
    ledger.check(db, topic)
    assert db.status("s")["dead_letters"] == 40 + 1 + 2500 + 1


def test_a_quiet_stream_that_rejects_most_events_misses_its_sla(db, topic):
    ledger.start(db, topic)
    for events, met in [
        (ledger.numbered(0, 30) + [b"{"] * 10, True),
        ([b"{"], False),
        (ledger.numbered(0, 9), False),
        (ledger.numbered(0, 1), True),
    ]:
        topic.produce(events)
        db.wait_for("s")
        status = db.status("s")
        assert (status["state"], status["sla_met"]) == ("running", met)


def test_a_batch_that_takes_too_long_is_retried_smaller(db, topic):
    topic.produce(ledger.numbered(0, 200))
    ledger.create_tables(db, topic)
    slow_when_large = "SELECT pg_sleep(60) FROM events HAVING count(*) > 40"
    db.start_new_stream("s", f"{ledger.INSERT}; {slow_when_large}", batch_timeout="200 ms")
    ledger.check(db, topic)
    assert rejected(db) == []
    assert 1 < db.value("SELECT max(events) FROM event_ingest.batches") <= 40
    errors = db.column("SELECT detail FROM event_ingest.history WHERE kind = 'error'")
    assert errors and all("longer than batch_timeout" in error for error in errors)


@pytest.mark.parametrize(
    "hang",
    [
        "PERFORM pg_sleep(60)",
        "BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN RETURN NULL; END",
        "LOOP BEGIN PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN END; END LOOP",
    ],
    ids=["plainly", "swallowing_the_cancel", "swallowing_every_cancel"],
)
def test_an_event_that_hangs_is_named_and_can_be_skipped(db, topic, hang):
    topic.produce(ledger.numbered(0, 5))
    ledger.create_tables(db, topic)
    on_each_row(db, f"IF NEW.n = 1 THEN {hang}; END IF")
    db.start_new_stream("s", ledger.INSERT, batch_timeout="200 ms", retry_after="{0 s}")
    wait_for_reason(db, "retrying", "longer than batch_timeout.*offset 1; skip_event")
    assert (landed(db), rejected(db)) == ([0], [])
    db.call("skip_event", "s")
    ledger.check(db, topic)
    assert landed(db) == [0, 2, 3, 4]
    assert db.query("SELECT error_code, retry_at FROM event_ingest.dead_letters") == [
        ("57014", None)
    ]
