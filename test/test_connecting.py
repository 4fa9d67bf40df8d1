"""Scans and streams on secured listeners: what connects, and what is said when it does not."""

import contextlib
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from confluent_kafka import admin
from psycopg import errors

from harness import ledger
from harness.database import Database
from harness.kafka import Kafka
from harness.markdown import run_sql, sql_blocks
from harness.scans import backend, define
from harness.secure import (
    CONNECTION_STRING,
    ONLOOKER,
    OUTSIDER,
    PASSWORD,
    ROTATED,
    USER,
    Identity,
    SecureBroker,
)
from harness.wait import wait_until

WRONG_PASSWORD = "hunter2-but-wrong"


@pytest.fixture(scope="session")
def secure(workspace):
    return SecureBroker.shared(workspace)


@pytest.fixture
def kafka(secure):
    return Kafka(secure.addresses["PLAINTEXT"])


def tls(secure, listener="TLS"):
    trust = {"security.protocol": "SSL", "ssl.ca.pem": secure.authority.certificate}
    return {"brokers": secure.addresses[listener], **trust}


def sasl(secure, mechanism="PLAIN"):
    return tls(secure, "SASL") | {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}


def hubs(secure):
    return {"brokers": secure.addresses["SASL"], "ssl.ca.pem": secure.authority.certificate}


def login(user=USER, password=PASSWORD):
    return {"sasl.username": user, "sasl.password": password}


def showing(identity):
    return {"ssl.certificate.pem": identity.certificate, "ssl.key.pem": identity.key}


def add_way_in(db, name, topic, server, mapping):
    """A server, a topic table over it and a started stream into `landed`, all of that name."""

    def with_options(statement, options):
        places = ", ".join(f'"{option}" %s' for option in options)
        db.execute(f"{statement} OPTIONS ({places})", list(options.values()))

    with_options(f"CREATE SERVER {name} FOREIGN DATA WRAPPER event_ingest", server)
    if mapping:
        with_options(f"CREATE USER MAPPING FOR CURRENT_USER SERVER {name}", mapping)
    db.execute(f"""
        CREATE TABLE IF NOT EXISTS landed (way text, n int);
        CREATE FOREIGN TABLE {name} (n int) SERVER {name} OPTIONS (topic '{topic}')
    """)
    db.start_new_stream(name, f"INSERT INTO landed SELECT '{name}', n FROM {name}")


def assert_all_connect(db, topic, ways):
    topic.produce(ledger.numbered(0, 3))
    for name, (server, mapping) in ways.items():
        add_way_in(db, name, topic, server, mapping)
        assert db.column(f"SELECT n FROM {name}") == [0, 1, 2], name
        db.wait_for(name)
        assert db.column("SELECT n FROM landed WHERE way = %s ORDER BY n", [name]) == [0, 1, 2]
        db.call("stop_stream", name)


def assert_no_secret_shows(db, *more):
    views = db.column(
        "SELECT oid::regclass::text FROM pg_class"
        " WHERE relnamespace = 'event_ingest'::regnamespace AND relkind IN ('r', 'v')"
    )
    views += ["pg_foreign_server", "pg_stat_activity"]
    rows = [row for view in views for row in db.column(f"SELECT v::text FROM {view} v")]
    for text in (*rows, *more, *db.notices, db.cluster.log()):
        assert "hunter2" not in text and "PRIVATE KEY" not in text


def test_each_way_in(db, secure, topic):
    ours = Identity.create(USER, secure.authority)
    locked_key = {"ssl.key.pem": ours.encrypted_key(PASSWORD), "ssl.key.password": PASSWORD}
    authorities = Identity.create("other").certificate + secure.authority.certificate
    bare = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
    any_name = {"ssl.endpoint.identification.algorithm": "none"}
    unverified = {"enable.ssl.certificate.verification": "false"}

    def in_file(name, text):
        (db.cluster.directory / name).write_text(text)
        return {f"ssl.{name}.location": str(db.cluster.directory / name)}

    ways = {
        "tls": (tls(secure), {}),
        "unverified": (tls(secure, "EXPIRED") | unverified, {}),
        "files": (
            {"brokers": secure.addresses["MUTUAL"], "security.protocol": "SSL"}
            | in_file("ca", secure.authority.certificate),
            in_file("certificate", ours.certificate) | in_file("key", ours.key),
        ),
        "two_authorities": (tls(secure) | {"ssl.ca.pem": authorities}, {}),
        "any_name": (tls(secure, "MISNAMED") | any_name, {}),
        "mutual": (tls(secure, "MUTUAL"), showing(ours)),
        "locked_key": (tls(secure, "MUTUAL"), showing(ours) | locked_key),
        "plain": (sasl(secure), login()),
        "plain_without_tls": ({"brokers": secure.addresses["BARESASL"], **bare}, login()),
        "event_hubs": (hubs(secure), {"connection_string": CONNECTION_STRING}),
    }
    assert_all_connect(db, topic, ways)
    assert_no_secret_shows(db)


