"""Which errors are an event's own fault, and what becomes of that event's neighbours."""

import random

import psycopg.errors
import pytest

from harness import ledger
from harness.rejections import on_each_row, rejected
from harness.trouble import landed, wait_for_reason

RAISE_THE_CODE = """
    IF EXISTS (SELECT FROM faults WHERE n = NEW.n) THEN
        RAISE 'no to %', NEW.n USING errcode = (SELECT code FROM faults WHERE n = NEW.n);
    END IF
"""


def start_with_faults(db, topic, faults):
    ledger.create_tables(db, topic)
    db.execute("CREATE TABLE faults (n bigint PRIMARY KEY, code text)")
    for fault in faults.items():
        db.execute("INSERT INTO faults VALUES (%s, %s)", fault)
    on_each_row(db, RAISE_THE_CODE)
    db.start_new_stream("s", ledger.INSERT)


def codes(db):
    return dict(db.query("SELECT kafka_offset, error_code FROM event_ingest.dead_letters"))


def test_data_errors_and_doubtful_ones_among_good_events_make_dead_letters(db, topic):
    data = ["21000", "22000", "22P02", "23505", "23514", "27000", "44000", "54000", "54001"]
    data += ["P0001", "P0002", "P0004"]
    doubtful = ["0A000", "38000", "38001", "39004", "42601", "XX000", "2200H"]
    faults = {3 * i: code for i, code in enumerate(data + doubtful)}
    topic.produce(ledger.numbered(0, 100))
    start_with_faults(db, topic, faults)
    ledger.check(db, topic)
    assert codes(db) == faults
    assert db.value("SELECT error FROM event_ingest.dead_letters WHERE id = 2") == "no to 3."
    assert db.value("SELECT count(*) FROM event_ingest.history WHERE kind = 'error'") == 0


def test_other_errors_hold_the_stream_though_later_events_would_succeed(db, topic):
    others = ["08006", "58030", "53100", "53200", "55P03", "40P01", "40001", "42501", "42P01"]
    others += ["57014", "25006", "XX001", "2F005", "ZZ999"]
    topic.produce(ledger.numbered(0, 30))
    start_with_faults(db, topic, dict(enumerate(others, 1)))
    for n in range(1, len(others) + 1):
        wait_for_reason(db, "retrying", rf"no to {n}\..*offset {n};")
        assert (landed(db), rejected(db)) == (list(range(n)), [])
        db.execute("DELETE FROM faults WHERE n = %s", [n])
    ledger.check(db, topic)
    assert landed(db) == list(range(30))


def test_what_postgresql_itself_refuses(db, topic):
    """Each bad event breaks another rule, in the second of two targets."""
    db.execute(f"""
        CREATE FOREIGN TABLE events (
            n int, amount text DEFAULT '1', parent int DEFAULT 1, later int DEFAULT 1,
            code int, tenant text DEFAULT 'ours', kind text DEFAULT 'one', label text,
            during int4range, search tsquery
        ) SERVER bus OPTIONS (topic '{topic}');
        CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
        CREATE TABLE kinds (kind text); INSERT INTO kinds VALUES ('one'), ('two'), ('two');
        CREATE TABLE landed (n int);
        CREATE TABLE second (
            n int, share int NOT NULL CHECK (share >= 0), parent int REFERENCES parents,
            later int REFERENCES parents DEFERRABLE INITIALLY DEFERRED,
            code int UNIQUE DEFERRABLE INITIALLY DEFERRED, tenant text, kind text,
            label text UNIQUE, during int4range, EXCLUDE USING gist (during WITH &&)
        );
        CREATE VIEW small AS SELECT * FROM second WHERE share < 100 WITH CHECK OPTION;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON second INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.label = 'deferred') EXECUTE FUNCTION refuse();
        CREATE TRIGGER afterwards AFTER INSERT ON second
            FOR EACH ROW WHEN (NEW.label = 'after') EXECUTE FUNCTION refuse();
        ALTER TABLE second ENABLE ROW LEVEL SECURITY;
        CREATE POLICY ours ON second USING (tenant = 'ours');
        CREATE ROLE loader LOGIN;
        GRANT USAGE ON FOREIGN SERVER bus TO loader;
        GRANT ALL ON ALL TABLES IN SCHEMA public TO loader;
        ALTER VIEW small OWNER TO loader;
    """)
    bad = [
        ({"amount": "many"}, "22P02"),
        ({"amount": "0"}, "22012"),
        ({"amount": None}, "23502"),
        ({"amount": "-1"}, "23514"),
        ({"amount": "1", "kind": "two"}, "21000"),
        ({"amount": "0.5"}, "44000"),
        ({"parent": 2}, "23503"),
        ({"later": 2}, "23503"),
        ({"code": 7}, "23505"),
        ({"during": "[3,9)"}, "23P01"),
        ({"tenant": "theirs"}, "42501"),
        ({"label": "after"}, "P0001"),
        ({"label": "deferred"}, "P0001"),
        ({"label": random.Random(0).randbytes(5000).hex()}, "54000"),
        ({"search": "a & & b"}, "22000"),
    ]
    expected = {5 + 4 * i: code for i, (_, code) in enumerate(bad)}
    fields = {0: {"code": 7, "during": "[1,5)"}} | {5 + 4 * i: f for i, (f, _) in enumerate(bad)}
    topic.produce({"n": n, **fields.get(n, {})} for n in range(max(expected) + 1))
    db.connect("loader").start_new_stream(
        "s",
        """INSERT INTO landed SELECT n FROM events;
           INSERT INTO small
           SELECT n, 50 / amount::numeric, parent, later, code, tenant,
                  (SELECT kind FROM kinds WHERE kind = e.kind), label, during
           FROM events e""",
    )
    db.wait_for("s")
    assert codes(db) == expected
    good = [n for n in range(max(expected)) if n not in expected]
    assert landed(db) == db.column("SELECT n FROM second ORDER BY n") == good
    assert db.status("s")["rows_written"] == 2 * len(good)


