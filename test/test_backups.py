"""Dumps, standbys, point-in-time recovery and pg_upgrade: offsets travel with the rows."""

import shutil

import psycopg
import pytest

from harness import ledger
from harness.database import Database
from harness.installation import give_to_server
from harness.wait import wait_until

SETTLED = "SELECT (SELECT count(*) FROM landed) + (SELECT count(*) FROM event_ingest.dead_letters)"


def some_bad(n):
    return {"n": "bad" if n % 100 == 0 else n}


def start_as_alice(db, topic, **options):
    ledger.create_tables(db, topic)
    db.execute("""
        CREATE ROLE alice LOGIN;
        GRANT USAGE ON FOREIGN SERVER bus TO alice;
        GRANT ALL ON events, landed TO alice
    """)
    db.connect("alice").start_new_stream("s", ledger.INSERT, trigger_interval="0", **options)


def wait_for_more(db, events=300):
    goal = db.status("s")["events"] + events
    db.wait_until("SELECT events >= %s FROM event_ingest.status WHERE name = 's'", [goal])


def wait_until_the_launcher_knows(cluster):
    """In another database, only the launcher can tell DROP ROLE of the stream."""
    with Database(cluster) as admin, pytest.raises(psycopg.Error, match='owns stream "s"'):
        admin.execute("DROP ROLE alice")


def test_a_dump_under_load_comes_up_stopped_and_resumes(db, cluster, make_cluster, make_topic):
    topic = make_topic(3)
    start_as_alice(db, topic, workers=2, sla="1 h")
    db.execute("CREATE ROLE backup LOGIN IN ROLE pg_read_all_data")
    dump = cluster.directory / f"{db.name}.dump"
    with ledger.live_producer(topic, event=some_bad):
        wait_for_more(db)
        cluster.installation.run("pg_dump", "-Fc", "-f", dump, cluster.dsn(db.name, "backup"))
        wait_for_more(db)

    # There the owner has another OID.
    other = make_cluster()
    other.psql("CREATE ROLE first; CREATE ROLE alice LOGIN")
    cluster.installation.run("pg_restore", "-e", "-C", "-j2", "-d", other.dsn(), dump)
    with Database(other, db.name) as copy:
        status = copy.status("s")
        assert status["state"] == "stopped"
        assert 0 < status["events"] == copy.value(SETTLED) < sum(topic.end_offsets())
        assert copy.query("TABLE event_ingest.streams") == db.query("TABLE event_ingest.streams")
        wait_until_the_launcher_knows(other)

        # The sequences came too, or these would collide with what was restored.
        copy.call("create_stream", "another", ledger.INSERT)
        copy.call("start_stream", "s")
        assert ledger.check(copy, topic) == ledger.check(db, topic)


def test_a_lagging_standby_shows_the_views_and_carries_on(
    db, own_cluster, make_cluster, make_topic
):
    topic = make_topic(3)
    start_as_alice(db, topic, workers=2)
    standby = make_cluster(backup_of=own_cluster, standby=True)
    with Database(standby, db.name, "alice") as copy:
        with ledger.live_producer(topic, event=some_bad):
            wait_for_more(copy)
            views = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'v' AND"
            views += " relnamespace = 'event_ingest'::regnamespace AND relacl IS NOT NULL"
            filled = {view for view in copy.column(views) if copy.query(f"TABLE {view}")}
            stored = ("streams", "status", "partitions", "dead_letters", "history")
            assert filled >= {f"event_ingest.{view}" for view in stored}
            assert copy.status("s")["state"] == "stopped"
            assert "standby" in copy.status("s")["reason"]
            assert copy.value("SELECT n FROM events WHERE partition = 0 AND kafka_offset = 1") == 3
            copy.wait_until("SELECT event_ingest.watermark('s')")
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                copy.call("stop_stream", "s")
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="standby"):
                copy.wait_for("s")

            standby.configure({"primary_conninfo": ""})
            db.wait_until("SELECT count(*) = 0 FROM pg_stat_replication")
            wait_for_more(db)
            on_primary = db.status("s")["events"]
            own_cluster.stop("immediate")
            assert copy.status("s")["events"] < on_primary

            standby.promote()
            wait_for_more(copy)
        assert ledger.check(copy, topic) == copy.status("s")["events"]


