"""seek_stream and start_from."""

from datetime import datetime, timedelta, timezone

import pytest
from psycopg import errors

from harness import ledger
from harness.kafka import Message
from harness.ledger import numbered
from harness.trouble import history, landed, next_offsets
from harness.workspace import reserve_port

NOON = datetime(2020, 1, 1, 12, tzinfo=timezone.utc)


def minute(n):
    return NOON + timedelta(minutes=n)


def timed(numbers):
    """Event n is published n minutes after noon."""
    return [Message({"n": n}, timestamp=int(minute(n).timestamp() * 1000)) for n in numbers]


def create(db, topics, **options):
    ledger.create_tables(db, topics)
    db.call("create_stream", "s", ledger.INSERT, **options)


def offsets_after_seek(db, *arguments, **options):
    db.call("seek_stream", "s", *arguments, **options)
    return next_offsets(db)


def test_every_kind_of_position(db, make_topic):
    topic = make_topic(2)
    topic.produce(timed(range(20)))
    topic.delete_before(1)
    create(db, topic)
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    for position, offsets in [
        ("latest", [10, 10]),
        ("EARLIEST", [1, 0]),
        ("infinity", [10, 10]),
        ("-infinity", [1, 0]),
        ("4", [4, 4]),
        ("10", [10, 10]),
        ("2020-01-01 12:07Z", [4, 3]),
        ("2020-01-01 12:07:00.000001Z", [4, 4]),
        ("2020-01-01 21:10", [5, 5]),
        ("2020-01-01 12:19Z", [10, 9]),
        ("now", [10, 10]),
        ("2999-01-01", [10, 10]),
    ]:
        assert offsets_after_seek(db, position) == offsets, position
    assert db.status("s")["state"] == "stopped"

    db.call("seek_stream", "s", "2020-01-01 12:15Z")
    db.execute("CALL event_ingest.run_stream('s')")
    assert landed(db) == [*range(15, 20)]


def test_one_topic_or_partition(db, make_topic):
    first, second = sorted((make_topic(2), make_topic(2)), key=str)
    for topic in (first, second):
        topic.produce(numbered(0, 10))
    create(db, f"{first},{second}")
    assert offsets_after_seek(db, "3", topic=second.name, partition=1) == [0, 0, 0, 3]
    assert offsets_after_seek(db, "latest", topic=first.name) == [5, 5, 0, 3]
    assert offsets_after_seek(db, "2", partition=0) == [2, 5, 2, 3]


def test_positions_that_are_refused(db, make_topic):
    topic = make_topic(2)
    topic.produce(numbered(0, 10))
    topic.delete_before(2)
    create(db, topic, shard="0/2", start_from="3")
    for arguments, complaint in [
        (["6"], "offset 6 is out of range(?s:.*) run from 2 to 5"),
        (["1"], "offset 1 is out of range"),
        (["9" * 30], "out of range for type bigint"),
        (["soon"], "A position is 'earliest', 'latest', an offset or a timestamp"),
        (["-1"], "A position is"),
        ([""], "A position is"),
        ([None], "to_position must not be NULL"),
        (["latest", "elsewhere"], "reads no such topic or partition"),
        (["latest", None, 1], "reads no such topic or partition"),
        (["latest", None, 2], "reads no such topic or partition"),
        (["latest", None, -1], "must not be negative"),
    ]:
        with pytest.raises(errors.DataError, match=complaint):
            db.call("seek_stream", "s", *arguments)
    assert (next_offsets(db), history(db, "seek")) == ([3], [])


def test_a_time_that_retention_has_passed(db, make_topic):
    topic = make_topic(2)
    topic.produce(timed(range(10)))
    create(db, topic)
    assert offsets_after_seek(db, "1960-01-01") == [0, 0]

    topic.delete_before(2)
    with pytest.raises(errors.InvalidParameterValue, match=r"retention has passed .*partition 0"):
        db.call("seek_stream", "s", "2020-01-01 12:02Z")
    with pytest.raises(errors.InvalidParameterValue, match="retention has passed"):
        db.call("create_stream", "late", ledger.INSERT, start_from="2020-01-01 12:02Z")
    assert offsets_after_seek(db, "2020-01-01 12:04Z") == [2, 2]

    topic.delete_before(5)
    topic.delete_before(5, partition=1)
    with pytest.raises(errors.InvalidParameterValue, match="retention has passed"):
        db.call("seek_stream", "s", "2020-01-01 12:08Z")
    assert offsets_after_seek(db, "now") == [5, 5]