def assert_each_has_its_reason(db, topic, failures):
    """All at once, since each takes a second or two."""

    def scan(name):
        with db.connect() as session, pytest.raises(psycopg.Error) as raised:
            session.query(f"SELECT * FROM {name}")
        return str(raised.value)

    for name, (server, mapping, _) in failures.items():
        add_way_in(db, name, "missing" if name == "no_topic" else topic, server, mapping)
    with ThreadPoolExecutor(len(failures)) as scans:
        said = dict(zip(failures, scans.map(scan, failures), strict=True))
    for name, (_, _, expected) in failures.items():
        assert re.search(expected, said[name], re.S), said[name]
        wait_for_reason(db, name, expected)
    assert_no_secret_shows(db, *said.values())
    for name in failures:
        db.call("drop_stream", name)


def wait_for_reason(db, stream, pattern):
    query = "SELECT state = 'retrying' AND reason ~ %s FROM event_ingest.status WHERE name = %s"
    db.wait_until(query, [pattern, stream])


def common_failures(secure):
    stranger = Identity.create(USER, Identity.create("other"))
    return {
        "untrusted": (tls(secure) | {"ssl.ca.pem": stranger.certificate}, {}, "is not trusted"),
        "misnamed": (tls(secure, "MISNAMED"), {}, "certificate is for another address"),
        "no_certificate": (tls(secure, "MUTUAL"), {}, "wants a client certificate"),
        "other_key": (
            tls(secure, "MUTUAL"),
            showing(stranger) | {"ssl.key.pem": Identity.create(USER).key},
            "not usable.*key values mismatch",
        ),
    }


def test_each_failure_has_its_own_reason(db, secure, kafka, topic):
    what = (admin.ResourceType.TOPIC, topic.name, admin.ResourcePatternType.LITERAL)
    how = (admin.AclOperation.DESCRIBE, admin.AclPermissionType.ALLOW)
    grant = admin.AclBinding(*what, f"User:{ONLOOKER}", "*", *how)
    kafka.admin.create_acls([grant])[grant].result()
    topic.produce([{"n": 1}])
    stranger = Identity.create(USER, Identity.create("other"))
    locked_key = {"ssl.key.pem": stranger.encrypted_key(PASSWORD)}
    failures = {
        "wrong_password": (
            sasl(secure),
            login(password=WRONG_PASSWORD),
            "^authentication failed.*Check the password",
        ),
        "wrong_string": (
            hubs(secure),
            {"connection_string": CONNECTION_STRING + "x"},
            "^authentication failed.*Check the user mapping's connection_string",
        ),
        "no_mapping": (sasl(secure) | {"security.protocol": " sasl_ssl"}, {}, "no credentials"),
        "no_mechanism": (tls(secure) | {"security.protocol": "SASL_SSL"}, login(), "no mechanism"),
        "outsider": (sasl(secure), login(OUTSIDER), "^not authorized to read topic"),
        "onlooker": (sasl(secure), login(ONLOOKER), "^not authorized to read topic"),
        "astray": ({"brokers": secure.addresses["ASTRAY"]}, {}, "refused.*that they advertise"),
        "no_topic": (sasl(secure), login(), '^topic "missing" does not exist'),
        "locked_key": (tls(secure), showing(stranger) | locked_key, "not usable.*bad password"),
        "not_pem": (tls(secure) | {"ssl.ca.pem": "ca.pem"}, {}, "not usable.*not in PEM format"),
        "sasl_to_tls": (sasl(secure) | {"brokers": secure.addresses["TLS"]}, login(), "uses SASL"),
        "tls_to_sasl": (tls(secure, "SASL"), login(), "The password is used only if"),
        "tls_to_plain": (tls(secure, "PLAINTEXT"), {}, "the listener uses TLS"),
        "plain_to_tls": ({"brokers": secure.addresses["TLS"]}, {}, "Disconnected.*protocol"),
        "expired": (tls(secure, "EXPIRED"), {}, "certificate has expired"),
        "stranger": (tls(secure, "MUTUAL"), showing(stranger), "wants a client certificate"),
    }
    assert_each_has_its_reason(db, topic, failures | common_failures(secure))


