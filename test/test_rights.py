"""A running stream has its owner's rights and no more. sql/rights.sql has what needs no worker."""

import psycopg
import pytest

from harness import ledger
from harness.database import Database
from harness.kafka import Message

VIEWS = """
SELECT oid::regclass::text FROM pg_class
WHERE relnamespace = 'event_ingest'::regnamespace AND has_table_privilege(oid, 'SELECT')
  AND relkind IN ('r', 'v')
"""


@pytest.fixture
def alice(db, topic):
    """A session of an ordinary role that may copy `events` to `landed`, and nothing else."""
    ledger.create_tables(db, topic)
    db.execute("""
        CREATE ROLE alice LOGIN;
        GRANT USAGE ON FOREIGN SERVER bus TO alice;
        GRANT SELECT ON events TO alice;
        GRANT INSERT ON landed TO alice
    """)
    return db.connect("alice")


def wait_for_reason(db, text, stream="s"):
    db.wait_until(
        "SELECT state = 'retrying' AND strpos(reason, %s) > 0"
        " FROM event_ingest.status WHERE name = %s",
        [text, stream],
    )


def test_revokes_apply_to_a_running_stream_and_grants_heal_it(db, alice, topic):
    db.execute("""
        CREATE ROLE loaders ROLE alice;
        CREATE FUNCTION same(n bigint) RETURNS bigint RETURN n;
        REVOKE ALL ON FUNCTION same FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION same TO loaders
    """)
    alice.start_new_stream("s", ledger.INSERT.replace(" n FROM", " same(n) FROM"))
    topic.produce(ledger.numbered(0, 10))
    alice.wait_for("s")

    for right, refused in [
        ("INSERT ON landed", "table landed"),
        ("SELECT ON events", "foreign table events"),
        ("USAGE ON FOREIGN SERVER bus", "foreign server bus"),
        ("loaders", "function same"),
    ]:
        before = db.status("s")["events"]
        db.execute(f"REVOKE {right} FROM alice")
        topic.produce(ledger.numbered(0, 10))
        wait_for_reason(alice, f"permission denied for {refused}")
        assert db.status("s")["events"] == before
        db.execute(f"GRANT {right} TO alice")
        alice.wait_for("s")

    assert ledger.check(db, topic) == db.value("SELECT count(*) FROM landed") == 50


def test_reaching_the_broker_takes_usage_on_the_server(db, alice, topic):
    db.execute("CREATE VIEW lent AS TABLE events; GRANT SELECT ON lent TO alice")
    alice.call("create_stream", "mine", ledger.INSERT)
    db.call("create_stream", "theirs", ledger.INSERT)
    topic.produce(ledger.numbered(0, 3))
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="must be owner"):
        alice.call("seek_stream", "theirs", "latest")

    db.execute("REVOKE USAGE ON FOREIGN SERVER bus FROM alice")
    for session, statement in [
        (alice, "TABLE events"),
        (alice, "SELECT event_ingest.seek_stream('mine', 'latest')"),
        (db, "SELECT event_ingest.seek_stream('mine', 'latest')"),
    ]:
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match="foreign server bus"):
            session.execute(statement)
    assert alice.value("SELECT count(*) FROM lent") == 3


def test_row_security_applies_to_targets_and_joins(db, alice, topic):
    db.execute("""
        CREATE TABLE factors AS VALUES (1, 'alice'), (100, 'bob');
        GRANT SELECT ON factors TO alice;
        ALTER TABLE factors ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON factors USING (column2 = current_user)
    """)
    alice.start_new_stream("s", ledger.INSERT.replace(" n FROM", " n * column1 FROM factors,"))
    topic.produce(ledger.numbered(0, 5))
    alice.wait_for("s")

    db.execute("""
        ALTER TABLE landed ENABLE ROW LEVEL SECURITY;
        CREATE POLICY not_seven ON landed WITH CHECK (n <> 7)
    """)
    topic.produce(ledger.numbered(5, 10))
    ledger.check(db, topic)
    assert db.column("SELECT n FROM landed ORDER BY 1") == [0, 1, 2, 3, 4, 5, 6, 8, 9]
    assert alice.query("SELECT kafka_offset, error_code FROM event_ingest.dead_letters") == [
        (7, "42501")
    ]


