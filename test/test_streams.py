"""Streams doing their main job: the SQL that users give them, over a real broker."""

import psycopg
import pytest

from harness import ledger, markdown, robot_logs
from harness.database import Database
from harness.kafka import Message
from harness.wait import wait_until


def test_a_stream_gives_the_rows_of_the_batch_query(db, make_topic):
    topic = make_topic(4)
    topic.produce(robot_logs.messages(20_000))
    db.execute(robot_logs.TABLES + robot_logs.topic_table(topic))
    db.start_new_stream("s", robot_logs.INSERT, workers=2, max_batch_events=3000)
    db.wait_for("s")
    assert db.value("SELECT count(*) FROM robot_logs") > 17_000
    assert db.differences(robot_logs.SELECT, "TABLE robot_logs") == []


def test_a_stream_comes_back_after_a_restart_but_not_after_a_stop(db, own_cluster, topic):
    ledger.start(db, topic)
    db.call("create_stream", "idle", ledger.INSERT)
    own_cluster.restart()
    topic.produce(ledger.numbered(0, 10))
    assert ledger.check(db, topic) == 10
    assert db.status("idle")["state"] == "stopped"


def test_without_the_preload_starting_says_what_to_set(make_cluster):
    db = Database.create(make_cluster({"shared_preload_libraries": ""}), "bare", "127.0.0.1:1")
    ledger.create_tables(db, "events")
    db.call("create_stream", "s", ledger.INSERT)
    for start in ("SELECT event_ingest.start_stream('s')", "CALL event_ingest.run_stream('s')"):
        with pytest.raises(psycopg.Error, match="Add event_ingest to shared_preload_libraries"):
            db.execute(start)


def test_nothing_commits_after_a_stop_and_a_start_resumes(db, topic):
    ledger.start(db, topic, trigger_interval="0")
    with ledger.live_producer(topic):
        for _ in range(5):
            db.wait_until("SELECT count(*) > %s FROM landed", [db.status("s")["events"]])
            db.call("stop_stream", "s")
            at_stop = db.value("SELECT count(*) FROM landed")
            wait_until(lambda: not db.worker_pids("s"), "the worker to leave")
            assert db.value("SELECT count(*) FROM landed") == at_stop
            assert db.status("s")["state"] == "stopped"
            db.call("start_stream", "s")
    ledger.check(db, topic)


def test_workers_share_the_partitions_and_keep_their_order(db, make_topic):
    topic = make_topic(6)
    ledger.start(db, topic, max_batch_events=100)
    db.execute("ALTER TABLE landed ADD arrival serial")
    for workers in (3, 4, 2):
        db.call("alter_stream", "s", workers=workers)
        topic.produce(ledger.numbered(0, 600))
        db.wait_for("s")
    assert db.column("SELECT count(*) FROM event_ingest.partitions GROUP BY pid") == [3, 3]
    assert set(db.column("SELECT pid FROM event_ingest.partitions")) == set(db.worker_pids("s"))
    assert ledger.check(db, topic) == 1800
    in_order = "SELECT array_agg(kafka_offset ORDER BY arrival) FROM landed GROUP BY partition"
    assert db.column(in_order) == [list(range(300))] * 6


def test_a_worker_without_a_partition_holds_nothing_up(db, topic):
    topic.produce(ledger.numbered(0, 10))
    ledger.start(db, topic, workers=3)
    assert ledger.check(db, topic) == 10
    assert db.status("s")["state"] == "running"
    assert db.value("SELECT event_ingest.watermark('s')") is not None


@pytest.mark.parametrize("limit", [{"max_batch_events": 100}, {"max_batch_bytes": 1000}])
def test_a_full_batch_does_not_wait_for_the_trigger(db, topic, limit):
    topic.produce(ledger.numbered(100, 1000))  # ten bytes each
    ledger.start(db, topic, trigger_interval="1 hour", **limit)
    db.wait_until("SELECT count(*) > 800 FROM landed")
    assert db.value("SELECT max(events) FROM event_ingest.batches") == 100


