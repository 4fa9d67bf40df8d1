"""Streams get out of the way of what is done to their database, and are good neighbours in it."""

import contextlib
import time

import psutil
import psycopg
import pytest

from harness import ledger
from harness.database import Database
from harness.wait import wait_until
from harness.workspace import reserve_port

STUCK = "SELECT pg_sleep(1000) FROM events"
PROCESSES = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'event_ingest ' || %s"


def wait_until_stuck(db):
    db.wait_until("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")


@pytest.fixture
def admin(cluster):
    with Database(cluster) as session:
        yield session


def test_dropping_a_database_ends_its_workers_and_no_others(db, admin, cluster, kafka, topic):
    admin.execute("CREATE ROLE tenant LOGIN CREATEDB")
    ledger.start(db, topic)
    with ledger.live_producer(topic, 200), Database(cluster, user="tenant") as tenant:
        db.wait_for("s")
        workers = db.worker_pids("s")

        # FORCE would refuse to terminate the workers, which are a superuser's.
        for how in ("", "WITH (FORCE)"):
            with Database.create(cluster, "doomed", kafka.address, "OWNER tenant") as doomed:
                ledger.start(doomed, topic, workers=2)
                doomed.start_new_stream("stuck", STUCK)
                doomed.wait_for("s")
                wait_until_stuck(doomed)
            admin.wait_until("SELECT count(*) = 3 FROM pg_stat_activity WHERE datname = 'doomed'")
            tenant.execute(f"DROP DATABASE doomed {how}")

        # So are the probes, which visit each new database.
        for _ in range(10):
            tenant.execute("CREATE DATABASE brief")
            tenant.execute("DROP DATABASE brief WITH (FORCE)")

    ledger.check(db, topic)
    assert admin.column(PROCESSES, ["worker"]) == workers


def test_streams_return_after_a_drop_that_fails(db, admin, topic):
    ledger.start(db, topic)
    with ledger.live_producer(topic, 200):
        db.wait_for("s")
        with pytest.raises(psycopg.errors.QueryCanceled):
            admin.execute("SET statement_timeout = 300")
            admin.execute(f"DROP DATABASE {db.name}")
        db.wait_for("s")
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            db.execute("DROP EXTENSION event_ingest")
        db.wait_for("s")
        db.execute("BEGIN; DROP EXTENSION event_ingest CASCADE; ROLLBACK")
    ledger.check(db, topic)


def test_dropping_the_extension_does_not_wait_for_a_batch(db, admin, kafka, make_topic):
    topic = make_topic(2)
    ledger.start(db, topic, workers=2, trigger_interval="0")
    db.start_new_stream("stuck", STUCK)
    with ledger.live_producer(topic):
        db.wait_until("SELECT count(*) > 0 FROM landed")
        wait_until_stuck(db)
        db.execute("SET LOCAL lock_timeout = '30 s'; DROP EXTENSION event_ingest CASCADE")
        wait_until(lambda: not admin.column(PROCESSES, ["worker"]), "the workers to leave")

        # The new stream has the old one's id, and must have nothing else of it.
        db.execute("DROP TABLE landed; CREATE EXTENSION event_ingest")
        db.execute(
            "CREATE SERVER bus FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers %s)",
            [kafka.address],
        )
        ledger.start(db, topic)
    assert ledger.check(db, topic) == db.status("s")["events"]


def test_a_template_copy_comes_up_stopped_and_a_renamed_database_goes_on(db, admin, topic):
    ledger.start(db, topic, trigger_interval="0")
    with ledger.live_producer(topic):
        db.wait_until("SELECT count(*) > 0 FROM landed")
        db.close()
        admin.execute(f"CREATE DATABASE copy TEMPLATE {db.name}")
        db.wait_for("s")
        db.close()
        admin.execute(f"ALTER DATABASE {db.name} RENAME TO renamed")

    with Database(db.cluster, "renamed") as renamed, Database(db.cluster, "copy") as copy:
        published = ledger.check(renamed, topic)
        status = copy.status("s")
        assert status["state"] == "stopped"
        assert 0 < status["events"] == copy.value("SELECT count(*) FROM landed") < published
        assert copy.value("SELECT group_id FROM event_ingest.streams") == "event_ingest.copy.s"
        copy.call("start_stream", "s")
        assert ledger.check(copy, topic) == published


def test_a_hung_broker_holds_up_no_command(db, admin, own_cluster, own_broker, topic):
    ledger.start(db, topic)
    topic.produce(ledger.numbered(0, 10))
    with Database.create(own_cluster, "doomed", own_broker.address) as doomed:
        ledger.start(doomed, topic)
        doomed.wait_for("s")
    db.wait_for("s")
    db.close()

    own_broker.pause()
    admin.execute("DROP DATABASE doomed")
    admin.execute(f"CREATE DATABASE copy TEMPLATE {db.name}")
    admin.wait_until(PROCESSES, ["worker"])
    own_cluster.restart("fast")
    own_broker.resume()
    topic.produce(ledger.numbered(10, 20))
    assert ledger.check(db, topic) == 20


