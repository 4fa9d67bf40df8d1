"""What happens to a database under a running stream. Each time it heals by itself.

No test here calls wait_for before the stream has healed, since that would prompt it to try again.
"""

import subprocess

import pytest

from harness import ledger
from harness.database import Database
from harness.ledger import numbered
from harness.trouble import history, landed, next_offsets, wait_for_reason
from harness.wait import wait_until


def start_with_ten(db, topic, **options):
    topic.produce(numbered(0, 10))
    ledger.start(db, topic, **options)
    db.wait_for("s")


def assert_heals(db, topic, events):
    db.wait_until(
        "SELECT (state, events, reason IS NULL) = ('running', %s, true)"
        " FROM event_ingest.status WHERE name = 's'",
        [events],
    )
    assert ledger.check(db, topic) == events
    assert db.status("s")["dead_letters"] == 0


def wait_for_lock_wait(db):
    db.wait_until("""SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock'
                     AND datname = current_database() AND backend_type LIKE 'event_ingest%'""")


FULL_DISK = """
    CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN IF NEW.n = 10 THEN RAISE disk_full; END IF; RETURN NEW; END';
    CREATE TRIGGER full_disk BEFORE INSERT ON landed FOR EACH ROW EXECUTE FUNCTION full_disk()
"""

# What breaks the stream, its reason, and what mends it.
MISHAPS = [
    (
        "CREATE TABLE kept AS TABLE landed; DROP TABLE landed",
        'relation "landed" does not exist. Restore what the SQL needs',
        "ALTER TABLE kept RENAME TO landed",
    ),
    (
        "ALTER TABLE landed ALTER n TYPE jsonb USING to_jsonb(n)",
        'column "n" is of type jsonb',
        "ALTER TABLE landed ALTER n TYPE bigint USING n::bigint",
    ),
    (
        "ALTER FOREIGN TABLE events RENAME TO moved",
        'relation "events" does not exist',
        "ALTER FOREIGN TABLE moved RENAME TO events",
    ),
    (
        "ALTER TABLE landed SET UNLOGGED",
        "cannot write to unlogged table",
        "ALTER TABLE landed SET LOGGED",
    ),
    (FULL_DISK, "Free some disk space", "DROP FUNCTION full_disk CASCADE"),
]


@pytest.mark.parametrize(
    ("mishap", "reason", "remedy"), MISHAPS, ids=["drop", "type", "source", "unlogged", "disk"]
)
def test_a_table_that_is_not_as_the_sql_needs_it(db, topic, mishap, reason, remedy):
    start_with_ten(db, topic)
    db.execute(mishap)
    topic.produce(numbered(10, 20))
    wait_for_reason(db, "retrying", reason)
    assert (next_offsets(db), db.status("s")["dead_letters"]) == ([10], 0)
    db.execute(remedy)
    assert_heals(db, topic, 20)


def test_a_locked_target(db, topic):
    start_with_ten(db, topic)
    holder = db.connect()
    holder.execute("BEGIN; LOCK landed")
    topic.produce(numbered(10, 20))
    wait_for_reason(db, "retrying", "lock timeout. End the transaction that holds the lock")

    # Between its tries the worker holds nothing back from vacuum.
    idle = (
        "SELECT backend_xmin IS NULL AND backend_xid IS NULL FROM pg_stat_activity WHERE pid = %s"
    )
    db.wait_until(idle, db.worker_pids("s"))
    holder.execute("COMMIT")
    assert_heals(db, topic, 20)


@pytest.mark.parametrize("fallback", ["-1", "NULL"])
def test_sql_that_swallows_errors_loses_nothing_to_the_lock_timeout(db, topic, fallback):
    topic.produce(numbered(0, 100))
    ledger.create_tables(db, topic)
    db.execute(f"""
        ALTER TABLE landed ALTER n SET NOT NULL;
        CREATE TABLE names AS SELECT generate_series(0, 99) AS n;
        CREATE FUNCTION look_up(bigint) RETURNS bigint LANGUAGE plpgsql AS $$
        BEGIN
            RETURN (SELECT n FROM names WHERE n = $1);
        EXCEPTION WHEN OTHERS THEN
            RETURN {fallback};
        END $$
    """)
    holder = db.connect()
    holder.execute("BEGIN; LOCK names")
    db.start_new_stream("s", "INSERT INTO landed (n) SELECT look_up(n) FROM events")
    wait_for_reason(db, "retrying", "lock timeout")
    holder.execute("COMMIT")
    db.wait_for("s")
    assert db.differences("SELECT n FROM landed", "TABLE names") == []


