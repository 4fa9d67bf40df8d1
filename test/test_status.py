"""The views that say how a stream is doing, its notifications, and what outside tools see of it."""

import json
import re

import psycopg
import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import ledger
from harness.kafka import Message
from harness.wait import wait_until

VIEWS = ("streams", "status", "partitions", "batches", "latency", "latency_history", "history")


def test_the_views_agree_with_what_was_loaded(db, make_topic):
    topic = make_topic(4)
    messages = [json.dumps(event) for event in ledger.numbered(0, 399)] + ["secret"]
    topic.produce(Message(message, timestamp=1_600_000_000_000) for message in messages)
    ledger.create_tables(db, topic)
    db.call("create_stream", "s", ledger.INSERT + " WHERE n >= 99", workers=2)
    assert db.status("s") == {
        **dict.fromkeys(["lag", "staleness", "caught_up_to", "last_event_time", "reason"]),
        **dict.fromkeys(["events_per_second", "events", "rows_written", "dead_letters"], 0),
        **{"name": "s", "state": "stopped", "sla_met": False},
    }

    db.call("start_stream", "s")
    db.wait_for("s")
    status = db.wait_for_state("s", "running")
    assert (status["events"], status["rows_written"], status["dead_letters"]) == (400, 300, 1)
    assert (status["lag"], status["sla_met"], status["reason"]) == (0, True, None)
    assert status["last_event_time"].timestamp() == 1_600_000_000

    partitions = db.query("SELECT * FROM event_ingest.partitions")
    assert [row[:-1] for row in partitions] == [("s", topic.name, p, 100, 100, 0) for p in range(4)]
    assert sorted(row[-1] for row in partitions) == sorted(2 * db.worker_pids("s"))
    assert db.query("""
        SELECT sum(events), sum(bytes), sum(rows_written), sum(rejected),
               array_agg(DISTINCT pid), bool_and(least(decode_ms, query_ms, commit_ms) >= 0)
        FROM event_ingest.batches
    """) == [(400, sum(map(len, messages)), 300, 1, db.worker_pids("s"), True)]

    db.execute("CREATE ROLE stranger LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    stranger, watcher = db.connect("stranger"), db.connect("watcher")
    for view in (*VIEWS, "dead_letters"):
        assert stranger.query(f"TABLE event_ingest.{view}") == []
        seen = watcher.query(f"TABLE event_ingest.{view}")
        assert seen and "secret" not in str(seen), view
    for call in ("status(1)", "partitions(1)", "batches(1)", "latency(1, true)"):
        assert watcher.query(f"SELECT FROM event_ingest.live_{call}")
        assert stranger.query(f"SELECT FROM event_ingest.live_{call}") == []


def test_the_rate_and_the_last_batches(db, topic):
    ledger.start(db, topic, max_batch_events=2)
    db.wait_for("s")
    before = db.value("SELECT now()")
    topic.produce(ledger.numbered(0, 500))
    db.wait_for("s")

    rate = db.status("s")["events_per_second"]
    seconds = (db.value("SELECT now()") - before).total_seconds()
    assert rate <= 500
    assert rate >= 499 / max(seconds, 1) or seconds > 9
    assert db.value("SELECT count(*) FROM event_ingest.batches") == 200


def test_each_change_of_state_is_sent_and_recorded(db, topic):
    name = 'a "stream"'
    listener = db.connect().connection
    listener.execute("LISTEN event_ingest")

    ledger.create_tables(db, topic)
    db.call("create_stream", name, ledger.INSERT, on_error="stop")
    with db.connection.transaction(force_rollback=True):
        db.call("start_stream", name)
    db.call("start_stream", name)
    heard = wait_for_notifications(listener, 2)

    db.execute("ALTER TABLE landed RENAME TO away")
    topic.produce(ledger.numbered(0, 1))
    heard += wait_for_notifications(listener, 1)
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.wait_for(name, "0.5 s")
    db.execute("ALTER TABLE away RENAME TO landed")
    heard += wait_for_notifications(listener, 1)
    topic.produce(["bad"])
    heard += wait_for_notifications(listener, 1)
    db.call("stop_stream", name)
    heard += wait_for_notifications(listener, 1)

    states = ["starting", "running", "retrying", "running", "failed", "stopped"]
    assert heard == [{"stream": name, "state": state} for state in states]
    history = db.query("SELECT kind, detail FROM event_ingest.history")
    kinds = ["created", "started", "running", "error", "running", "failed", "stopped"]
    assert [kind for kind, _ in history] == kinds
    assert 'relation "landed" does not exist' in dict(history)["error"]


def wait_for_notifications(listener, count):
    notifications = listener.notifies(timeout=60, stop_after=count)
    return [json.loads(notification.payload) for notification in notifications]


def test_what_a_worker_died_of_is_recorded_by_the_next(db, topic):
    ledger.create_tables(db, topic)
    db.call("create_stream", "s", ledger.INSERT)
    admin = db.cluster.psql
    admin(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS false")
    db.call("start_stream", "s")
    reason = db.wait_for_state("s", "retrying")["reason"]
    admin(f"ALTER DATABASE {db.name} ALLOW_CONNECTIONS true")
    db.wait_for("s")

    assert db.query("SELECT kind, detail FROM event_ingest.history OFFSET 2") == [
        ("error", reason),
        ("running", None),
    ]


def test_the_history_is_pruned_but_for_what_was_skipped(db, topic):
    topic.produce(ledger.numbered(0, 5))
    ledger.create_tables(db, topic)
    db.call("create_stream", "s", ledger.INSERT)
    db.call("seek_stream", "s", "latest")
    db.execute("""
        INSERT INTO event_ingest.stream_history (stream_id, kind)
        SELECT 1, 'error' FROM generate_series(1, 1200)
    """)
    db.call("alter_stream", "s", workers=2)

    counts = db.query("SELECT kind, count(*) FROM event_ingest.history GROUP BY 1")
    assert dict(counts) == {"skipped": 1, "error": 999, "changed": 1}


def test_a_worker_shows_its_stream_and_what_it_waits_for(db, topic):
    def shows(state, query):
        return db.wait_until(
            "SELECT wait_event_type FROM pg_stat_activity"
            " WHERE datname = current_database() AND backend_type = 'event_ingest worker'"
            " AND application_name = 'event_ingest s' AND state = %s AND query = %s",
            [state, query],
        )

    ledger.start(db, topic, trigger_interval="1 hour")
    assert shows("idle", "waiting for events") == "Extension"
    with db.connect().connection as blocker, blocker.transaction():
        blocker.execute("LOCK landed")
        topic.produce(ledger.numbered(0, 1))
        wait_until(lambda: shows("active", ledger.INSERT) == "Lock")
        shows("idle", "waiting to retry")
    db.wait_for("s")
    topic.produce(ledger.numbered(1, 2))
    shows("idle", "waiting for trigger_interval")


def test_kafka_shows_the_lag_of_the_mirrored_group(db, kafka, make_topic):
    topic = make_topic(2)
    default_group, chosen_group = f"event_ingest.{db.name}.s", f"chosen-{topic}"

    def mirrored(group):
        consumer = Consumer({**kafka.config, "group.id": group})
        found = consumer.committed([TopicPartition(topic.name, p) for p in range(2)], timeout=60)
        consumer.close()
        return [partition.offset for partition in found]

    topic.produce(ledger.numbered(0, 10))
    ledger.start(db, topic, workers=2)
    wait_until(lambda: mirrored(default_group) == [5, 5], "the mirror")
    db.call("alter_stream", "s", group_id=chosen_group)
    wait_until(lambda: mirrored(chosen_group) == [5, 5], "the mirror in the new group")

    # It stops before its next routine mirroring.
    topic.produce(ledger.numbered(10, 20))
    db.wait_until("SELECT events = 20 FROM event_ingest.status")
    db.call("stop_stream", "s")
    topic.produce(ledger.numbered(20, 23))
    wait_until(lambda: mirrored(chosen_group) == [10, 10], "the last mirror")

    db.call("create_stream", "brief", ledger.INSERT)
    db.execute("CALL event_ingest.run_stream('brief')")
    wait_until(
        lambda: mirrored(f"event_ingest.{db.name}.brief") == [12, 11],
        "the batch's mirror",
        timeout=15,
    )

    table = kafka.tool("consumer.group.ConsumerGroupCommand", "--describe", "--group", chosen_group)
    rows = re.findall(rf"^{chosen_group} +{topic} +(\d+) +(\d+) +(\d+) +(\d+)", table, re.M)
    assert sorted(rows) == [("0", "10", "12", "2"), ("1", "10", "11", "1")], table