@pytest.mark.parametrize(
    "rule",
    ["CHECK (n >= 0)", "FOREIGN KEY (n) REFERENCES allowed DEFERRABLE INITIALLY DEFERRED"],
    ids=["at_the_row", "at_the_commit"],
)
def test_neighbours_land_in_order(db, make_topic, rule):
    topic = make_topic(3)
    choose = random.Random(1)
    events = choose.choices([{"n": 1}, {"n": -1}, b"{", None], [200, 2, 2, 1], k=6000)
    events[:6] = events[3000:3006] = events[-6:] = [{"n": -1}, b"{"] * 3
    topic.produce(events)
    ledger.create_tables(db, topic)
    db.execute(f"""
        CREATE TABLE allowed (n bigint PRIMARY KEY); INSERT INTO allowed VALUES (1);
        ALTER TABLE landed ADD arrival serial, ADD {rule}
    """)
    db.start_new_stream("s", ledger.INSERT, max_batch_events=1500)
    ledger.check(db, topic)
    assert len(landed(db)) == events.count({"n": 1})
    for partition in range(3):
        offsets = "SELECT kafka_offset FROM landed WHERE partition = %s ORDER BY arrival"
        in_order = db.column(offsets, [partition])
        assert in_order == sorted(in_order)
    assert db.status("s")["events"] == len(events)


def test_a_message_of_many_rows_lands_whole_or_not_at_all(db, topic):
    topic.produce([[1, 2], [3, -4, 5], [], [6, "x"], [7]])
    db.execute(f"""
        CREATE FOREIGN TABLE events (n int OPTIONS (path '$'))
            SERVER bus OPTIONS (topic '{topic}', rows '$[*]');
        CREATE TABLE landed (n int CHECK (n > 0))
    """)
    db.start_new_stream("s", "INSERT INTO landed SELECT n FROM events")
    db.wait_for("s")
    assert (landed(db), rejected(db)) == ([1, 2, 7], [1, 3])


def test_an_event_that_fails_only_once_alone_is_not_rejected(db, topic):
    topic.produce(ledger.numbered(0, 1))
    ledger.create_tables(db, topic)
    db.execute("CREATE SEQUENCE tries")
    on_each_row(db, "IF nextval('tries') = 1 THEN RAISE division_by_zero; END IF")
    db.start_new_stream("s", ledger.INSERT)
    db.wait_for("s")
    assert (landed(db), rejected(db)) == ([0], [])


@pytest.mark.parametrize("code", ["22000", "0A000"])
def test_trouble_that_ends_at_any_step_of_the_search_rejects_nothing(db, topic, code):
    ledger.create_tables(db, topic)
    db.execute(f"""
        CREATE SEQUENCE runs MINVALUE -100;
        CREATE PROCEDURE gate() LANGUAGE plpgsql AS $$
            BEGIN IF nextval('runs') < 0 THEN RAISE SQLSTATE '{code}'; END IF; END $$
    """)
    db.start_new_stream("s", f"{ledger.INSERT}; CALL gate()")
    for failures in range(1, 6):
        db.execute("SELECT setval('runs', %s, false)", [-failures])
        topic.produce(ledger.numbered(0, 3))
        db.wait_for("s")
    assert (len(landed(db)), rejected(db)) == (15, [])


