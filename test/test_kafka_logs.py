"""Streams over logs as Kafka really keeps them: with holes, compressed, growing and expiring."""

import hashlib
import random
import re
import time
import uuid

import pytest
from psycopg import errors

from harness import ledger
from harness.kafka import Message
from harness.ledger import numbered
from harness.trouble import damage, frozen, history, landed, next_offsets, stopped, wait_for_reason
from harness.wait import wait_until

CODECS = ["gzip", "snappy", "lz4", "zstd"]


def test_transactions_aborted_open_and_committed(db, topic):
    producer = topic.transactional_producer()
    topic.transact(producer, numbered(100, 105), commit=False)
    topic.transact(producer, numbered(0, 5))
    ledger.start(db, topic)

    # The last offset is the marker that ends the transaction.
    db.wait_for("s")
    assert (landed(db), db.status("s")["lag"], next_offsets(db)) == ([*range(5)], 0, [12])

    topic.transact(producer, numbered(100, 105), commit=False)
    db.wait_for("s")
    assert (db.status("s")["events"], db.status("s")["lag"], next_offsets(db)) == (5, 0, [18])

    # An open transaction holds back what others publish after it, also across a restart.
    producer.begin_transaction()
    topic.send(producer, numbered(5, 10))
    topic.produce(numbered(10, 15))
    with stopped(db):
        db.execute("CALL event_ingest.run_stream('s')")
    db.wait_for_state("s", "running")
    with pytest.raises(errors.QueryCanceled, match="a Kafka transaction is still open"):
        db.wait_for("s", "500 ms")
    assert (landed(db), db.status("s")["lag"], next_offsets(db)) == ([*range(5)], 0, [18])

    producer.commit_transaction()
    assert ledger.check(db, topic) == 15
    assert landed(db) == [*range(15)]
    assert history(db, "skipped") == history(db, "error") == []


def test_compaction_leaves_holes_and_loses_nothing(db, make_topic):
    eager = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    topic = make_topic(config={"cleanup.policy": "compact", **eager})
    topic.produce(Message({"n": n}, key=str(n)) for n in range(10))
    ledger.start(db, topic)
    db.wait_for("s")

    # The last message that the stream read goes, and so does the one that it would read next.
    with stopped(db):
        topic.produce(Message({"n": n}, key=str(n % 10)) for n in range(10, 30))
        topic.produce([Message(None, key="9")])

        def compacted():
            topic.produce([Message(None, key="a new segment, which the cleaner waits for")])
            return db.column("SELECT n FROM events") == [*range(20, 29)]

        wait_until(compacted, "compaction")

    db.wait_for("s")
    assert landed(db) == [*range(10), *range(20, 29)]
    assert (db.status("s")["lag"], next_offsets(db)) == (0, topic.end_offsets())
    assert history(db, "skipped") == history(db, "error") == []


def test_tombstones_are_consumed_without_rows_or_dead_letters(db, topic):
    ledger.start(db, topic)
    topic.produce([Message(None, key="a"), Message({"n": 1}, key="a"), Message(None, key="a")])
    db.wait_for("s")
    with stopped(db):
        topic.produce([None, b""])
    assert ledger.check(db, topic) == 2
    assert db.query("SELECT kafka_offset, value FROM event_ingest.dead_letters") == [(4, b"")]
    status = db.status("s")
    assert (landed(db), status["events"], status["lag"]) == ([1], 5, 0)


def test_every_codec_whether_the_producer_or_the_broker_compressed(db, make_topic):
    # Java and librdkafka frame snappy and lz4 differently.
    events = [{"n": n, "padding": "x" * 200} for n in range(300)]
    topics = [make_topic()] + [make_topic(config={"compression.type": codec}) for codec in CODECS]
    for codec, recompressing in zip(CODECS, topics[1:], strict=True):
        topics[0].produce(events, {"compression.type": codec})
        recompressing.produce(events)
    ledger.create_tables(db, ",".join(map(str, topics)))
    db.start_new_stream("s", ledger.INSERT)
    assert ledger.check(db, *topics) == 8 * 300

    # Reading resumes in the middle of a compressed batch.
    db.execute("""BEGIN; DELETE FROM landed WHERE kafka_offset >= 150;
                  SELECT event_ingest.seek_stream('s', '150'); COMMIT""")
    assert ledger.check(db, *topics) == 8 * 300
    assert db.value("SELECT bool_and(n = kafka_offset % 300) FROM landed")


def test_messages_of_20_megabytes(db, topic):
    text = random.Random(1).randbytes(10 * 2**20).hex()
    db.execute(f"""
        CREATE FOREIGN TABLE events (n int, body text) SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE landed (n int, digest text)
    """)
    db.start_new_stream(
        "s", "INSERT INTO landed SELECT n, md5(body) FROM events", max_batch_bytes="1 MB"
    )
    topic.produce([{"n": 0}, text.encode(), {"n": 1, "body": text}])
    db.wait_for("s")
    with stopped(db):
        topic.produce([{"n": 2, "body": text}, {"n": 3}], {"compression.type": "lz4"})
    db.wait_for("s")

    digest = hashlib.md5(text.encode()).hexdigest()
    assert db.query("TABLE landed") == [(0, None), (1, digest), (2, digest), (3, None)]
    assert db.column("SELECT md5(value) FROM event_ingest.dead_letters") == [digest]
    topic.delete()


