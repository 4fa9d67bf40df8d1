"""A key that comes twice in a batch, with latest_by and without."""

import random

import psycopg.errors
import pytest

from harness.kafka import Message
from harness.rejections import rejected
from harness.trouble import wait_for_reason

UPSERT = "INSERT INTO state SELECT k, n FROM events ON CONFLICT (k) DO UPDATE SET n = excluded.n"
MERGE = """
    MERGE INTO state s USING events e ON s.k = e.k
    WHEN MATCHED AND e.gone THEN DELETE
    WHEN MATCHED THEN UPDATE SET n = e.n
    WHEN NOT MATCHED AND NOT e.gone THEN INSERT VALUES (e.k, e.n)
"""


def create_tables(db, topic):
    db.execute(f"""
        CREATE FOREIGN TABLE events (
            k text OPTIONS (metadata 'key'), n int, gone boolean OPTIONS (metadata 'tombstone')
        ) SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE state (k text PRIMARY KEY, n int CHECK (n >= 0))
    """)


def publish(topic, changes):
    topic.produce(Message(None if n is None else {"n": n}, key=k) for k, n in changes)


def state(db):
    return dict(db.query("TABLE state"))


@pytest.mark.parametrize("query", [UPSERT, MERGE], ids=["on_conflict", "merge"])
def test_a_plain_upsert_ends_with_the_last_value_and_rejects_nothing(db, make_topic, query):
    topic = make_topic(3)
    choose = random.Random(3)
    changes = [(f"key {choose.randrange(500)}", n) for n in range(3000)]
    changes += [("hot", n) for n in range(50)]
    publish(topic, changes)
    create_tables(db, topic)
    first_transaction = db.value("SELECT txid_current()")
    db.start_new_stream("s", query)
    db.wait_for("s")
    assert (state(db), rejected(db)) == (dict(changes), [])
    assert db.value("SELECT txid_current()") - first_transaction < len(changes) / 3
    wait_for_reason(db, "running", "Set latest_by")

    db.call("alter_stream", "s", latest_by=["k"])
    publish(topic, changes[::-1])
    db.wait_for("s")
    assert state(db) == dict(changes[::-1])
    assert db.status("s")["reason"] is None


def test_upserts_and_deletes_agree_with_one_event_at_a_time(db, make_topic):
    topic = make_topic(4)
    choose = random.Random(4)
    changes = [(f"key {choose.randrange(300)}", choose.choice([n, n, None])) for n in range(8000)]
    publish(topic, changes)
    create_tables(db, topic)
    db.start_new_stream("s", MERGE, latest_by=["k"], workers=2, max_batch_events=777)
    db.wait_for("s")
    assert state(db) == {k: n for k, n in dict(changes).items() if n is not None}
    status = db.status("s")
    assert (status["events"], status["reason"]) == (len(changes), None)
    assert status["rows_written"] < len(changes) / 2


def test_keys_are_compared_as_an_index_compares_them(db, topic):
    keys = [("1.0", "a"), ("2", "a"), ("1", "b"), (None, "a"), ("1.00", "a"), (None, "a")]
    topic.produce({"a": a, "b": b, "n": n} for n, (a, b) in enumerate(keys))
    db.execute(f"""
        CREATE FOREIGN TABLE events (a numeric, "B" text, n int, shapeless json)
            SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE seen (ns int[])
    """)
    query = "INSERT INTO seen SELECT array_agg(n) FROM events"
    for column, complaint in [("nope", "does not exist"), ("shapeless", "cannot be a key")]:
        with pytest.raises(psycopg.errors.ProgrammingError, match=complaint):
            db.call("create_stream", "s", query, latest_by=[column])
    db.start_new_stream("s", query, latest_by=["a", "B"])
    db.wait_for("s")
    assert db.column("TABLE seen") == [[1, 2, 3, 4, 5]]


def test_a_bad_last_event_does_not_hide_the_one_before_it(db, topic):
    publish(topic, [("a", 1), ("b", 2), ("a", -3), ("b", 4), ("c", 5), ("c", "six")])
    create_tables(db, topic)
    db.start_new_stream("s", UPSERT, latest_by=["k"])
    assert db.value("SELECT on_error FROM event_ingest.streams") == "stop"
    assert "offset 2;" in db.wait_for_state("s", "failed")["reason"]
    assert state(db) == {"a": 1, "b": 2}

    db.call("alter_stream", "s", on_error="dead_letter")
    db.call("start_stream", "s")
    db.wait_for("s")
    assert (state(db), rejected(db)) == ({"a": 1, "b": 4, "c": 5}, [2, 5])
