"""What a plain scan of a topic table yields."""

import uuid
from datetime import datetime, timezone

import pytest
from psycopg import errors

from harness import robot_logs
from harness.kafka import Message
from harness.scans import POSITION, define, messages_read


def numbered(first, last):
    return [{"n": n} for n in range(first, last + 1)]


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_a_scan_reads_the_topic_as_it_stands(db, make_topic, codec):
    topic = make_topic(3)
    db.execute(robot_logs.topic_table(topic))
    assert db.query("SELECT * FROM robot_events") == []
    topic.produce(robot_logs.messages(1000), {"compression.type": codec})
    assert sorted(db.query("SELECT event_id::text, message FROM robot_events")) == sorted(
        (event["eventId"], event["message"]) for event in robot_logs.events(1000)
    )
    assert db.notices == []


def test_every_part_of_a_message(db, make_topic):
    topic = make_topic(2)
    headers = [("trace-id", b"first"), ("tries", b"3"), ("trace-id", "dernière".encode())]
    topic.produce(
        [
            Message('{"n": 0}', partition=1),
            Message('{"n":  1}\n', '{"id": 7}', 1, 1798761600123, headers),
        ]
    )
    define(
        db,
        topic,
        f"""n int, {POSITION},
        topic text OPTIONS (metadata 'topic'),
        raw text OPTIONS (metadata 'raw'),
        key text OPTIONS (metadata 'key'),
        id int OPTIONS (key_path '$.id'),
        trace text OPTIONS (header 'trace-id'),
        tries int OPTIONS (header 'tries') DEFAULT 1,
        headers jsonb OPTIONS (metadata 'headers'),
        tombstone boolean OPTIONS (metadata 'tombstone')""",
    )
    assert db.row("SELECT * FROM t WHERE n = 1") == {
        "n": 1,
        "part": 1,
        "off": 1,
        "at": datetime(2027, 1, 1, 0, 0, 0, 123000, timezone.utc),
        "topic": topic.name,
        "raw": '{"n":  1}\n',
        "key": '{"id": 7}',
        "id": 7,
        "trace": "dernière",
        "tries": 3,
        "headers": {"trace-id": "dernière", "tries": "3"},
        "tombstone": False,
    }
    assert db.query("SELECT key, id, trace, tries, headers FROM t WHERE n = 0") == [
        (None, None, None, 1, {})
    ]


def test_null_differs_from_empty_and_bytes_are_untouched(db, topic):
    parts = [None, b"", bytes(range(256))]
    topic.produce(Message(part, part, 0, headers=[("h", part)]) for part in parts)
    define(
        db,
        topic,
        """raw bytea OPTIONS (metadata 'raw'), key bytea OPTIONS (metadata 'key'),
        h bytea OPTIONS (header 'h'), tombstone boolean OPTIONS (metadata 'tombstone')""",
    )
    assert db.query("SELECT * FROM t") == [(part, part, part, part is None) for part in parts]


def test_tombstones_are_skipped_and_counted(db, topic):
    topic.produce([{"n": 1}, Message(None, "a", 0), Message(None, "b", 0), {"n": 2}])
    define(db, topic, "n int NOT NULL")
    assert db.column("SELECT n FROM t") == [1, 2]
    assert db.notices[0].startswith('skipped 2 tombstones in topic table "t"')


def test_a_message_may_make_no_rows_or_many(db, topic):
    topic.produce([numbered(1, 3), [], numbered(4, 3000)])
    define(db, topic, f"gone text, n int, {POSITION}")
    db.execute("ALTER FOREIGN TABLE t DROP gone, OPTIONS (rows '$[*]')")
    assert db.query("SELECT n, off FROM t") == [(n, 0 if n <= 3 else 2) for n in range(1, 3001)]


def test_a_message_larger_than_a_fetch(db, topic):
    topic.produce([b"a", b"b" * 20_000_000, b"c"])
    define(db, topic, "raw text OPTIONS (metadata 'raw')")
    assert db.column("SELECT length(raw) FROM t") == [1, 20_000_000, 1]


def test_a_scan_starts_where_retention_left_off(db, topic):
    topic.produce(numbered(0, 9))
    define(db, topic, f"n int, {POSITION}")
    topic.delete_before(7)
    assert db.column("SELECT n FROM t") == db.column("SELECT n FROM t WHERE off > 2") == [7, 8, 9]
    topic.delete_before(10)
    assert db.column("SELECT n FROM t") == []