@pytest.mark.parametrize(
    ("query", "text"),
    [
        (f"{ledger.INSERT}; CALL gate()", "'closed'"),
        (f"{ledger.INSERT}; CALL gate()", "'closed at %', clock_timestamp()"),
        (f"CALL gate(); {ledger.INSERT}", "'closed at %', clock_timestamp()"),
    ],
    ids=["same_text", "text_that_changes", "before_any_row"],
)
def test_an_error_that_an_empty_batch_raises_too_is_no_fault_of_an_event(db, topic, query, text):
    topic.produce(ledger.numbered(0, 20))
    ledger.create_tables(db, topic)
    db.execute(f"CREATE PROCEDURE gate() LANGUAGE plpgsql AS $$BEGIN RAISE {text}; END$$")
    db.start_new_stream("s", query)
    db.wait_until("SELECT state = 'retrying' OR events > 0 FROM event_ingest.status")
    status = db.status("s")
    assert (status["events"], status["dead_letters"]) == (0, 0)
    assert status["reason"].startswith("closed")
    assert "skip_event" not in status["reason"]

    db.execute("CREATE OR REPLACE PROCEDURE gate() LANGUAGE sql AS ''")
    db.wait_for("s")
    assert landed(db) == list(range(20))


def test_an_empty_batch_that_fails_otherwise_excuses_no_event_and_leaves_nothing(db, topic):
    topic.produce([{"n": 1}, {"n": 0}, {"n": 2}])
    ledger.create_tables(db, topic)
    db.execute("""
        ALTER TABLE landed ALTER n SET NOT NULL;
        CREATE TABLE runs (size bigint);
        CREATE TABLE totals (total bigint NOT NULL)
    """)
    query = """
        INSERT INTO runs SELECT count(*) FROM events;
        INSERT INTO landed (n) SELECT nullif(n, 0) FROM events
    """
    db.start_new_stream("s", query)
    db.wait_for("s")
    db.call("alter_stream", "s", query=f"{query}; INSERT INTO totals SELECT sum(n) FROM events")
    topic.produce([{"n": 0}, {"n": 3}])
    db.wait_for("s")
    assert (landed(db), codes(db)) == ([1, 2, 3], {1: "23502", 3: "23502"})
    assert db.column("SELECT size FROM runs") == [1, 1, 1]


@pytest.mark.parametrize("size", [1, 1000])
def test_a_doubtful_error_waits_until_a_later_event_has_written_something(db, topic, size):
    topic.produce(ledger.numbered(0, 3))
    ledger.create_tables(db, topic)
    on_each_row(db, "IF NEW.n = 2 THEN RAISE feature_not_supported; END IF")
    db.start_new_stream("s", f"{ledger.INSERT} WHERE n >= 0", max_batch_events=size)
    wait_for_reason(db, "retrying", "offset 2;")

    topic.produce([{"n": -1}, b"{"])
    with pytest.raises(psycopg.errors.QueryCanceled, match="timed out"):
        db.wait_for("s", "500 ms")
    assert rejected(db) == []

    topic.produce([{"n": 5}])
    db.wait_for("s")
    assert (landed(db), codes(db)) == ([0, 1, 5], {2: "0A000", 4: "22P02"})


def test_a_row_without_a_partition_is_bad_only_if_later_rows_have_one(db, topic):
    ledger.create_tables(db, topic)
    db.execute("""
        ALTER TABLE landed RENAME TO model;
        CREATE TABLE landed (LIKE model) PARTITION BY RANGE (n);
        CREATE TABLE today PARTITION OF landed FOR VALUES FROM (0) TO (100)
    """)
    topic.produce([{"n": 1}, {"n": 9999}, *ledger.numbered(2, 10)])
    db.start_new_stream("s", ledger.INSERT)
    db.wait_for("s")
    assert codes(db) == {1: "23514"}

    # A straggler that still has its partition does not condemn all that came before it.
    db.call("stop_stream", "s")
    topic.produce([*ledger.numbered(100, 130), {"n": 10}])
    db.call("start_stream", "s")
    wait_for_reason(db, "retrying", "no partition of relation.*Create the partition")
    assert (db.status("s")["events"], rejected(db)) == (10, [1])
    db.execute("CREATE TABLE tomorrow PARTITION OF landed FOR VALUES FROM (100) TO (200)")
    ledger.check(db, topic)
    assert rejected(db) == [1]


def test_a_sequence_that_has_run_out_rejects_nothing(db, topic):
    topic.produce(ledger.numbered(0, 50))
    ledger.create_tables(db, topic)
    db.execute("""
        CREATE SEQUENCE ids MAXVALUE 20; ALTER TABLE landed ADD id bigint DEFAULT nextval('ids')
    """)
    db.start_new_stream("s", ledger.INSERT)
    wait_for_reason(db, "retrying", "reached maximum value")
    assert rejected(db) == []
    db.execute("ALTER SEQUENCE ids NO MAXVALUE")
    db.wait_for("s")
    assert landed(db) == list(range(50))