def test_a_worker_is_its_owner_whoever_starts_it(db, alice, topic):
    db.execute("""
        CREATE TABLE outcomes (statement text, outcome text);
        GRANT INSERT ON outcomes TO alice;
        CREATE PROCEDURE attempt(statements text[]) LANGUAGE plpgsql AS $$
        DECLARE statement text;
        BEGIN
            FOREACH statement IN ARRAY statements LOOP
                BEGIN
                    EXECUTE statement;
                    RAISE '% % %', session_user, current_user, current_setting('is_superuser');
                EXCEPTION WHEN OTHERS THEN
                    INSERT INTO outcomes VALUES (statement, SQLERRM);
                END;
            END LOOP;
        END $$;
        CREATE FUNCTION note_user() RETURNS trigger LANGUAGE plpgsql AS
            $$BEGIN INSERT INTO outcomes VALUES ('at commit', current_user); RETURN NULL; END$$;
        CREATE CONSTRAINT TRIGGER late AFTER INSERT ON landed INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note_user()
    """)
    expected = {
        "RESET ROLE": "alice alice off",
        "RESET SESSION AUTHORIZATION": "alice alice off",
        "SET ROLE postgres": 'permission denied to set role "postgres"',
        "SET SESSION AUTHORIZATION postgres": "permission denied to set session authorization",
        "TABLE pg_authid": "permission denied for table pg_authid",
        "DELETE FROM event_ingest.stream_offset": "permission denied for table stream_offset",
    }
    statements = ", ".join(f"'{statement}'" for statement in expected)
    alice.call("create_stream", "s", f"{ledger.INSERT}; CALL attempt(ARRAY[{statements}])")
    topic.produce(ledger.numbered(0, 1))
    db.execute("CALL event_ingest.run_stream('s')")

    outcomes = dict(db.query("TABLE outcomes"))
    assert outcomes.pop("at commit") == "alice"
    assert {s: outcome[: len(expected[s])] for s, outcome in outcomes.items()} == expected


def test_a_new_owner_takes_over_a_running_stream(db, alice, topic):
    db.execute("ALTER TABLE landed ADD who text DEFAULT current_user")
    db.start_new_stream("s", ledger.INSERT)
    topic.produce(ledger.numbered(0, 1))
    db.wait_for("s")
    db.call("alter_stream", "s", owner="alice")
    topic.produce(ledger.numbered(1, 2))
    ledger.check(db, topic)
    assert db.column("SELECT who FROM landed ORDER BY n") == ["postgres", "alice"]


def test_an_owner_that_may_not_connect_is_told_so(db, alice, topic):
    db.execute(f"REVOKE CONNECT ON DATABASE {db.name} FROM PUBLIC; ALTER ROLE alice NOLOGIN")
    db.execute("SET ROLE alice")
    db.start_new_stream("s", ledger.INSERT)
    db.execute("RESET ROLE")
    topic.produce(ledger.numbered(0, 10))
    if db.cluster.installation.major < 17:
        wait_for_reason(db, "Give the stream's owner LOGIN")
        db.execute("ALTER ROLE alice LOGIN")
    wait_for_reason(db, "CONNECT privilege")
    db.execute(f"GRANT CONNECT ON DATABASE {db.name} TO alice")
    assert ledger.check(db, topic) == 10


def test_pg_monitor_watches_and_only_the_owner_sees_events(db, alice, topic):
    db.execute("""
        CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
        CREATE ROLE bob LOGIN;
        ALTER FOREIGN TABLE events ADD note text, ADD hush text;
        CREATE FUNCTION vet(n bigint, note text) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
            IF n = 1 THEN RAISE data_exception USING MESSAGE = note; END IF;
            IF n = 2 THEN RAISE connection_exception USING MESSAGE = note; END IF;
            RETURN n;
        END $$
    """)
    watcher, bob = db.connect("watcher"), db.connect("bob")

    def visible_to(role):
        return str([role.column(f"SELECT v::text FROM {view} v") for view in role.column(VIEWS)])

    def check_secrecy():
        assert "hush1" in visible_to(alice)
        watched = visible_to(watcher) + str(watcher.query("TABLE pg_stat_activity"))
        assert topic.name in watched
        assert "hush1" not in watched and b"hush1".hex() not in watched
        assert set(visible_to(bob)) <= set("[], ")

    alice.start_new_stream("s", ledger.INSERT.replace(" n FROM", " vet(n, note) FROM"))
    events = [{"n": n, "note": "hush1", "hush1": 0} for n in (0, "hush1", 1, 0, 2, "hush1")]
    topic.produce(Message(event, key="hush1", headers={"hush1": "hush1"}) for event in events)
    wait_for_reason(alice, "hush1")
    alice.wait_until("SELECT count(*) > 0 FROM event_ingest.history WHERE kind = 'error'")
    check_secrecy()

    wait_for_reason(alice, "skip_event")
    alice.call("alter_stream", "s", query=ledger.INSERT, on_error="stop")
    assert "hush1" in alice.wait_for_state("s", "failed")["reason"]
    check_secrecy()
    assert watcher.status("s")["dead_letters"] == 2

    alice.call("skip_event", "s")
    check_secrecy()