def test_workers_follow_the_settings_of_their_database_and_owner(db, admin, topic):
    admin.execute(f"""
        CREATE ROLE bystander;
        ALTER DATABASE {db.name} SET default_transaction_isolation = serializable;
        ALTER DATABASE {db.name} SET search_path = nowhere;
        ALTER DATABASE {db.name} SET statement_timeout = 1
    """)
    ledger.create_tables(db, topic)
    db.execute("""
        ALTER TABLE landed ADD settings text
            DEFAULT current_setting('work_mem') || ', ' || current_setting('transaction_isolation')
    """)
    db.start_new_stream("s", f"{ledger.INSERT}; SELECT pg_sleep(0.01)")
    db.wait_for("s")
    workers = db.worker_pids("s")
    admin.execute("ALTER ROLE bystander SET work_mem = '1MB'")
    admin.execute(f"BEGIN; ALTER DATABASE {db.name} SET work_mem = '1MB'; ROLLBACK")
    db.wait_for("s")
    assert db.worker_pids("s") == workers

    admin.execute(f"ALTER DATABASE {db.name} SET default_transaction_read_only = on")
    assert "read-only" in db.wait_for_state("s", "retrying")["reason"]
    topic.produce(ledger.numbered(0, 10))
    admin.execute(f"""
        ALTER ROLE postgres IN DATABASE {db.name} SET default_transaction_read_only = off;
        ALTER ROLE postgres IN DATABASE {db.name} SET work_mem = '7MB'
    """)
    assert ledger.check(db, topic) == 10
    assert db.column("SELECT DISTINCT settings FROM landed") == ["7MB, read committed"]


def test_twenty_streams_in_three_databases(own_cluster, kafka, make_topic):
    topic = make_topic(2)
    with contextlib.ExitStack() as stack:
        databases = [
            stack.enter_context(Database.create(own_cluster, f"shop{n}", kafka.address))
            for n in range(3)
        ]
        streams = [(databases[n % 3], f"s{n}") for n in range(20)]
        for db, name in streams:
            db.execute(f"CREATE SCHEMA {name}; SET search_path = {name}")
            ledger.start(db, topic, name)

        with ledger.live_producer(topic, 100):
            for db, name in streams:
                db.wait_for(name)
            workers = sorted(db.column(PROCESSES, ["worker"]))
            assert len(workers) == 20

            # The launcher that replaces it adopts the workers.
            (launcher,) = db.column(PROCESSES, ["launcher"])
            db.execute("SELECT pg_terminate_backend(%s)", [launcher])
            db.wait_until(f"{PROCESSES} AND pid <> %s", ["launcher", launcher])
            db.call("alter_stream", name, sla="1 h")
            db.wait_for(name)
            assert len(set(workers) & set(db.column(PROCESSES, ["worker"]))) == 19

            own_cluster.restart()
        for db, name in streams:
            db.execute(f"SET search_path = {name}")
            assert ledger.check(db, topic, stream=name) > 0


def test_a_locked_catalog_holds_up_no_other_database(db, cluster, topic):
    with contextlib.ExitStack() as stack:
        for n in range(4):
            locked = stack.enter_context(Database.create(cluster, f"locked{n}"))

            # This commit sends a probe, which meets the lock.
            changing = locked.connect()
            changing.execute("BEGIN; DELETE FROM event_ingest.stream_definition")
            locked.execute("BEGIN; LOCK event_ingest.stream_run")
            changing.execute("COMMIT")
        ledger.start(db, topic)
        topic.produce(ledger.numbered(0, 10))
        assert ledger.check(db, topic) == 10


def test_autovacuum_sees_the_writes_and_the_offsets_do_not_bloat(db, own_cluster, make_topic):
    # At first only pruning is there to keep the table of offsets small.
    own_cluster.configure({"autovacuum": "off"})
    topic = make_topic(4)
    topic.produce(ledger.numbered(0, 2000))
    ledger.start(db, topic, max_batch_events=1)
    db.wait_for("s")
    statistics = "FROM pg_stat_user_tables WHERE relname = %s"
    db.wait_until(f"SELECT n_tup_ins = 2000 {statistics}", ["landed"])
    db.wait_until(f"SELECT n_tup_hot_upd > 1900 {statistics}", ["stream_offset"])
    assert db.value("SELECT pg_relation_size('event_ingest.stream_offset')") <= 10 * 8192

    own_cluster.configure({"autovacuum": "on", "autovacuum_naptime": "1s"})
    db.wait_until(f"SELECT autovacuum_count > 0 AND autoanalyze_count > 0 {statistics}", ["landed"])
    assert ledger.check(db, topic) == 2000


@pytest.mark.no_sanitizer
def test_an_idle_stream_costs_next_to_nothing(db, own_cluster, make_topic):
    own_cluster.configure({"autovacuum": "off"})
    topic = make_topic(6)
    topic.produce(ledger.numbered(0, 100))
    ledger.start(db, topic)
    db.wait_for("s")
    processes = [
        psutil.Process(pid)
        for role in ("launcher", "worker")
        for pid in db.column(PROCESSES, [role])
    ]

    def spent():
        transactions = db.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint")
        return sum(sum(p.cpu_times()[:2]) for p in processes), transactions

    # The watermark and the latencies of the last events may yet be saved, so one stretch will do.
    def has_a_quiet_stretch():
        before = spent()
        time.sleep(5)
        seconds, transactions = (now - then for now, then in zip(spent(), before, strict=True))
        assert seconds < 0.05 and transactions == 0, (seconds, transactions)
        return True

    wait_until(has_a_quiet_stretch, ignoring=AssertionError, timeout=30)
    topic.produce(ledger.numbered(100, 110))
    assert ledger.check(db, topic) == 110


def test_only_a_change_of_a_stream_keeps_a_transaction_from_being_prepared(make_cluster):
    with Database.create(
        make_cluster({"max_prepared_transactions": 1}), "d", f"127.0.0.1:{reserve_port()}"
    ) as db:
        ledger.create_tables(db, "unused")
        db.execute("BEGIN; ALTER ROLE CURRENT_USER SET work_mem = '1MB'; PREPARE TRANSACTION 't'")
        db.execute("COMMIT PREPARED 't'")
        assert db.connect().value("SHOW work_mem") == "1MB"
        db.execute("BEGIN")
        db.call("create_stream", "s", ledger.INSERT)
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="has changed a stream"):
            db.execute("PREPARE TRANSACTION 't'")
