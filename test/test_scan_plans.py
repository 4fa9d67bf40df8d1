"""Plain scans inside larger plans, in cursors and behind views."""

import pytest
from psycopg import errors

from harness.scans import POSITION, define, plan_nodes

PARALLEL = """
    SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
    CREATE TABLE big AS SELECT n FROM generate_series(1, 10000) n;
    ANALYZE big;
"""
BESIDE_A_GATHER = "SELECT (SELECT count(*) FROM big), sum(n) FROM t"


@pytest.fixture
def five(db, topic):
    """The table t, in which n goes from 1 to 5."""
    topic.produce({"n": n} for n in range(1, 6))
    define(db, topic, f"n int, {POSITION}")
    return topic


@pytest.mark.parametrize("method", ["hashjoin", "mergejoin", "nestloop"])
def test_a_self_join(db, five, method):
    db.execute("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off")
    db.execute(f"SET enable_material = off; SET enable_{method} = on")
    pairs = db.query("SELECT a.n, b.n FROM t a JOIN t b ON b.n = a.n + 1 ORDER BY 1")
    assert pairs == [(1, 2), (2, 3), (3, 4), (4, 5)]


def test_a_rescan_yields_the_same_rows_although_the_topic_grows(db, five):
    db.execute(
        """BEGIN; DECLARE counts CURSOR FOR
        SELECT (SELECT count(*) FROM t WHERE n > -i) FROM generate_series(1, 2) i"""
    )
    assert db.value("FETCH counts") == 5
    five.grow(2)
    five.produce([{"n": 6}, {"n": 7}])
    assert db.value("FETCH counts") == 5
    assert db.value("SELECT count(*) FROM t") == 7


def test_a_cursor_ends_where_the_topic_did_at_its_first_row(db, five):
    db.execute("BEGIN; DECLARE events SCROLL CURSOR WITH HOLD FOR SELECT n FROM t")
    assert db.column("FETCH 2 events") == [1, 2]
    five.produce([{"n": 6}])
    db.execute("SAVEPOINT s; SELECT count(*) FROM t; ROLLBACK TO s; COMMIT")
    assert db.column("FETCH ALL events") == [3, 4, 5]
    assert db.column("FETCH BACKWARD 2 events") == [5, 4]


def test_a_cursor_that_skips_bad_events_crosses_savepoints(db, topic):
    topic.produce([{"n": 1}, "bad", {"n": 2}, "bad", {"n": 3}])
    define(db, topic, "n int")
    db.execute("SET event_ingest.skip_bad_events = on")
    db.execute("BEGIN; DECLARE events CURSOR FOR SELECT n FROM t; SAVEPOINT s")
    assert db.column("FETCH 2 events") == [1, 2]
    db.execute("ROLLBACK TO s; SET event_ingest.skip_bad_events = off")
    assert db.column("FETCH ALL events") == [3]


def test_topic_tables_as_children_of_a_table(db, five, make_topic):
    other = make_topic()
    other.produce([{"n": 10}, {"n": 20}])
    define(db, other, f"{POSITION}, n int", name="u")
    db.execute(
        """CREATE TABLE parent (off bigint, n int); INSERT INTO parent VALUES (1, 100);
        ALTER TABLE t INHERIT parent; ALTER TABLE u INHERIT parent"""
    )
    query = "SELECT n FROM parent WHERE off = 1 ORDER BY n"
    assert db.column(query) == [2, 20, 100]
    assert [n["Messages Read"] for n in plan_nodes(db, query) if "Topic" in n] == [1, 1]


def test_an_update_from_a_topic_rechecks_a_row_that_changed_under_it(db, five):
    db.execute("CREATE TABLE totals AS SELECT 3 AS n, 0 AS total")
    rival, updater = db.connect(), db.connect()
    rival.execute("BEGIN; UPDATE totals SET total = 100")
    updater.connection.pgconn.send_query(
        b"UPDATE totals SET total = total + t.off FROM t WHERE t.n = totals.n AND t.part = 0"
    )
    db.wait_until("SELECT count(*) FROM pg_locks WHERE NOT granted")
    rival.execute("COMMIT")
    db.wait_until("SELECT total = 102 FROM totals")


def test_the_rest_of_a_plan_may_be_parallel(db, five):
    db.execute(PARALLEL)
    assert any(node.get("Workers Launched") for node in plan_nodes(db, BESIDE_A_GATHER))
    assert db.query(BESIDE_A_GATHER) == [(10000, 15)]


def test_a_parallel_plan_made_before_bad_events_were_to_be_skipped(db, five):
    db.execute(f"{PARALLEL} PREPARE both_sums AS {BESIDE_A_GATHER}; EXECUTE both_sums")
    five.produce(["bad"])
    db.execute("SET event_ingest.skip_bad_events = on")
    assert db.query("EXECUTE both_sums") == [(10000, 15)]


def test_a_default_that_no_parallel_plan_may_run(db, five):
    db.execute(f"{PARALLEL} CREATE SEQUENCE ids; ALTER TABLE t ADD id int DEFAULT nextval('ids')")
    assert db.query("SELECT (SELECT count(*) FROM big), sum(id) FROM t") == [(10000, 15)]


def test_a_view_lends_its_owners_rights_on_the_server(db, five):
    db.execute(
        """CREATE ROLE reader LOGIN;
        CREATE VIEW lent AS SELECT n FROM t;
        CREATE VIEW own WITH (security_invoker) AS SELECT n FROM t;
        GRANT SELECT ON t, lent, own TO reader"""
    )
    reader = db.connect("reader")
    assert reader.value("SELECT sum(n) FROM lent") == 15
    for relation in ("t", "own"):
        with pytest.raises(errors.InsufficientPrivilege, match="foreign server bus"):
            reader.query(f"SELECT * FROM {relation}")
    db.execute("GRANT USAGE ON FOREIGN SERVER bus TO reader")
    assert reader.value("SELECT sum(n) FROM own") == 15


def test_seeking_shows_a_function_nothing_that_a_barrier_view_hides(db, make_topic):
    topic = make_topic(2)
    topic.produce([{"n": 1}, {"n": 2}])
    define(db, topic, f"n int, {POSITION}")
    db.execute(
        """CREATE VIEW ones WITH (security_barrier) AS SELECT * FROM t WHERE n = 1;
        CREATE FUNCTION tell(int) RETURNS boolean STABLE COST 0.0001 LANGUAGE plpgsql
        AS 'BEGIN RAISE NOTICE ''%'', $1; RETURN true; END'"""
    )
    assert db.column("SELECT n FROM ones WHERE tell(part)") == [1]
    assert db.notices == ["0"]