def test_a_dropped_server_affects_its_own_streams_alone(db, alice, topic, kafka):
    own_server = f"""
        CREATE SERVER own FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers '{kafka.address}');
        CREATE FOREIGN TABLE own_events (n int) SERVER own OPTIONS (topic '{topic}')
    """
    db.execute("""
        GRANT USAGE ON FOREIGN DATA WRAPPER event_ingest TO alice;
        GRANT CREATE ON SCHEMA public TO alice
    """)
    alice.execute(f"{own_server}; CREATE TABLE own_landed (n int)")
    alice.start_new_stream("own", "INSERT INTO own_landed TABLE own_events")
    db.start_new_stream("s", ledger.INSERT)
    with ledger.live_producer(topic, 200):
        db.wait_until("SELECT bool_and(events > 0) FROM event_ingest.status")
        workers = db.worker_pids("s")
        alice.execute("DROP SERVER own CASCADE")
        wait_for_reason(alice, "own_events", "own")
        db.wait_for("s")
        alice.execute(own_server)

    published = ledger.check(db, topic)
    assert db.worker_pids("s") == workers
    alice.wait_for("own")
    assert alice.column("SELECT n FROM own_landed ORDER BY 1") == list(range(published))


def test_a_role_cannot_be_dropped_while_it_owns_a_stream(db, alice, cluster):
    db.execute("""
        DROP OWNED BY alice;
        GRANT USAGE ON FOREIGN SERVER bus TO PUBLIC;
        GRANT SELECT ON events TO PUBLIC
    """)
    with Database(cluster) as elsewhere:
        # Each answer must already reflect the commit before it.
        for _ in range(5):
            alice.call("create_stream", "s", ledger.INSERT)
            for session in (elsewhere, db):
                with pytest.raises(psycopg.errors.DependentObjectsStillExist, match='stream "s"'):
                    session.execute("DROP ROLE alice")
            alice.call("drop_stream", "s")
            elsewhere.execute("BEGIN; DROP ROLE alice; ROLLBACK")

        alice.execute("BEGIN")
        alice.call("create_stream", "s", ledger.INSERT)
        with pytest.raises(psycopg.errors.LockNotAvailable):
            elsewhere.execute("SET LOCAL lock_timeout = 100; DROP ROLE alice")
        alice.execute("COMMIT")

        db.execute("DROP EXTENSION event_ingest CASCADE")
        elsewhere.execute("DROP ROLE alice")


def test_default_privileges_do_not_open_the_catalog(db):
    privileges = """
        SELECT relname, relkind, privilege_type, grantee FROM pg_class, aclexplode(relacl)
        WHERE relnamespace = 'event_ingest'::regnamespace AND grantee <> relowner
        UNION ALL
        SELECT nspname, 'n', privilege_type, grantee FROM pg_namespace, aclexplode(nspacl)
        WHERE nspname = 'event_ingest' AND grantee <> nspowner
        ORDER BY 1, 3
    """
    intended = db.query(privileges)
    db.execute("""
        DROP EXTENSION event_ingest CASCADE;
        CREATE ROLE app;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app, PUBLIC;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
        ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO app, PUBLIC;
        CREATE EXTENSION event_ingest
    """)
    assert db.query(privileges) == intended


@pytest.mark.conda
def test_a_subscription_cannot_write_a_stream(make_cluster, conda_installation):
    cluster = make_cluster({"wal_level": "logical"}, installation=conda_installation(18))
    with Database.create(cluster, "source") as source, Database.create(cluster, "shop") as shop:
        source.execute("CREATE PUBLICATION streams FOR TABLE event_ingest.stream_definition")
        source.execute("SELECT pg_create_logical_replication_slot('streams', 'pgoutput')")
        shop.execute("""
            CREATE ROLE etl SUPERUSER LOGIN IN ROLE pg_write_all_data, pg_create_subscription;
            SET ROLE etl
        """)
        shop.execute(
            "CREATE SUBSCRIPTION streams CONNECTION %s PUBLICATION streams WITH (run_as_owner,"
            " disable_on_error, create_slot = false, copy_data = false, password_required = false)",
            [source.dsn],
        )
        shop.execute("RESET ROLE; ALTER ROLE etl NOSUPERUSER")
        source.execute(
            "INSERT INTO event_ingest.stream_definition (name, owner, query)"
            " VALUES ('planted', 'postgres', 'SELECT')"
        )
        shop.wait_until("SELECT NOT subenabled FROM pg_subscription", timeout=20)
        assert "Use the functions in schema event_ingest" in cluster.log()
        assert shop.query("TABLE event_ingest.stream_definition") == []


def test_only_who_may_drop_or_copy_a_database_can_disturb_its_workers(db, alice, topic, cluster):
    db.start_new_stream("s", ledger.INSERT)
    db.execute("ALTER ROLE alice CREATEDB")
    db.wait_for("s")
    (worker,) = db.worker_pids("s")
    with Database(cluster, user="alice") as outside:
        for session, statement in [
            (outside, f"DROP DATABASE {db.name}"),
            (outside, f"CREATE DATABASE copy TEMPLATE {db.name}"),
            (outside, f"ALTER DATABASE {db.name} RENAME TO other"),
            (outside, f"ALTER DATABASE {db.name} SET TABLESPACE pg_default"),
            (alice, "DROP EXTENSION event_ingest CASCADE"),
        ]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                session.execute(statement)
    topic.produce(ledger.numbered(0, 10))
    assert ledger.check(db, topic) == 10
    assert db.worker_pids("s") == [worker]