def test_tables_altered_and_swapped_under_a_live_producer(db, make_topic):
    topic = make_topic(4)
    ledger.start(db, topic, workers=2, trigger_interval="0")
    changes = [
        "ALTER TABLE landed ADD note text DEFAULT 'none'",
        "ALTER TABLE landed ALTER n TYPE numeric",
        "ALTER TABLE landed DROP note",
        "ALTER FOREIGN TABLE events ALTER n TYPE int, ADD extra text",
        """BEGIN; LOCK landed; CREATE TABLE next AS TABLE landed;
           ALTER TABLE landed RENAME TO old; ALTER TABLE next RENAME TO landed; COMMIT""",
        """BEGIN; LOCK landed; CREATE TABLE next (LIKE landed) PARTITION BY HASH (n);
           CREATE TABLE whole PARTITION OF next FOR VALUES WITH (MODULUS 1, REMAINDER 0);
           INSERT INTO next TABLE landed;
           DROP TABLE landed; ALTER TABLE next RENAME TO landed; COMMIT""",
        f"""BEGIN; DROP FOREIGN TABLE events; CREATE FOREIGN TABLE events (
               n int, kafka_offset bigint OPTIONS (metadata 'offset'),
               partition int OPTIONS (metadata 'partition'), topic text OPTIONS (metadata 'topic')
           ) SERVER bus OPTIONS (topic '{topic}'); COMMIT""",
        "VACUUM FULL landed",
    ]
    with ledger.live_producer(topic):
        for change in changes:
            before = db.status("s")["events"]
            db.wait_until("SELECT events > %s + 50 FROM event_ingest.status", [before])
            db.execute(change)
    assert ledger.check(db, topic) == db.value("SELECT count(DISTINCT n) FROM landed")


def test_a_batch_that_waited_for_a_reload_joins_the_new_rows(db, topic):
    ledger.create_tables(db, topic)
    db.execute("CREATE TABLE known AS SELECT generate_series(0, 99) AS n")
    # The owner's default must not reach the batch.
    db.execute(f"ALTER DATABASE {db.name} SET default_transaction_isolation = 'repeatable read'")
    db.start_new_stream("s", ledger.INSERT + " JOIN known USING (n)")
    loader, watcher = db.connect(), db.connect()
    for first in (0, 10, 20):
        loader.execute("BEGIN; TRUNCATE known; INSERT INTO known SELECT generate_series(0, 99)")
        topic.produce(numbered(first, first + 10))
        wait_for_lock_wait(watcher)
        loader.execute("COMMIT")
        assert_heals(db, topic, first + 10)


def test_a_missing_daily_partition(db, make_topic):
    topic = make_topic(2)
    ledger.create_tables(db, topic)
    db.execute("""
        DROP TABLE landed;
        CREATE TABLE landed (topic text, partition int, kafka_offset bigint, n bigint, day date)
            PARTITION BY RANGE (day);
        CREATE TABLE monday PARTITION OF landed FOR VALUES FROM ('2024-01-01') TO ('2024-01-02')
    """)
    # Midnight falls at event 100, and a straggler from before it arrives after that.
    topic.produce([*numbered(0, 90), *numbered(100, 150), {"n": 99}, *numbered(150, 160)])
    query = ledger.INSERT.replace(" FROM", ", date '2024-01-01' + n::int / 100 FROM")
    db.start_new_stream("s", query)
    wait_for_reason(db, "retrying", "no partition of relation .* Create the partition")
    assert db.status("s")["dead_letters"] == 0

    db.execute("""CREATE TABLE tuesday PARTITION OF landed
                  FOR VALUES FROM ('2024-01-02') TO ('2024-01-03')""")
    assert_heals(db, topic, 151)


def limit_file_size(cluster, pid, limit):
    """The nearest to a full disk that takes no privilege: the process can grow no file beyond."""
    options = cluster.installation.process_options(loads_extension=False)
    subprocess.run(["prlimit", f"--pid={pid}", f"--fsize={limit}:"], check=True, **options)


def test_a_table_that_cannot_grow_rejects_no_event(db, cluster, topic):
    ledger.create_tables(db, topic)
    db.execute("""
        ALTER FOREIGN TABLE events ADD body text;
        ALTER TABLE landed ADD body text, ALTER body SET STORAGE EXTERNAL;
        -- The limit holds for the WAL's files too, so it has to be above their 16 MB.
        INSERT INTO landed (body) VALUES (repeat('x', 17000000));
    """)
    toast = "SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE relname = 'landed'"
    db.start_new_stream("s", ledger.INSERT.replace(" FROM", ", body FROM"))
    db.wait_for("s")
    (pid,) = db.worker_pids("s")
    limit_file_size(cluster, pid, db.value(toast))

    # Only the first event needs more room, which makes it look like the one at fault.
    topic.produce([{"n": 0, "body": "x" * 100_000}, *numbered(1, 20)])
    wait_until(lambda: history(db, "error") or landed(db)[1:], "the stream to try")
    assert db.status("s")["dead_letters"] == 0
    wait_for_reason(db, "retrying", "could not extend file")

    limit_file_size(cluster, pid, "unlimited")
    db.execute("DELETE FROM landed WHERE n IS NULL")
    assert_heals(db, topic, 20)