def test_an_idle_stream_takes_an_event_at_once_and_the_next_waits(db, topic):
    ledger.start(db, topic, trigger_interval="1 hour")
    db.wait_for("s")
    topic.produce([{"n": 1}])
    db.wait_until("SELECT count(*) = 1 FROM landed")
    topic.produce([{"n": 2}])
    db.wait_until("SELECT lag = 1 FROM event_ingest.status")
    assert db.column("SELECT n FROM landed") == [1]


TOTALS = "CREATE TABLE t (k bigint PRIMARY KEY, v numeric);"
GROUPED = "SELECT n % 7 AS k, sum(n) AS v FROM events GROUP BY 1"

# The tables, and SQL that leaves the same in t wherever the batches end.
KINDS_OF_SQL = {
    "upsert": (
        TOTALS,
        f"INSERT INTO t {GROUPED} ON CONFLICT (k) DO UPDATE SET v = t.v + excluded.v",
    ),
    "merge": (
        TOTALS,
        f"""MERGE INTO t USING ({GROUPED}) g ON t.k = g.k
            WHEN MATCHED THEN UPDATE SET v = t.v + g.v
            WHEN NOT MATCHED THEN INSERT VALUES (g.k, g.v)""",
    ),
    "update and delete": (
        TOTALS + "INSERT INTO t SELECT i, 0 FROM generate_series(0, 600) i",
        """UPDATE t SET v = v + n FROM events WHERE k = n;
           DELETE FROM t USING events WHERE k = n AND v % 2 = 0;""",
    ),
    "several targets in one statement": (
        "CREATE TABLE a (n bigint); CREATE TABLE b (n bigint);"
        "CREATE VIEW t AS TABLE a UNION ALL SELECT -n FROM b",
        "WITH x AS (INSERT INTO a SELECT n FROM events RETURNING n) INSERT INTO b TABLE x",
    ),
    "the source twice, through a view": (
        "CREATE TABLE t (n bigint); CREATE VIEW odd AS SELECT n FROM events WHERE n % 2 = 1",
        "INSERT INTO t SELECT n FROM events JOIN odd USING (n)",
    ),
    "procedure": (
        """CREATE TABLE t (n bigint);
           CREATE PROCEDURE load() LANGUAGE plpgsql AS $$
           DECLARE e record;
           BEGIN FOR e IN TABLE events LOOP INSERT INTO t VALUES (e.n); END LOOP; END $$""",
        "CALL load()",
    ),
    "function": (
        """CREATE TABLE t (n bigint);
           CREATE FUNCTION keep(bigint) RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES ($1)'""",
        "SELECT keep(n) FROM events",
    ),
    "flattening into partitions": (
        """CREATE TABLE t (n bigint, i int) PARTITION BY HASH (n);
           CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)""",
        "INSERT INTO t SELECT n, i FROM events, generate_series(1, n % 4) i",
    ),
}


@pytest.mark.parametrize(("tables", "sql"), KINDS_OF_SQL.values(), ids=KINDS_OF_SQL)
def test_any_sql_does_what_it_does_when_run_once(db, topic, tables, sql):
    topic.produce(ledger.numbered(0, 500))
    ledger.create_tables(db, topic)
    db.execute(f"CREATE SCHEMA once; SET search_path = once, public; {tables}; {sql}")
    db.execute(f"CREATE SCHEMA streamed; SET search_path = streamed, public; {tables}")
    db.start_new_stream("s", sql, source="events", max_batch_events=64)
    db.wait_for("s")
    assert db.value("SELECT count(*) FROM once.t") > 0
    assert db.differences("TABLE once.t", "TABLE streamed.t") == []


def test_the_sql_and_the_decoding_run_in_the_creators_time_zone(db, topic):
    topic.produce([{"at": "2027-01-01 00:30:00"}])
    db.execute(f"""
        CREATE FOREIGN TABLE e (at timestamptz) SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE t (at timestamptz, day date);
        SET TimeZone = 'Asia/Tokyo'
    """)
    db.start_new_stream("s", "INSERT INTO t SELECT at, at::date FROM e")
    db.wait_for("s")
    db.execute("SET TimeZone = 'UTC'")
    assert db.query("SELECT at::text, day::text FROM t") == [
        ("2026-12-31 15:30:00+00", "2027-01-01")
    ]