def test_a_stream_follows_its_user_mapping(db, secure, topic):
    def set_password(password):
        alter = 'ALTER USER MAPPING FOR CURRENT_USER SERVER s OPTIONS (SET "sasl.password" %s)'
        db.execute(alter, [password])

    add_way_in(db, "s", topic, sasl(secure), login())
    db.wait_for_state("s", "running")

    # With no event coming, only the mapping can have told the worker.
    set_password(WRONG_PASSWORD)
    wait_for_reason(db, "s", "^authentication failed")
    topic.produce(ledger.numbered(0, 3))
    set_password(PASSWORD)
    db.wait_for("s")
    assert db.column("SELECT n FROM landed ORDER BY n") == [0, 1, 2]
    assert db.column("SELECT n FROM s") == [0, 1, 2]
    assert_no_secret_shows(db)


def test_each_role_connects_with_its_own_mapping(db, secure, topic):
    topic.produce([{"n": 1}])
    add_way_in(db, "s", topic, sasl(secure), login())
    db.execute("""
        CREATE ROLE guest LOGIN;
        GRANT USAGE ON FOREIGN SERVER s TO guest;
        GRANT SELECT ON s TO guest
    """)
    guest = db.connect("guest")
    guest.start_new_stream("guests", "SELECT * FROM s")
    wait_for_reason(db, "guests", "no credentials")
    guest.execute(
        'CREATE USER MAPPING FOR guest SERVER s OPTIONS ("sasl.username" %s, "sasl.password" %s)',
        [OUTSIDER, PASSWORD],
    )
    wait_for_reason(db, "guests", "^not authorized")
    with pytest.raises(errors.InsufficientPrivilege, match="not authorized"):
        guest.query("SELECT * FROM s")
    assert guest.value("SELECT umoptions FROM pg_user_mappings WHERE usename = 'postgres'") is None
    db.wait_for("s")


def test_a_secret_in_the_wrong_place_is_refused_and_not_logged(db):
    identity = Identity.create(USER)
    mistakes = [
        ("SERVER bus", '"sasl.password"', PASSWORD),
        ("SERVER bus", "connection_string", CONNECTION_STRING),
        ("SERVER bus", "SET brokers", CONNECTION_STRING),
        ("SERVER bus", "SET brokers", f"me:{PASSWORD}@127.0.0.1"),
        ("SERVER bus", "schema_registry", f"https://me:{PASSWORD}@127.0.0.1"),
        ("SERVER bus", '"ssl.certificate.pem"', identity.certificate + identity.key),
        ("USER MAPPING FOR PUBLIC SERVER bus", "password", PASSWORD),
        ("USER MAPPING FOR PUBLIC SERVER bus", "\"sasl.password\" '', connection_string", PASSWORD),
        ("USER MAPPING FOR PUBLIC SERVER bus", '"sasl.password"', PASSWORD * 1000),
        ("FOREIGN TABLE t", '"sasl.password"', PASSWORD),
    ]
    db.execute("CREATE USER MAPPING FOR PUBLIC SERVER bus")
    define(db, "events", "n int")
    said = []
    for where, option, secret in mistakes:
        alter = db.value("SELECT format(%s, %s)", [f"ALTER {where} OPTIONS ({option} %L)", secret])
        for statement in (alter, f"DO $$ BEGIN {alter}; END $$"):
            with pytest.raises(psycopg.OperationalError) as raised:
                db.execute(statement)
            fields = raised.value.diag
            said += [fields.message_primary, fields.message_detail or "", fields.message_hint or ""]
    assert db.cluster.log().count("ERROR:") == 2 * len(mistakes)
    assert_no_secret_shows(db, *said)


def test_200_terminations_under_tls(db, secure, make_topic):
    """Half are of workers, and half of backends at any point from the handshake on."""
    topic = make_topic(4)
    choose = random.Random(4)
    db.execute(
        'ALTER SERVER bus OPTIONS (SET brokers %s, "security.protocol" %s, "ssl.ca.pem" %s)',
        list(tls(secure).values()),
    )
    ledger.start(db, topic, workers=4, trigger_interval="0")

    # It connects again for each row.
    endless = b"SELECT (SELECT n + i FROM events LIMIT 1) FROM generate_series(1, 1000000) i"
    ended = set()

    def new_workers():
        pids = set(db.worker_pids("s")) - ended
        return len(pids) == 4 and db.status("s")["state"] == "running" and pids

    with ledger.live_producer(topic, 500):
        for _ in range(25):
            scanners = [db.connect() for _ in range(4)]
            victims = [*wait_until(new_workers), *(backend(s).pid for s in scanners)]
            for scanner in scanners:
                scanner.connection.pgconn.send_query(endless)
            choose.shuffle(victims)
            for pid in victims:
                time.sleep(choose.random() * 0.02)
                assert db.value("SELECT pg_terminate_backend(%s)", [pid])
            ended.update(victims)
            for scanner in scanners:
                scanner.close()
    assert len(ended) == 200
    assert ledger.check(db, topic) > 0
    assert "reinitializing" not in db.cluster.log()


