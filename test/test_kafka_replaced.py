"""An offset is never carried over into a log other than the one that it came from."""

import pytest

from harness import ledger
from harness.ledger import numbered
from harness.trouble import frozen, history, landed, next_offsets, stopped, wait_for_reason

REPLACED = "has been replaced, recreated or truncated"


def accept_new_log(db, stream="s"):
    db.call("seek_stream", stream, "earliest")
    db.call("start_stream", stream)
    db.wait_for(stream)


@pytest.mark.parametrize("unseen", [stopped, frozen], ids=["stopped", "running"])
def test_a_topic_recreated_longer_than_before(db, topic, unseen):
    topic.produce([*numbered(0, 4), "bad"])
    ledger.start(db, topic)
    db.wait_for("s")
    with unseen(db):
        topic = topic.recreate()
        topic.produce(numbered(100, 120))
    wait_for_reason(db, "failed", f"{REPLACED}. The message at offset 4 is not the one")
    assert (landed(db), next_offsets(db)) == ([*range(4)], [5])

    # The old log's dead letter will not be read again, so it stays.
    accept_new_log(db)
    assert landed(db) == [*range(4), *range(100, 120)]
    assert db.column("SELECT value FROM event_ingest.dead_letters") == [b"bad"]
    (skipped,) = history(db, "skipped")
    assert "offsets from 5 on, if there were any: the log was replaced" in skipped


def test_a_topic_deleted_under_a_stream_and_recreated_smaller(db, make_topic):
    topic = make_topic(3)
    topic.produce(numbered(0, 9))
    ledger.start(db, topic, workers=2)
    db.wait_for("s")
    topic.delete()
    wait_for_reason(db, "retrying", "does not exist")

    topic = topic.kafka.create_topic(topic.name, 2)
    topic.produce(numbered(100, 102))
    wait_for_reason(db, "failed", f"{REPLACED}.*(beyond its end|no longer has this partition)")
    accept_new_log(db)
    assert (landed(db), next_offsets(db)) == ([*range(9), 100, 101], [1, 1])


def test_a_recreated_topic_when_the_stream_had_read_nothing(db, topic):
    topic.produce(numbered(0, 5))
    topic.delete_before(5)
    ledger.start(db, topic)
    db.wait_for("s")
    with stopped(db):
        topic.recreate().produce(numbered(100, 120))
    wait_for_reason(db, "failed", REPLACED)
    assert landed(db) == []


def test_a_worker_whose_partition_was_empty_takes_nothing_from_the_new_log(db, make_topic):
    topic = make_topic(4)
    topic.produce([{"n": 0}])
    ledger.start(db, topic, workers=4)
    db.wait_for("s")

    # The others do not need the one worker that had read something to tell them.
    with frozen(db, partition=0):
        topic.recreate().produce(numbered(100, 120))
        wait_for_reason(db, "failed", REPLACED)
    accept_new_log(db)
    assert landed(db) == [0, *range(100, 120)]


def test_a_recreated_topic_with_a_marker_where_the_last_message_was(db, topic):
    topic.transact(topic.transactional_producer(), numbered(0, 4))
    ledger.start(db, topic)
    db.wait_for("s")
    with stopped(db):
        topic = topic.recreate()
        producer = topic.transactional_producer()
        topic.transact(producer, numbered(100, 103))
        topic.transact(producer, numbered(103, 110))
    wait_for_reason(db, "failed", REPLACED)
    assert landed(db) == [*range(4)]


def test_a_topic_recreated_while_the_stream_is_too_far_behind_to_fetch(db, topic):
    # More than the batch and the queue behind it can hold.
    topic.produce([{"n": 1, "padding": "x" * 100_000}] * 500)
    ledger.create_tables(db, topic)
    db.call("create_stream", "s", ledger.INSERT, max_batch_events=1)
    db.execute("ALTER TABLE landed RENAME TO away")
    db.call("seek_stream", "s", "5")
    db.call("start_stream", "s")
    wait_for_reason(db, "retrying", 'relation "landed" does not exist')
    with frozen(db):
        topic.recreate()
    wait_for_reason(db, "failed", f"{REPLACED}. The stored offset 5 is beyond its end")