def test_only_committed_transactions_are_read(db, kafka, topic):
    define(db, topic, "n int")
    producer = kafka.producer({"transactional.id": topic.name})
    producer.list_topics(topic.name, timeout=60)
    producer.init_transactions()

    def begin(first, last):
        producer.begin_transaction()
        topic.send(producer, numbered(first, last))

    def wait_for_rows(expected):
        # The markers are written after the producer has its answer.
        db.wait_until("SELECT array_agg(n) = %s::int[] FROM t", [expected])

    begin(1, 2)
    producer.commit_transaction()
    wait_for_rows([1, 2])
    begin(3, 4)
    producer.abort_transaction()
    assert db.column("SELECT n FROM t") == [1, 2]

    begin(5, 6)
    topic.produce(numbered(7, 7))
    assert db.column("SELECT n FROM t") == [1, 2]
    producer.commit_transaction()
    wait_for_rows([1, 2, 5, 6, 7])


def test_several_topics_by_name_and_by_pattern(db, kafka):
    stem = uuid.uuid4().hex
    names = [f"{stem}-a", f"{stem}-b", f"{stem}-b.old", f"x{stem}-a"]
    for n, name in enumerate(names):
        kafka.create_topic(name, 2).produce([{"n": n}] * 2)
    columns = "n int, topic text OPTIONS (metadata 'topic')"
    expected = [(0, names[0], 2), (1, names[1], 2)]
    counts = "SELECT n, topic, count(*) FROM t GROUP BY 1, 2 ORDER BY 1"

    define(db, f"{names[1]} , {names[0]},{names[1]}", columns)
    assert db.query(counts) == expected
    assert messages_read(db, f"SELECT * FROM t WHERE topic = '{names[1]}'") == 2

    db.execute(f"ALTER FOREIGN TABLE t OPTIONS (DROP topic, topic_pattern '{stem}-a|{stem}-\\w')")
    assert db.query(counts) == expected
    assert db.notices == []

    db.execute(f"ALTER FOREIGN TABLE t OPTIONS (SET topic_pattern '{stem}-*')")
    assert db.query(counts) == []
    assert db.notices[0].startswith('no topic matches the pattern of topic table "t"')


def test_a_missing_topic_is_named(db, topic):
    define(db, f"{topic},{topic}-not", "n int")
    with pytest.raises(errors.FdwTableNotFound, match=f'topic "{topic}-not" does not exist'):
        db.query("SELECT * FROM t")


def test_a_bad_event_is_located(db, make_topic):
    topic = make_topic(2)
    topic.produce(Message(value, partition=1) for value in [{"n": 1}, {"n": 2}, {"n": "many"}])
    define(db, topic, "n int")
    with pytest.raises(errors.DataError) as raised:
        db.query("SELECT count(*) FROM t")
    assert raised.value.diag.message_primary == 'cannot read column "n" of topic table "t"'
    assert raised.value.diag.context == f'topic "{topic}", partition 1, offset 2'
    assert db.column("SELECT n FROM t LIMIT 2") == [1, 2]


def test_bad_events_are_skipped_on_request(db, topic):
    topic.produce([{"n": 1}, "not json", {"n": None}, {"n": 2}, {"n": -1}, b"", {"n": 3}, "{"])
    define(db, topic, "n int NOT NULL CHECK (n > 0)")
    db.execute("SET event_ingest.skip_bad_events = on")
    db.execute("CREATE TABLE kept AS SELECT * FROM t; INSERT INTO kept SELECT * FROM t")
    assert db.column("SELECT n FROM kept") == [1, 2, 3] * 2
    summary, detail = db.notices[0].splitlines()
    assert summary == 'skipped 5 bad events in topic table "t"'
    assert f'topic "{topic}", partition 0, offset 1' in detail
    assert "not valid JSON" in detail


def test_a_misspelt_column_is_pointed_out(db, topic):
    topic.produce([{"n": 1, "colour": "red"}])
    define(db, topic, "n int, color text")
    assert db.query("SELECT * FROM t") == [(1, None)]
    assert db.notices == [
        'column "color" of topic table "t" found its key in no event\n'
        'The nearest key seen is "colour".'
    ]
