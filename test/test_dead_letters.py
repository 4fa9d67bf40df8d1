"""The view of dead letters: what it keeps, and who may do what to it."""

import random
from datetime import datetime, timezone

import psycopg.errors
import pytest

from harness import ledger, markdown
from harness.kafka import Message
from harness.rejections import rejected
from harness.trouble import landed


def test_a_message_is_kept_byte_for_byte_and_replayed_as_it_came(db, topic):
    headers = [("id", b"1"), ("id", b"2"), ("null", None), ("empty", b""), ("bytes", b"\0\xff")]
    noise = random.Random(0).randbytes
    messages = [
        Message(bytes(range(256)), key=b"\0k\xff", headers=headers, timestamp=1_798_761_600_123),
        Message(b"", key=b""),
        Message(b' {"n": "\xc3\xa9\\u0000"}\r\n'),
        Message(noise(3_000_000), key=noise(100_000)),
    ]
    topic.produce(messages)
    ledger.start(db, topic)
    db.wait_for("s")
    assert "has 4 dead letters" in db.notices[-1]
    kept = "SELECT key, value FROM event_ingest.dead_letters ORDER BY kafka_offset"
    assert db.query(kept) == [(message.key, message.value) for message in messages]

    first = db.row("SELECT * FROM event_ingest.dead_letters WHERE kafka_offset = 0")
    assert (first["stream"], first["topic"], first["partition"]) == ("s", topic.name, 0)
    assert first["kafka_timestamp"] == datetime(2027, 1, 1, 0, 0, 0, 123_000, timezone.utc)
    assert first["headers"] == {"id": "2", "null": None, "empty": "", "bytes": "\ufffd\ufffd"}
    assert (first["attempts"], first["retry_at"]) == (1, None)
    error = db.value("SELECT error FROM event_ingest.dead_letters WHERE kafka_offset = 2")
    assert 'column "n" of topic table "events"' in error

    db.execute(f"""
        CREATE FOREIGN TABLE whole (
            topic text OPTIONS (metadata 'topic'), partition int OPTIONS (metadata 'partition'),
            at bigint OPTIONS (metadata 'offset'), sent timestamptz OPTIONS (metadata 'timestamp'),
            key bytea OPTIONS (metadata 'key'), value bytea OPTIONS (metadata 'raw'),
            id text OPTIONS (header 'id'), "null" text OPTIONS (header 'null'),
            empty text OPTIONS (header 'empty'), bytes bytea OPTIONS (header 'bytes')
        ) SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE copies (LIKE whole)
    """)
    db.call("alter_stream", "s", query="INSERT INTO copies TABLE whole", max_batch_bytes="1 MB")
    assert db.call("replay_dead_letters", "s") == 4
    db.wait_for("s")
    assert db.differences("TABLE copies", "TABLE whole") == []
    assert db.value("SELECT bytes FROM copies WHERE at = 0") == b"\0\xff"
    assert rejected(db) == []


