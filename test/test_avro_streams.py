"""A stream asks the registry outside its transactions, and blames no event for the registry."""

import threading
import time
import uuid

import pytest

from harness.avro import record
from harness.kafka import Message
from harness.registry import frame
from harness.wait import wait_until
from harness.workspace import reserve_port

SCHEMA = record(n="int")


def start(db, topic, query="INSERT INTO numbers TABLE events", columns="n int", **options):
    db.execute(f"""
        CREATE TABLE numbers (n int NOT NULL);
        CREATE FOREIGN TABLE events ({columns})
            SERVER bus OPTIONS (topic '{topic}', format 'avro')""")
    db.start_new_stream("s", query, **options)


def numbers(db):
    db.wait_for("s")
    return db.column("SELECT n FROM numbers ORDER BY n")


def wait_for_reason(db, text):
    query = "SELECT reason FROM event_ingest.status WHERE state = 'retrying' AND reason ~ %s"
    return db.wait_until(query, [text])


def test_schemas_are_fetched_once_and_outside_any_transaction(db, registry, topic):
    observer, locks = db.connect(), []

    def observe(_):
        # Every transaction has a lock on its own virtual id.
        query = "SELECT count(*) FROM pg_locks WHERE pid = %s"
        locks.extend(observer.value(query, [pid]) for pid in observer.worker_pids("s"))

    registry.fault = observe
    topic.produce([registry.writer(SCHEMA)({"n": n}) for n in range(20)])
    start(db, topic)
    assert numbers(db) == [*range(20)]
    topic.produce([registry.writer(SCHEMA)({"n": 20}), frame(1, b"\x2a")])
    assert numbers(db) == [*range(22)]
    assert locks == [0] * 21
    assert db.column("SELECT detail FROM event_ingest.history WHERE kind = 'error'") == []


def test_schemas_of_values_and_keys_change_mid_topic(db, registry, topic):
    values = [
        (record(n="int", dropped="string"), {"n": 1, "dropped": "x"}),
        (record(unit=["null", "string"], n="long"), {"unit": "kg", "n": 2}),
        (record(N=["double", "null"], unit=["string", "null"]), {"N": 3.0, "unit": None}),
    ]
    keys = [
        (record(id="int"), {"id": 7}),
        (record(site="int", id="string"), {"site": 0, "id": "8"}),
    ]
    values, keys = ([registry.writer(s)(datum) for s, datum in side] for side in (values, keys))
    db.execute("CREATE TABLE readings (n int, unit text, id int)")
    columns = "n int, unit text DEFAULT 'g', id int OPTIONS (key_path '$.id')"
    start(db, topic, "INSERT INTO readings TABLE events", columns)
    for batch in [(0, 0)], [(0, 0), (1, 0), (0, 1)], [(2, 1), (1, 1), (0, 0)]:
        topic.produce(Message(values[value], keys[key]) for value, key in batch)
        db.wait_for("s")
    assert db.query("SELECT *, count(*) FROM readings GROUP BY 1, 2, 3 ORDER BY 1, 3") == [
        (1, "g", 7, 3),
        (1, "g", 8, 1),
        (2, "kg", 7, 1),
        (2, "kg", 8, 1),
        (3, None, 8, 1),
    ]


def test_no_fault_of_the_registry_makes_a_dead_letter(db, registry, topic):
    db.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    watcher, known = db.connect("watcher"), registry.writer(SCHEMA)
    topic.produce([known({"n": 0})])
    start(db, topic)
    assert numbers(db) == [0]

    registry.fault = lambda _: (503, {"error_code": 50301})
    topic.produce([known({"n": 1}), registry.writer(SCHEMA)({"n": 2}), known({"n": 3})])
    assert "schema registry" in wait_for_reason(watcher, "status 503.*offset 2")
    assert db.column("SELECT n FROM numbers ORDER BY n") == [0, 1]
    registry.fault = lambda _: (404, b"<html>")
    wait_for_reason(db, "status 404")
    registry.fault, registry.credentials = None, "reader:secret"
    wait_for_reason(db, "status 401")

    move = "ALTER SERVER bus OPTIONS (SET schema_registry %s)"
    db.execute(move, [f"http://127.0.0.1:{reserve_port()}"])
    wait_for_reason(db, "connect to server")
    db.execute(move, [registry.url])
    db.execute("""
        CREATE USER MAPPING FOR CURRENT_USER SERVER bus
            OPTIONS (schema_registry_user 'reader', schema_registry_password 'secret')""")
    assert numbers(db) == [0, 1, 2, 3]
    assert db.wait_for_state("s", "running")["dead_letters"] == 0