# What only shows when the SQL runs: the body of a procedure, and the reason to expect.
UNSAFE = {
    "INSERT INTO fleeting SELECT n FROM events": "cannot write to unlogged table",
    "INSERT INTO parent SELECT n FROM events": 'cannot write to unlogged table "child"',
    "INSERT INTO landed TABLE events LIMIT 1": "cannot have LIMIT",
    "INSERT INTO landed (n) TABLE others": "only one topic table",
    "INSERT INTO landed (n) VALUES (1)": "did not read topic table",
    "ALTER TABLE events ALTER n TYPE text; PERFORM md5(n) FROM events": "is being used",
    "INSERT INTO landed TABLE events; COMMIT": "invalid transaction termination",
}


def test_sql_that_would_lose_events_moves_no_offset(db, topic):
    topic.produce(ledger.numbered(0, 100))
    ledger.create_tables(db, topic)
    db.execute(f"""
        CREATE FOREIGN TABLE others (n int) SERVER bus OPTIONS (topic '{topic}');
        CREATE UNLOGGED TABLE fleeting (n int);
        CREATE TABLE parent (n int) PARTITION BY LIST (n);
        CREATE UNLOGGED TABLE child PARTITION OF parent DEFAULT
    """)
    for body, reason in UNSAFE.items():
        db.execute(f"CREATE OR REPLACE PROCEDURE p() LANGUAGE plpgsql AS 'BEGIN {body}; END'")
        db.start_new_stream("s", "CALL p()", source="events", or_replace=True)
        db.wait_until("SELECT strpos(reason, %s) > 0 FROM event_ingest.status", [reason])
        status = db.status("s")
        assert (status["state"], status["events"], status["dead_letters"]) == ("retrying", 0, 0)
    db.call("alter_stream", "s", query=ledger.INSERT)
    assert ledger.check(db, topic) == 100


def test_wait_for_waits_for_the_topic_that_the_table_names_now(db, make_topic):
    topics = [make_topic() for _ in range(3)]
    for topic in topics:
        topic.produce(ledger.numbered(0, 10))
    ledger.start(db, topics[0])
    for topic in topics:
        db.execute("ALTER FOREIGN TABLE events OPTIONS (SET topic %s)", [topic.name])
        db.wait_for("s")
        assert db.value("SELECT count(*) FROM landed WHERE topic = %s", [topic.name]) == 10


def test_plans_suit_the_size_of_the_batch(db, topic):
    ledger.create_tables(db, topic)
    db.execute("""
        CREATE TABLE names AS SELECT i::bigint AS n, i::text AS name
        FROM generate_series(0, 20000) i;
        ALTER TABLE names ADD PRIMARY KEY (n);
        ANALYZE names;
        CREATE TABLE scans (events bigint, whole_table bigint);
        CREATE PROCEDURE load() LANGUAGE plpgsql AS $$
        DECLARE before bigint := pg_stat_get_xact_numscans('names'::regclass);
        BEGIN
            INSERT INTO landed (n, topic) SELECT n, name FROM events JOIN names USING (n);
            INSERT INTO scans
            SELECT count(*), pg_stat_get_xact_numscans('names'::regclass) - before FROM events;
        END $$
    """)
    db.start_new_stream("s", "CALL load()", source="events")
    for count in (2, 20_000, 2):
        topic.produce(ledger.numbered(0, count), {"linger.ms": 1000, "batch.num.messages": 20_000})
        db.wait_for("s")
    assert db.column("SELECT DISTINCT whole_table FROM scans WHERE events <= 2") == [0]
    assert db.column("SELECT whole_table FROM scans ORDER BY events DESC LIMIT 1") == [1]


def test_the_manual_runs(db, kafka, make_topic):
    topic = make_topic(4)
    orders = [{"orderId": n, "customerId": n % 3, "total": n} for n in range(1, 101)]
    topic.produce(Message(order, key=str(order["orderId"])) for order in orders)
    markdown.run_page(db, "docs/streams.md", kafka.address, {"shop.orders": topic.name})
    assert db.query("SELECT count(*), sum(total) FROM orders") == [(100, 5050)]
    assert db.value("SELECT sum(total) FROM spending") == 5050
    assert db.value("SELECT count(*) FROM large_orders") == 10