def test_workers_that_deadlock_keep_making_progress(db, make_topic):
    topic = make_topic(4)
    ledger.create_tables(db, topic)
    db.execute("CREATE TABLE totals AS SELECT n, 0 AS total FROM generate_series(0, 3) n")

    # Each worker takes its own row, and a little later everyone else's.
    query = f"""{ledger.INSERT};
        UPDATE totals SET total = total WHERE n IN (SELECT partition FROM events);
        SELECT pg_sleep(0.05);
        UPDATE totals SET total = total + (SELECT count(*) FROM events)"""
    db.start_new_stream("s", query, workers=4, trigger_interval="0")
    with ledger.live_producer(topic, per_second=400):
        wait_until(lambda: "deadlock detected" in db.cluster.log(), "a deadlock")
        before = db.column("SELECT next_offset FROM event_ingest.partitions")
        db.wait_until(
            "SELECT min(next_offset) > %s + 50 FROM event_ingest.partitions", [max(before)]
        )
    published = ledger.check(db, topic)
    assert db.column("SELECT total FROM totals") == [published] * 4
    assert db.status("s")["dead_letters"] == 0


def test_no_free_worker_slot(make_cluster, kafka, make_topic):
    # The launcher takes one of the three.
    cluster = make_cluster({"max_worker_processes": 3, "max_logical_replication_workers": 0})
    topic = make_topic(3)
    with Database.create(cluster, "few_slots", kafka.address) as db:
        topic.produce(numbered(0, 9))
        ledger.start(db, topic, workers=3)
        wait_for_reason(db, "retrying", "no free background worker slot. Raise max_worker_proc")
        db.call("alter_stream", "s", workers=2)
        assert_heals(db, topic, 9)

        db.start_new_stream("waiting", "SELECT FROM events")
        wait_for_reason(db, "retrying", "no free background worker slot", "waiting")
        topic.produce(numbered(9, 18))
        assert_heals(db, topic, 18)
        db.call("stop_stream", "s")
        db.wait_until("SELECT events = 18 FROM event_ingest.status WHERE name = 'waiting'")


MIGRATION = """
    ALTER TABLE landed ADD doubled bigint NOT NULL DEFAULT -1;
    ALTER TABLE landed ALTER doubled DROP DEFAULT
"""


@pytest.mark.parametrize("stream_first", [False, True], ids=["table_first", "stream_first"])
def test_a_migration_of_target_and_stream_in_one_transaction(db, make_topic, stream_first):
    topic = make_topic(4)
    ledger.start(db, topic, workers=2, trigger_interval="0")
    watcher = db.connect()
    with ledger.live_producer(topic):
        for end in ("ROLLBACK", "COMMIT"):
            before = db.status("s")["events"]
            db.wait_until("SELECT events > %s + 50 FROM event_ingest.status", [before])
            db.execute("BEGIN")
            if stream_first:
                db.call("alter_stream", "s", sla="1 min")
                wait_for_lock_wait(watcher)
            db.execute(MIGRATION)
            wait_for_lock_wait(watcher)
            db.call("alter_stream", "s", query=ledger.INSERT.replace(" FROM", ", 2 * n FROM"))
            db.execute(end)
        db.wait_until("SELECT count(*) > 50 FROM landed WHERE doubled = 2 * n")

    # The old SQL on the new table would have broken the constraint.
    assert ledger.check(db, topic) == db.value("SELECT count(*) FROM landed")


SWALLOW = """
    CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS $$
    BEGIN
        LOOP
            BEGIN PERFORM pg_sleep(3600); EXCEPTION WHEN query_canceled OR OTHERS THEN NULL; END;
        END LOOP;
    END $$
"""


def test_a_batch_that_never_ends_holds_up_nobody(db, own_cluster, topic):
    topic.produce(numbered(0, 10))
    ledger.create_tables(db, topic)
    db.execute(SWALLOW)
    db.start_new_stream("s", ledger.INSERT + "; SELECT stubborn()")

    def drop():
        db.call("drop_stream", "s")

    def migrate():
        db.call("alter_stream", "s", sla="1 min")

    def stop_and_start():
        db.call("stop_stream", "s")
        wait_until(lambda: not db.worker_pids("s"), "the worker to leave")
        db.call("start_stream", "s")

    stuck = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    smart, fast = (lambda mode=mode: own_cluster.restart(mode) for mode in ("smart", "fast"))
    for action in (stop_and_start, migrate, fast, lambda: (db.close(), smart()), drop):
        pid = db.wait_until(stuck)
        action()
        wait_until(lambda pid=pid: pid not in db.worker_pids("s"), "the worker to leave")
    assert landed(db) == []


def test_stop_and_drop_return_while_a_batch_is_blocked_by_their_own_caller(db, topic):
    start_with_ten(db, topic)
    watcher = db.connect()
    for function in ("stop_stream", "drop_stream"):
        db.call("start_stream", "s")
        db.execute("BEGIN; LOCK landed")
        topic.produce(numbered(10, 20))
        wait_for_lock_wait(watcher)
        db.call(function, "s")
        db.execute("COMMIT")
        wait_until(lambda: not db.worker_pids("s"), "the worker to leave")
        assert landed(db) == [*range(10)]
