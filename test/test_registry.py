"""The schema registry: who may use it, what is remembered, and what its faults lead to."""

import ssl
import threading
import uuid

import psycopg
import pytest

from harness.avro import record
from harness.registry import Registry, frame
from harness.workspace import reserve_port, run

SCHEMA = record(n="int")
DECODE = "SELECT n FROM event_ingest.decode(NULL::t, %s)"


def define(db, topic="t"):
    db.execute(
        f"CREATE FOREIGN TABLE t (n int) SERVER bus OPTIONS (topic '{topic}', format 'avro')"
    )


@pytest.fixture
def message(db, registry):
    """One that the table t reads as 1."""
    define(db)
    return registry.writer(SCHEMA)({"n": 1})


def failure(db, message):
    with pytest.raises(psycopg.errors.ConnectionFailure) as error:
        db.value(DECODE, [message])
    return str(error.value)


def test_a_schema_is_fetched_once_but_an_unknown_id_again(db, registry, message):
    later = frame(2, b"\4")
    assert [db.value(DECODE, [message]) for _ in range(3)] == [1, 1, 1]
    with pytest.raises(psycopg.DataError, match="the registry does not have"):
        db.value(DECODE, [later])
    registry.register(SCHEMA)
    assert db.value(DECODE, [later]) == 2
    assert registry.requests == ["/schemas/ids/1", "/schemas/ids/2", "/schemas/ids/2"]


def test_a_cached_schema_is_kept_from_other_roles_and_servers(db, registry, message):
    registry.credentials = "alice:p@ss:wörd"
    db.execute("""
        CREATE ROLE alice; CREATE ROLE bob; CREATE ROLE eve;
        GRANT USAGE ON FOREIGN SERVER bus TO alice, bob;
        CREATE USER MAPPING FOR alice SERVER bus
            OPTIONS (schema_registry_user 'alice', schema_registry_password 'p@ss:wörd');
        CREATE USER MAPPING FOR bob SERVER bus
            OPTIONS (schema_registry_user 'alice', schema_registry_password 'guess');
        SET ROLE alice""")
    assert db.value(DECODE, [message]) == 1

    db.execute("SET ROLE bob")
    refusal = failure(db, message)
    assert "HTTP status 401" in refusal and "user mapping" in refusal and "guess" not in refusal
    db.execute("SET ROLE eve")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db.value(DECODE, [message])

    with Registry() as other:
        other.register(record(n={"type": "enum", "name": "E", "symbols": ["4", "5", "6"]}))
        db.execute("RESET ROLE; ALTER SERVER bus OPTIONS (SET schema_registry %s)", [other.url])
        db.execute("SET ROLE alice")
        assert db.value(DECODE, [message]) == 5


def test_faults_of_the_registry_are_not_the_messages(db, registry, message):
    by_guid = b"\1" + uuid.uuid4().bytes + b"\2"
    for reply, reason in [
        ((500, {"error_code": 50001}), "HTTP status 500"),
        ((302, b""), "HTTP status 302"),
        ((404, b"<html>private</html>"), "HTTP status 404"),
        ((404, {"error_code": 404}), "HTTP status 404"),
        ((200, b"<html>private</html>"), "holds no schema"),
        ((200, b" " * 5_000_000), "longer than 4 MB"),
        ((200, {"schema": '"int"', "references": [{}]}), "no subject or no version"),
    ]:
        registry.fault = lambda _, reply=reply: reply
        for text in failure(db, message), failure(db, by_guid):
            assert reason in text and "private" not in text

    registry.fault = None
    assert "/subjects/absent/" in failure(db, frame(registry.register("X", "", ["absent"]), b""))
    nobody = f"http://127.0.0.1:{reserve_port()}"
    db.execute("ALTER SERVER bus OPTIONS (SET schema_registry %s)", [nobody])
    assert "connect to server" in failure(db, message)
    db.execute("ALTER SERVER bus OPTIONS (DROP schema_registry)")
    with pytest.raises(psycopg.Error, match="has no schema registry"):
        db.value(DECODE, [message])


def test_a_registry_from_before_guids_has_issued_none(db, registry, message):
    registry.fault = lambda path: (404, {"error_code": 404}) if "guids" in path else None
    with pytest.raises(psycopg.DataError, match="the registry does not have"):
        db.value(DECODE, [b"\1" + bytes(17)])


def test_references_that_never_end_are_cut_short(db, registry, message):
    def one_more(_):
        reference = {"subject": "s", "version": len(registry.requests)}
        return 200, {"schema": '"int"', "references": [reference]}

    registry.fault = one_more
    assert "more than 1,000 references" in failure(db, message)


def test_a_request_can_be_cancelled(db, registry, message):
    over, connection = threading.Event(), db.connection

    def cancel_and_hang(_):
        connection.cancel_safe()
        over.wait()

    registry.fault = cancel_and_hang
    try:
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.value(DECODE, [message])
    finally:
        over.set()
    registry.fault = None
    assert db.value(DECODE, [message]) == 1


def test_tls_checks_the_certificate(db, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    names = ("-addext", "subjectAltName=IP:127.0.0.1")
    run(*request.split(), *names, "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    define(db)
    with Registry(tls) as registry:
        message = registry.writer(SCHEMA)({"n": 1})
        db.execute("ALTER SERVER bus OPTIONS (schema_registry %s)", [registry.url + "/"])
        assert "certificate" in failure(db, message)
        db.execute("ALTER SERVER bus OPTIONS (schema_registry_ca %s)", [certificate.read_text()])
        assert db.value(DECODE, [message]) == 1


def test_a_full_cache_forgets_and_fetches_again(db, registry, message):
    def large(number):
        symbols = [str(number), "x" * 3_000_000]
        return frame(
            registry.register(record(n={"type": "enum", "name": "E", "symbols": symbols})), b"\0"
        )

    messages = [large(number) for number in range(14)] * 2
    query = "SELECT n FROM unnest(%s) m, event_ingest.decode(NULL::t, m)"
    assert db.column(query, [messages]) == [*range(14)] * 2
    assert len(registry.requests) > 14
