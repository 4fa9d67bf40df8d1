"""A plain INSERT is written a page at a time. Nothing but the WAL may show that."""

import pytest

from harness import ledger

EVENTS = 1200

COLUMNS = "n bigint NOT NULL, note text"
PARTITIONED = f"CREATE TABLE t ({COLUMNS}) PARTITION BY LIST ((n % 3));"
SEEN_SO_FAR = """
    CREATE FUNCTION so_far() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN max(n) FROM t; END';
"""
TRIGGER = """
    CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN NEW.note = max(n) FROM t; RETURN NEW; END';
    CREATE TRIGGER mark BEFORE INSERT ON {} FOR EACH ROW EXECUTE FUNCTION mark();
"""
UNLESS_ALL_ARE_SEEN = "CHECK ({} <> 1100 OR so_far() <> '1099')"
PLAIN = "INSERT INTO t (n, note) SELECT n, 'note ' || n FROM public.events"

# The tables, the statement, and whether any of its rows can be written in bulk.
CASES = {
    "plain": (f"CREATE TABLE t ({COLUMNS})", PLAIN, True),
    "indexes, defaults and a dropped column": (
        f"""CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, {COLUMNS},
                            serial_id serial, CHECK (n >= 0));
            ALTER TABLE t DROP gone, ADD later int DEFAULT 7;
            CREATE UNIQUE INDEX ON t (upper(note)) WHERE n % 2 = 0;
            CREATE INDEX ON t USING brin (n)""",
        PLAIN,
        True,
    ),
    "toast": (
        f"CREATE TABLE t ({COLUMNS})",
        "INSERT INTO t SELECT n, repeat(md5(n::text), (n % 5 * 500)::int) FROM public.events",
        True,
    ),
    "partitions of every kind": (
        f"""{PARTITIONED}
            CREATE TABLE same PARTITION OF t FOR VALUES IN (0);
            CREATE TABLE reordered (note text, n bigint NOT NULL);
            ALTER TABLE t ATTACH PARTITION reordered FOR VALUES IN (1);
            CREATE TABLE rest PARTITION OF t DEFAULT PARTITION BY RANGE (n);
            CREATE TABLE low PARTITION OF rest FOR VALUES FROM (0) TO (900);
            CREATE TABLE high PARTITION OF rest DEFAULT;
            CREATE INDEX ON t (n); {TRIGGER.format("high")}""",
        PLAIN,
        True,
    ),
    "statement trigger": (
        f"""CREATE TABLE t ({COLUMNS});
            CREATE FUNCTION total() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN UPDATE t SET note = (SELECT count(*) FROM t WHERE n < 9) WHERE n = 0;
                RETURN NULL; END';
            CREATE TRIGGER total AFTER INSERT ON t EXECUTE FUNCTION total()""",
        PLAIN,
        True,
    ),
    "row trigger": (f"CREATE TABLE t ({COLUMNS}); {TRIGGER.format('t')}", PLAIN, False),
    "volatile function": (
        f"CREATE TABLE t ({COLUMNS}); {SEEN_SO_FAR}",
        "INSERT INTO t SELECT n, (SELECT so_far() WHERE n >= 0) FROM public.events",
        False,
    ),
    "volatile default": (
        f"{SEEN_SO_FAR} CREATE TABLE t ({COLUMNS}, seen text DEFAULT so_far())",
        PLAIN,
        False,
    ),
    "generated column": (
        f"CREATE TABLE t ({COLUMNS}, twice bigint GENERATED ALWAYS AS (2 * n) STORED)",
        PLAIN,
        False,
    ),
}

ROWS = "SELECT relname, t::text FROM {}.t t JOIN pg_class c ON c.oid = t.tableoid"


def bulk_records(db, since):
    return db.value(
        r"""SELECT count(*) FROM pg_get_wal_records_info(%s, pg_current_wal_flush_lsn())
            WHERE record_type LIKE 'MULTI_INSERT%%' AND substring(block_ref, '/(\d+/\d+) ') IN (
                SELECT d.oid || '/' || relfilenode FROM pg_class, pg_database d
                WHERE relnamespace = 'streamed'::regnamespace AND datname = current_database())""",
        [since],
    )


@pytest.mark.parametrize(("tables", "statement", "in_bulk"), CASES.values(), ids=CASES)
def test_the_two_paths_write_the_same(db, topic, tables, statement, in_bulk):
    topic.produce(ledger.numbered(0, EVENTS))
    ledger.create_tables(db, topic)
    db.execute("CREATE EXTENSION pg_walinspect; CREATE EXTENSION amcheck")
    db.execute(f"CREATE SCHEMA once; SET search_path = once, public; {tables}; {statement}")
    db.execute(f"CREATE SCHEMA streamed; SET search_path = streamed, public; {tables}")
    since = db.value("SELECT pg_current_wal_flush_lsn()")
    db.start_new_stream("s", statement)
    db.wait_for("s")

    assert (bulk_records(db, since) > 0) == in_bulk
    assert db.status("s")["rows_written"] == EVENTS
    assert db.differences(ROWS.format("once"), ROWS.format("streamed")) == []
    db.execute("""
        SELECT bt_index_check(c.oid, heapallindexed => true)
        FROM pg_class c JOIN pg_am a ON a.oid = relam
        WHERE relnamespace = 'streamed'::regnamespace AND relkind = 'i' AND amname = 'btree'
    """)


@pytest.mark.parametrize(
    ("tables", "code"),
    [
        ("CREATE TABLE t (n bigint CHECK (n <> 1100))", "23514"),
        ("CREATE TABLE t (n bigint UNIQUE); INSERT INTO t VALUES (1100)", "23505"),
        (
            """CREATE TABLE whole (n bigint) PARTITION BY LIST ((n = 1100));
               CREATE TABLE t PARTITION OF whole FOR VALUES IN (false)""",
            "23514",
        ),
        (
            f"""{SEEN_SO_FAR} CREATE TABLE t (n bigint) PARTITION BY LIST ((n % 2));
                CREATE TABLE even PARTITION OF t ({UNLESS_ALL_ARE_SEEN.format("n")}) DEFAULT;
                CREATE TABLE odd PARTITION OF t (CHECK (n > 0)) FOR VALUES IN (1)""",
            "23514",
        ),
        (
            f"""{SEEN_SO_FAR} CREATE DOMAIN seen AS bigint {UNLESS_ALL_ARE_SEEN.format("VALUE")};
                CREATE DOMAIN small AS seen CHECK (VALUE < 1e6); CREATE TABLE t (n small)""",
            "23514",
        ),
    ],
    ids=["check", "unique", "partition", "volatile check", "volatile domain"],
)
def test_constraints_still_refuse_a_row(db, topic, tables, code):
    topic.produce(ledger.numbered(0, EVENTS))
    ledger.create_tables(db, topic)
    db.execute(tables)
    before = db.value("SELECT count(*) FROM t")
    db.start_new_stream("s", "INSERT INTO t SELECT n FROM events")
    db.wait_for("s")
    rejected = db.query("SELECT kafka_offset, error_code FROM event_ingest.dead_letters")
    assert rejected == [(1100, code)]
    assert db.value("SELECT count(*) FROM t") == before + EVENTS - 1