def test_point_in_time_recovery_is_quiet_until_enabled(make_cluster, kafka, make_topic, workspace):
    topic = make_topic(3)
    archive = workspace / f"archive-{topic}"
    archive.mkdir()
    give_to_server(archive)
    original = make_cluster({"archive_mode": "on", "archive_command": f"cp %p {archive}/%f"})
    with Database.create(original, "shop", kafka.address) as db:
        start_as_alice(db, topic)
        with ledger.live_producer(topic, event=some_bad):
            wait_for_more(db)
            recovery = {
                "restore_command": f"cp {archive}/%f %p",
                "recovery_target_name": "mistake",
                "recovery_target_action": "promote",
                "archive_mode": "off",
                "event_ingest.enabled": "off",
            }
            clone = make_cluster(recovery, backup_of=original, start=False)
            wait_for_more(db)
            at_least = db.status("s")["events"]
            db.execute("SELECT pg_create_restore_point('mistake')")
            db.execute("TRUNCATE landed")
            wait_for_more(db)
        segment = db.value("SELECT pg_walfile_name(pg_switch_wal())")
        db.wait_until("SELECT last_archived_wal >= %s FROM pg_stat_archiver", [segment])
    original.stop()

    (clone.data / "recovery.signal").touch()
    with Database(clone.start(), "shop") as copy:
        copy.wait_until("SELECT NOT pg_is_in_recovery()")
        wait_until_the_launcher_knows(clone)
        status = copy.status("s")
        assert status["state"] == "stopped" and "event_ingest.enabled" in status["reason"]
        assert at_least <= status["events"] == copy.value(SETTLED) < sum(topic.end_offsets())
        assert copy.query("TABLE event_ingest.batches") == [] and copy.worker_pids("s") == []

        clone.configure({"event_ingest.enabled": "on"})
        copy.wait_for_state("s", "running")
        ledger.check(copy, topic)

        clone.configure({"event_ingest.enabled": "off"})
        wait_until(lambda: not copy.worker_pids("s"), "the worker to leave")
        topic.produce(ledger.numbered(0, 10))
        clone.configure({"event_ingest.enabled": "on"})
        copy.wait_for_state("s", "running")
        ledger.check(copy, topic)
    shutil.rmtree(archive)


@pytest.mark.conda
@pytest.mark.timeout(600)
def test_pg_upgrade_carries_on(db, own_cluster, make_cluster, conda_installation, make_topic):
    topic = make_topic(3)
    old, new = own_cluster, make_cluster(installation=conda_installation(18), start=False)
    if old.installation.major < 18:
        new.installation.run("pg_checksums", "--disable", "--no-sync", new.data)
    start_as_alice(db, topic, workers=2)
    db.call("create_rollup", "idle", "SELECT partition, sum(n) FROM events GROUP BY 1")
    with ledger.live_producer(topic, 500, some_bad):
        wait_for_more(db)
        streams = db.query("TABLE event_ingest.streams")

        # 15.20 gives every column the option pg_attver, which 18.6 does not know and refuses.
        db.execute("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL")
        old.stop()
        new.installation.run(
            "pg_upgrade",
            *("--link", "--no-sync", "--username=postgres"),
            *("-b", old.installation.bindir, "-d", old.data, "-p", str(old.port)),
            *("-D", new.data, "-P", str(new.port)),
            cwd=new.directory,
        )

    with Database(new.start(), db.name) as upgraded:
        assert upgraded.query("TABLE event_ingest.streams") == streams
        assert upgraded.status("idle")["state"] == "stopped"
        assert ledger.check(upgraded, topic) == upgraded.status("s")["events"]

        # What the old version generated is good for the new one.
        upgraded.execute("CALL event_ingest.run_stream('idle')")
        sums = "SELECT partition, sum(n) FROM landed GROUP BY 1"
        assert upgraded.differences("TABLE idle", sums) == []