def test_the_owner_edits_and_deletes_and_nobody_else(db, topic):
    topic.produce([b"secret 0", b"secret 1", b"secret 2", b"secret 3", {"n": 4}])
    ledger.create_tables(db, topic)
    db.execute("""
        CREATE ROLE loader LOGIN; CREATE ROLE stranger LOGIN;
        CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
        GRANT USAGE ON FOREIGN SERVER bus TO loader; GRANT ALL ON events, landed TO loader
    """)
    owner, stranger, watcher = map(db.connect, ["loader", "stranger", "watcher"])
    owner.start_new_stream("s", ledger.INSERT)
    db.wait_for("s")
    edit = "UPDATE event_ingest.dead_letters SET value = %s WHERE kafka_offset = %s"
    delete = "DELETE FROM event_ingest.dead_letters WHERE kafka_offset = %s"

    assert rejected(stranger) == []
    assert stranger.execute(edit, [b"", 0]) == stranger.execute(delete, [0]) == 0
    assert rejected(watcher) == [0, 1, 2, 3]
    hidden = "SELECT DISTINCT key, value, headers, error FROM event_ingest.dead_letters"
    assert watcher.query(hidden) == [(None,) * 4]
    for attempt in (
        lambda: watcher.execute(edit, [b"", 0]),
        lambda: watcher.execute(delete, [0]),
        lambda: watcher.call("replay_dead_letters", "s"),
        lambda: stranger.call("replay_dead_letters", "s"),
        lambda: stranger.call("skip_event", "s"),
        lambda: owner.execute("UPDATE event_ingest.dead_letters SET kafka_offset = 9"),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            attempt()
    for change in ("key = 'k'", "retry_at = now()", "attempts = 0, value = ''"):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="Only value"):
            db.execute(f"UPDATE event_ingest.dead_letters SET {change}")

    with owner.connection.transaction(force_rollback=True):
        assert owner.execute("DELETE FROM event_ingest.dead_letters") == 4
    assert owner.execute(edit, [b'{"n": 0}', 0]) == 1
    assert owner.execute(edit, [b'{"n": "still bad"}', 1]) == 1
    assert owner.execute(delete, [2]) == 1
    assert owner.call("replay_dead_letters", "s") == 3
    db.wait_for("s")
    assert (landed(db), rejected(db)) == ([0, 4], [1, 3])
    again = db.row("SELECT * FROM event_ingest.dead_letters WHERE kafka_offset = 1")
    assert (again["attempts"], again["retry_at"]) == (2, None)
    assert "still bad" in again["error"]
    status = db.status("s")
    assert (status["events"], status["rows_written"], status["dead_letters"]) == (5, 2, 2)

    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match="2 dead letters"):
        owner.call("drop_stream", "s")
    owner.call("drop_stream", "s", force=True)
    assert db.value("SELECT count(*) FROM event_ingest.stream_dead_letter") == 0


def test_history_tells_the_story_and_keeps_what_was_skipped(db, topic):
    topic.produce([{"n": 0, "robot": 1}, b"{", {"n": 2}])
    ledger.create_tables(db, topic)
    db.execute("ALTER FOREIGN TABLE events ADD robto int")
    db.start_new_stream("s", ledger.INSERT, on_error="stop")
    db.wait_for_state("s", "failed")
    db.call("skip_event", "s")
    db.call("seek_stream", "s", "latest")
    db.execute("ALTER TABLE landed RENAME TO away")
    topic.produce([{"n": 3}])
    db.call("start_stream", "s")
    db.wait_until("SELECT count(*) > 0 FROM event_ingest.history WHERE kind = 'error'")
    db.execute("ALTER TABLE away RENAME TO landed")
    db.wait_for("s")
    db.call("alter_stream", "s", on_error="dead_letter")
    db.call("stop_stream", "s")

    story = db.query("SELECT kind, detail FROM event_ingest.history WHERE kind <> 'running'")
    kinds = "created started column failed skip_event skipped seek started error changed stopped"
    assert [kind for kind, _ in story] == kinds.split()
    details = dict(story)
    assert 'the nearest key seen is "robot"' in details["column"]
    assert "offset 1" in details["failed"] and "offset 1" in details["skip_event"]
    assert "offsets 2 to 2" in details["skipped"]
    assert '"landed" does not exist' in details["error"]

    db.execute("SELECT event_ingest.alter_stream('s', workers => 1) FROM generate_series(1, 1010)")
    remaining = db.query("SELECT kind, count(*) FROM event_ingest.history GROUP BY 1")
    assert dict(remaining) == {"changed": 1000, "skipped": 1}


def test_the_examples_of_the_manual(db, kafka, topic):
    topic.produce(
        [
            {"id": 1, "customer": 1, "total": 10},
            {"id": 2, "customer": 1, "total": "12,50"},
            {"id": 3, "customer": 2, "total": 30},
            b"hello",
        ]
    )
    page = markdown.sql_blocks("docs/dead-letters.md")
    skipping = [block for block in page if "skip_event" in block]
    for block in page[: page.index(skipping[0])]:
        markdown.run_sql(db, block, kafka.address, {"shop-orders": topic.name})
    db.wait_for("orders")
    assert db.query("SELECT id, total::float FROM orders ORDER BY 1") == [
        (1, 10),
        (2, 12.5),
        (3, 30),
    ]
    assert rejected(db) == []

    topic.produce([b"hello again", {"id": 4, "customer": 1, "total": 40}])
    db.wait_for_state("orders", "failed")
    for block in page[page.index(skipping[0]) :]:
        markdown.run_sql(db, block, kafka.address)
    db.wait_for("orders")
    assert (db.value("SELECT max(id) FROM orders"), rejected(db)) == (4, [4])
