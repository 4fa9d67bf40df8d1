"""Damaged or hostile Avro gives rows or a short rejection, in bounded time and memory."""

import json
from random import Random

import psycopg
import pytest

from harness.avro import array, random_type, record, record_of
from harness.documents import OUTCOME, damage
from harness.registry import encode, frame

TYPES = "text jsonb json numeric bigint real boolean uuid bytea date time interval text[] bit(4)"


def long(number):
    return encode("long", number)


SPLINTERS = [long(n) for n in (-1, 2**31, 2**40, 2**63 - 1, -(2**63))] + [b"\xff" * 11, b"\x80"]


def hurt(random, datum):
    if random.random() < 0.5:
        return damage(random, datum)
    at = random.randrange(len(datum) + 1)
    return datum[:at] + random.choice(SPLINTERS) + datum[at + random.randrange(2) :]


def define(db, columns, options=""):
    db.execute(
        f"DISCARD PLANS; DROP FOREIGN TABLE IF EXISTS t; CREATE FOREIGN TABLE t ({columns})"
        f" SERVER bus OPTIONS (topic 't', format 'avro'{options})"
    )


def outcomes(db, messages):
    return db.column("SELECT outcome(m) FROM unnest(%s) m", [messages])


def test_damaged_messages_are_decoded_or_rejected(db, registry):
    random = Random(1)
    db.execute(OUTCOME)
    lengths = []
    for _ in range(100):
        fields = {f"f{i}": random_type(random) for i in range(4)}
        whole = record_of(fields)
        number = registry.register(whole.schema)
        types = [
            field.column if random.random() < 0.9 else random.choice(TYPES.split())
            for field in fields.values()
        ]
        columns = ", ".join(f"{name} {kind}" for name, kind in zip(fields, types, strict=True))
        define(db, columns, random.choice(["", ", invalid_text 'replace'"]))
        data = [encode(whole.schema, whole.make(random)) for _ in range(10)]
        lengths += outcomes(db, [frame(number, hurt(random, datum)) for datum in data * 25])
    assert 1000 < lengths.count(0) < 20_000
    assert max(lengths) < 1500


def test_damaged_schemas_are_used_or_rejected(db, registry):
    random = Random(2)
    db.execute(OUTCOME)
    define(db, "doc jsonb OPTIONS (path '$')")
    words = [
        '"null"',
        '"record"',
        '"array"',
        '"fixed"',
        '"bytes"',
        '"int"',
        "[]",
        "{}",
        "-1",
        "1e9",
    ]
    messages = []
    for _ in range(600):
        kind = random_type(random)
        tokens = json.dumps(kind.schema, separators=(" , ", " : ")).replace("}", " }").split(" ")
        tokens[random.randrange(len(tokens))] = random.choice(words + tokens)
        number = registry.add("", {"schema": "".join(tokens)})
        messages.append(frame(number, encode(kind.schema, kind.make(random))))
    lengths = outcomes(db, messages)
    assert 30 < lengths.count(0) < 500
    assert max(lengths) < 1500


def doubling(levels):
    """A schema whose one value takes no bytes and has 2 ** levels parts."""
    schema = record("Level0")
    for level in range(1, levels + 1):
        schema = record(f"Level{level}", left=schema, right=f"Level{level - 1}")
    return schema


LONG_SYMBOL = {"type": "enum", "name": "Long", "symbols": ["x" * 1_000_000]}

HOSTILE = {
    "endless nulls": (array("null"), long(2**62) + b"\0", "far more values than it has bytes"),
    "negative count": (array("null"), long(-(2**63)) + b"\0\0", "far more values"),
    "doubling records": (doubling(60), b"", "far more values"),
    "endless record": (record("A", a="A"), b"", "nested more than 1000 levels"),
    "long chain": (record("A", a=["null", "A"]), b"\2" * 5000 + b"\0", "nested more than 1000"),
    "huge string": ("string", long(2**40), "ends too soon"),
    "negative length": ("string", long(-2), "length is negative"),
    "huge fixed": ({"type": "fixed", "name": "F", "size": 2**31 - 1}, b"x", "ends too soon"),
    "no such branch": (["null", "int"], long(2), "no such branch"),
    "no such symbol": ({"type": "enum", "name": "E", "symbols": []}, b"\0", "no such symbol"),
    "wide int": ("int", long(2**31), "more than 32 bits"),
    "wide long": ("long", b"\xff" * 10 + b"\1", "more than 64 bits"),
    "odd boolean": ("boolean", b"\2", "neither 0 nor 1"),
    "left over": ("int", b"\2\2", "goes on when the schema has ended"),
    "repeated names": (array(LONG_SYMBOL), long(5000) + bytes(5001), "more than 256 MB"),
    "long namespace": (
        record("n" * 1_000_000 + ".A", **{f"f{i}": ["null", "A"] for i in range(20_000)}),
        b"",
        "names are too long",
    ),
    "union of unions": ([["int"]], b"\0\0\0", "directly inside another"),
}


def test_hostile_messages_are_refused_by_name(db, registry):
    define(db, "doc jsonb OPTIONS (path '$')")
    for name, (schema, datum, reason) in HOSTILE.items():
        message = frame(registry.register(schema), datum)
        with pytest.raises(psycopg.DataError) as error:
            db.query("SELECT event_ingest.decode(NULL::t, %s)", [message])
        assert reason in error.value.diag.message_detail, name


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("kind", ["json", "text[]"])
def test_a_short_message_cannot_fill_memory(db, registry, kind):
    define(db, f"doc {kind} OPTIONS (path '$')")
    message = frame(registry.register(array(LONG_SYMBOL)), long(5000) + bytes(5001))
    with pytest.raises(psycopg.DataError, match="more than 256 MB"):
        db.query("SELECT event_ingest.decode(NULL::t, %s)", [message])
    with open(f"/proc/{db.connection.info.backend_pid}/status") as status:
        (peak,) = (int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    assert peak < 500_000