def test_an_event_whose_schema_cannot_be_had_can_be_skipped(db, registry, topic):
    broken = frame(registry.register("Absent", references=["absent"]), b"")
    topic.produce([broken, registry.writer(SCHEMA)({"n": 1})])
    start(db, topic)
    wait_for_reason(db, "/subjects/absent/.*skip_event")
    db.call("skip_event", "s")
    assert numbers(db) == [1]
    assert db.status("s")["dead_letters"] == 1


def test_replays_ask_the_registry_again_and_wait_for_it(db, registry, topic):
    write, guid = registry.writer(SCHEMA), uuid.uuid4()
    header = [("__value_schema_id", b"\1" + guid.bytes)]
    topic.produce(
        [
            write({"n": 1}),
            Message(frame(2, b"\4"), timestamp=1000),
            Message(b"\6", headers=header, timestamp=1000),
            write({"n": 4})[:-1],
        ]
    )
    start(db, topic)
    assert numbers(db) == [1]
    *unknown, short = db.column("SELECT error FROM event_ingest.dead_letters ORDER BY kafka_offset")
    assert ["the registry does not have" in error for error in unknown] == [True, True]
    assert "ends too soon" in short

    # The fetch that fails holds up neither the schemas that are known nor the next fetch.
    registry.fault = lambda _: (500, {"error_code": 50001})
    (pid,) = db.worker_pids("s")
    db.call("replay_dead_letters", "s")
    wait_for_reason(db, "status 500")
    topic.produce([write({"n": 5})])
    db.wait_until("SELECT count(*) = 2 FROM numbers")
    assert db.column("SELECT attempts FROM event_ingest.dead_letters") == [1, 1, 1]

    registry.schemas[registry.register(SCHEMA)]["guid"] = str(guid)
    registry.fault = None
    assert numbers(db) == [1, 2, 3, 5]
    assert db.column("SELECT attempts FROM event_ingest.dead_letters") == [2]
    assert db.worker_pids("s") == [pid]


def test_a_new_schema_may_take_a_moment_to_reach_the_registry(db, registry, topic):
    first_answers = [(404, {"error_code": 40403})]
    registry.fault = lambda _: first_answers.pop() if first_answers else None

    # From the future, the message is new however late the stream starts.
    tomorrow = int(time.time() + 86400) * 1000
    topic.produce([Message(registry.writer(SCHEMA)({"n": 1}), timestamp=tomorrow)])
    start(db, topic)
    assert numbers(db) == [1]


@pytest.mark.parametrize(
    "handler, check", [("-1", ""), ("NULL", ""), ("-1", "CHECK (tolerant() = 7)")]
)
def test_sql_that_swallows_errors_still_gets_its_schemas(db, registry, topic, handler, check):
    inner = registry.writer(SCHEMA)({"n": 7})
    topic.produce([registry.writer(SCHEMA)({"n": 1})])
    db.execute(rf"""
        CREATE FOREIGN TABLE inside (n int) SERVER bus OPTIONS (topic 'none', format 'avro');
        CREATE FUNCTION tolerant() RETURNS int LANGUAGE plpgsql AS $$
        BEGIN
            RETURN (SELECT n FROM event_ingest.decode(NULL::inside, '\x{inner.hex()}'::bytea));
        EXCEPTION WHEN OTHERS THEN
            RETURN {handler};
        END $$""")
    start(db, topic, "INSERT INTO numbers SELECT n + tolerant() FROM events", f"n int {check}")
    assert numbers(db) == [8]


def test_a_stream_stops_while_the_registry_hangs(db, registry, topic):
    over = threading.Event()
    topic.produce([registry.writer(SCHEMA)({"n": 1})])
    registry.fault = lambda _: over.wait() and None
    try:
        start(db, topic)
        db.wait_until("SELECT count(*) FROM pg_stat_activity WHERE query ~ '^waiting.*registry'")
        db.call("stop_stream", "s")
        wait_until(lambda: not db.worker_pids("s"), "the worker to leave")
        assert db.column("SELECT detail FROM event_ingest.history WHERE kind = 'error'") == []
    finally:
        over.set()


@pytest.mark.long
def test_a_request_that_hangs_is_given_up_and_made_again(db, registry, topic):
    over = threading.Event()
    topic.produce([registry.writer(SCHEMA)({"n": 1})])
    registry.fault = lambda _: over.wait() and None
    try:
        start(db, topic)
        wait_for_reason(db, "Timeout was reached")
    finally:
        over.set()
    assert numbers(db) == [1]