def run_examples(db, secure, topic, *, scram):
    """Those of docs/connecting.md that use SCRAM, or the others, with every host made ours."""
    ours = Identity.create(USER, secure.authority)
    swap = {
        "kafka.example.com:9093": secure.addresses["MUTUAL"],
        "'secret'": f"'{PASSWORD}'",
        "'API_KEY'": f"'{USER}'",
        "'API_SECRET'": f"'{PASSWORD}'",
        "'Endpoint=sb://NAMESPACE.servicebus.windows.net/;...'": f"'{CONNECTION_STRING}'",
    }
    files = {"ca": secure.authority.certificate, "client": ours.certificate, "key": ours.key}
    for name, text in files.items():
        (db.cluster.directory / f"{name}.pem").write_text(text)
        swap[f"cat {name}.pem"] = f"cat {db.cluster.directory / name}.pem"

    ran = []
    for block in sql_blocks("docs/connecting.md"):
        if ("SCRAM" in block) != scram:
            continue
        if "localhost" not in block and "ssl.key.pem" not in block:
            block = re.sub(r"brokers '[^']*'", f"brokers '{secure.addresses['SASL']}'", block)
        block = re.sub(r"https://[^']*", f"https://{secure.addresses['TLS']}", block)
        run_sql(db, block, topic.kafka.address, swap)
        ran += re.findall(r"CREATE SERVER (\w+)", block)

    places = "SELECT option_value FROM pg_foreign_server, pg_options_to_table(srvoptions)"
    for place in db.column(f"{places} WHERE option_name IN ('brokers', 'schema_registry')"):
        assert re.fullmatch(r"(https://)?127\.0\.0\.1:\d+", place)
    for server in ran:
        # The services' certificates are from public authorities, and ours is not.
        with contextlib.suppress(errors.DuplicateObject):
            db.execute(f'ALTER SERVER {server} OPTIONS ("ssl.ca.pem" %s)', [files["ca"]])
        define(db, topic, "n int", name=server, server=server)
        assert db.column(f"SELECT n FROM {server}") == [0, 1, 2]
    return ran


def test_the_examples(db, secure, topic):
    topic.produce(ledger.numbered(0, 3))
    db.execute("DROP SERVER bus")
    ran = run_examples(db, secure, topic, scram=False)
    assert ran == ["bus", "secured", "mutual", "hubs", "confluent"]


@pytest.mark.conda
def test_scram_and_a_recent_librdkafka(make_cluster, conda_installation, secure, kafka, topic):
    def set_password_at_broker(password):
        method = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        change = admin.UserScramCredentialUpsertion(ROTATED, method, password.encode())
        kafka.admin.alter_user_scram_credentials([change])[ROTATED].result()

    with Database.create(make_cluster(installation=conda_installation(18)), "scram") as db:
        set_password_at_broker(PASSWORD)
        ways = {f"sha_{n}": (sasl(secure, f"SCRAM-SHA-{n}"), login()) for n in (256, 512)}
        assert_all_connect(db, topic, ways)
        assert run_examples(db, secure, topic, scram=True) == ["msk", "redpanda"]

        add_way_in(db, "s", topic, sasl(secure, "SCRAM-SHA-512"), login(ROTATED))
        db.wait_for("s")
        set_password_at_broker(f"{PASSWORD}-2")
        wrong = (sasl(secure, "SCRAM-SHA-256"), login(password=WRONG_PASSWORD), r"mapping\.$")
        assert_each_has_its_reason(db, topic, {"wrong_password": wrong, **common_failures(secure)})

        # An open connection outlives its password.
        db.execute("SELECT pg_terminate_backend(%s)", db.worker_pids("s"))
        wait_for_reason(db, "s", "^authentication failed")
        topic.produce(ledger.numbered(3, 5))
        alter = 'ALTER USER MAPPING FOR CURRENT_USER SERVER s OPTIONS (SET "sasl.password" %s)'
        db.execute(alter, [f"{PASSWORD}-2"])
        db.wait_for("s")
        assert db.column("SELECT n FROM landed WHERE way = 's' ORDER BY n") == [0, 1, 2, 3, 4]