def test_added_partitions_are_read_from_their_start(db, make_topic):
    topic = make_topic(2)
    topic.produce(numbered(0, 4))
    ledger.start(db, topic, workers=2, start_from="latest")
    db.wait_for("s")

    # Nothing prompts the stream to look, as wait_for would.
    topic.grow(5)
    topic.produce(numbered(10, 20))
    db.wait_until("SELECT count(*) >= 10 FROM landed")
    with stopped(db):
        topic.grow(6)
        topic.produce(numbered(20, 26))
    db.wait_for("s")
    assert landed(db) == [*range(10, 26)]
    assert next_offsets(db) == topic.end_offsets()


def test_a_pattern_follows_topics_as_they_come_and_go(db, kafka):
    prefix = uuid.uuid4().hex
    ledger.create_tables(db, f"{prefix}-[ab]", "topic_pattern")
    db.start_new_stream("s", ledger.INSERT, workers=2, start_from="latest")
    db.wait_for("s")

    first, second, other = (kafka.create_topic(f"{prefix}-{end}", 2) for end in ("a", "b", "bb"))
    for topic in (other, first, second):
        topic.produce(numbered(0, 6))
    db.wait_until("SELECT count(*) >= 12 FROM landed")
    assert ledger.check(db, first, second) == 12

    first.delete()
    second.produce(numbered(6, 8))
    db.wait_for("s")
    assert db.column("SELECT DISTINCT topic FROM event_ingest.partitions") == [second.name]
    assert history(db, "changed") == [f'topic "{first}" is no longer read']
    assert db.value("SELECT count(*) FROM landed") == 14


def test_a_topic_that_does_not_exist_yet(db, kafka):
    name = uuid.uuid4().hex
    ledger.create_tables(db, name)
    db.start_new_stream("s", ledger.INSERT)
    wait_for_reason(db, "retrying", f'topic "{name}" does not exist.* Create the topic')
    topic = kafka.create_topic(name)
    topic.produce(numbered(0, 3))
    assert ledger.check(db, topic) == 3


def test_retention_of_unread_messages_fails_the_stream(db, make_topic):
    topic = make_topic(config={"retention.ms": "3600000", "segment.ms": "1000"})
    ledger.start(db, topic)
    db.wait_for("s")
    with stopped(db):
        yesterday = int(time.time() - 86400) * 1000
        topic.produce(Message(event, timestamp=yesterday) for event in numbered(0, 5))
        topic.produce(numbered(5, 8))
        db.wait_until("SELECT min(n) = 5 FROM events")

    for _ in range(2):
        wait_for_reason(db, "failed", f'removed unread offsets 0 to 4 of topic "{topic}"')
        assert (landed(db), next_offsets(db), history(db, "skipped")) == ([], [0], [])
        db.call("start_stream", "s")

    db.execute("SELECT event_ingest.seek_stream('s', 'earliest'), event_ingest.start_stream('s')")
    assert ledger.check(db, topic) == 3
    (skipped,) = history(db, "skipped")
    assert "partition 0, offsets 0 to 4" in skipped


def test_retention_of_what_was_read_is_no_loss(db, topic):
    topic.produce(numbered(0, 5))
    topic.delete_before(2)
    ledger.start(db, topic)
    db.wait_for("s")
    with stopped(db):
        topic.produce(numbered(5, 8))
        topic.delete_before(5)
    db.wait_for("s")
    assert (landed(db), history(db, "skipped")) == ([*range(2, 8)], [])


def test_a_running_stream_that_may_skip_records_exactly_what_it_lost(db, make_topic):
    topic = make_topic(2)
    ledger.start(db, topic, on_data_loss="skip")
    db.wait_for("s")
    with frozen(db):
        # The first round may answer a fetch that was under way.
        for _ in range(2):
            topic.produce(numbered(0, 20))
        topic.delete_before(15, partition=1)
    db.wait_for("s")

    (skipped,) = history(db, "skipped")
    first_lost = int(re.search(r"partition 1, offsets (\d+) to 14: removed by ret", skipped)[1])
    offsets = "SELECT kafka_offset FROM landed WHERE partition = %s ORDER BY 1"
    assert db.column(offsets, [0]) == [*range(20)]
    assert db.column(offsets, [1]) == [*range(first_lost), *range(15, 20)]


def test_what_retention_took_of_an_added_partition_is_a_loss(db, topic):
    ledger.start(db, topic)
    db.wait_for("s")
    with stopped(db):
        topic.grow(2)
        topic.produce(numbered(0, 10))
        topic.delete_before(3, partition=1)
    wait_for_reason(db, "failed", "removed unread offsets 0 to 2 of .*, partition 1")


def test_corrupt_data_fails_the_stream_until_a_seek_passes_it(db, workspace, topic):
    for n in range(5):
        topic.produce([{"n": n}])
    damage(workspace, topic, b'{"n": 2}', b'{"n": 7}')
    ledger.start(db, topic)
    wait_for_reason(db, "failed", "corrupt data .* partition 0, at or after offset 2")
    assert landed(db) == [0, 1]

    db.execute("SELECT event_ingest.seek_stream('s', '3'), event_ingest.start_stream('s')")
    db.wait_for("s")
    assert landed(db) == [0, 1, 3, 4]
    (skipped,) = history(db, "skipped")
    assert "offsets 2 to 2" in skipped

    # Damage to what has been read already is none of the stream's business.
    with stopped(db):
        damage(workspace, topic, b'{"n": 4}', b'{"n": 7}')
        topic.produce([{"n": 5}])
    db.wait_for("s")
    assert landed(db) == [0, 1, 3, 4, 5]