def test_back_drops_the_dead_letters_that_will_be_read_again(db, make_topic):
    topic = make_topic(2)
    topic.produce(["bad", "bad", *numbered(0, 10), "bad", "bad", *numbered(10, 20)])
    ledger.start(db, topic)
    db.wait_for("s")
    letters = "SELECT partition, kafka_offset FROM event_ingest.dead_letters ORDER BY 1, 2"

    db.execute("""BEGIN; DELETE FROM landed WHERE partition = 1 AND kafka_offset >= 6;
                  SELECT event_ingest.seek_stream('s', '6', partition => 1)""")
    assert db.query(letters) == [(0, 0), (0, 6), (1, 0)]
    db.execute("COMMIT")
    assert ledger.check(db, topic) == 24
    assert history(db, "skipped") == []
    assert "1 dead letters dropped" in history(db, "seek")[0]


def test_forward_records_the_range_and_back_resets_the_watermark(db, topic):
    topic.produce(timed(range(10)))
    ledger.start(db, topic)
    db.wait_for("s")
    assert db.call("watermark", "s") == minute(8)

    db.call("stop_stream", "s")
    topic.produce(timed(range(10, 20)))
    db.call("seek_stream", "s", "17")
    assert history(db, "skipped") == [
        f'topic "{topic}", partition 0, offsets 10 to 16: passed over by seek_stream'
    ]
    db.execute("CALL event_ingest.run_stream('s')")
    assert (landed(db), db.call("watermark", "s")) == ([*range(10), 17, 18, 19], minute(18))

    db.call("seek_stream", "s", "earliest")
    assert db.value("SELECT coalesce(event_ingest.watermark('s') < %s, true)", [NOON])
    assert db.status("s")["caught_up_to"] is None


def test_a_seek_that_is_rolled_back_did_nothing(db, topic):
    topic.produce([*numbered(0, 5), "bad"])
    ledger.start(db, topic)
    db.wait_for("s")
    db.execute("BEGIN; SELECT event_ingest.seek_stream('s', 'earliest')")
    topic.produce(numbered(5, 10))
    db.execute("ROLLBACK")
    assert ledger.check(db, topic) == 11
    assert history(db, "seek") == []


def test_a_reload_under_a_live_producer_is_exact(db, make_topic):
    topic = make_topic(4)
    ledger.start(db, topic, workers=2, trigger_interval="0")
    with ledger.live_producer(topic, event=lambda n: {"n": n} if n % 50 else "bad"):
        for isolation in ("READ COMMITTED", "REPEATABLE READ") * 2:
            db.wait_until("SELECT count(*) > 100 FROM landed")
            db.execute(f"""BEGIN ISOLATION LEVEL {isolation};
                SELECT event_ingest.seek_stream('s', 'earliest'); TRUNCATE landed; COMMIT""")
    ledger.check(db, topic)


@pytest.mark.parametrize("position", ["latest", "2999-01-01"])
def test_a_seek_to_the_end_never_goes_back(db, topic, position):
    ledger.start(db, topic, trigger_interval="0")
    with ledger.live_producer(topic):
        for _ in range(4):
            before = db.status("s")["events"]
            db.wait_until("SELECT events > %s FROM event_ingest.status", [before])
            db.call("seek_stream", "s", position)
    db.wait_for("s")
    assert db.value("SELECT count(*) - count(DISTINCT kafka_offset) FROM landed") == 0


def test_latest_stops_short_of_an_open_transaction(db, topic):
    producer = topic.transactional_producer()
    topic.transact(producer, numbered(0, 3))
    topic.transact(producer, numbered(3, 6), commit=False)
    producer.begin_transaction()
    topic.send(producer, numbered(6, 9))
    ledger.start(db, topic, start_from="latest")
    producer.commit_transaction()
    db.wait_for("s")
    assert landed(db) == [6, 7, 8]

    # Into the aborted transaction.
    db.execute("TRUNCATE landed; SELECT event_ingest.seek_stream('s', '5')")
    db.wait_for("s")
    assert landed(db) == [6, 7, 8]


@pytest.mark.parametrize(
    ("start_from", "first"), [("latest", 10), ("2020-01-01 12:04Z", 4), ("7", 7)]
)
def test_start_from_is_fixed_by_the_call(db, topic, start_from, first):
    topic.produce(timed(range(10)))
    create(db, topic, start_from=start_from)
    assert next_offsets(db) == [first]

    topic.produce(timed(range(10, 15)))
    db.call("create_stream", "s", ledger.INSERT, start_from=start_from, or_replace=True)
    db.execute("CALL event_ingest.run_stream('s')")
    assert landed(db) == [*range(first, 15)]
    assert history(db, "skipped") == history(db, "seek") == []


def test_only_earliest_needs_no_broker(db):
    db.execute("ALTER SERVER bus OPTIONS (SET brokers %s)", [f"127.0.0.1:{reserve_port()}"])
    create(db, "events", start_from="earliest")
    with pytest.raises(errors.FdwUnableToEstablishConnection):
        db.call("create_stream", "other", ledger.INSERT, start_from="latest")
    assert db.column("SELECT name FROM event_ingest.streams") == ["s"]
