"""The decoder agrees with PostgreSQL's own JSON functions and casts, on seeded random input."""

import base64
import uuid
from random import Random

import pytest

from harness import documents
from harness.documents import damage, digits, document, number, quote, string

REJECTED = "rejected"


def load(db, messages):
    db.execute("CREATE TABLE messages (m bytea)")
    with db.connection.cursor().copy("COPY messages FROM STDIN") as copy:
        for message in messages:
            copy.write_row([message])


def define(db, name, query):
    """A function of the message `m`, that gives the query's text or says that it was refused."""
    db.execute(f"""
        CREATE FUNCTION {name}(m bytea) RETURNS text LANGUAGE plpgsql AS $f$
        BEGIN RETURN ({query}); EXCEPTION WHEN data_exception THEN RETURN '{REJECTED}'; END $f$
    """)


def compare(db, columns, oracle, messages, where="true"):
    """Returns the share of the messages that both sides accept, having found no difference."""
    db.execute(f"CREATE FOREIGN TABLE t ({columns}) SERVER bus OPTIONS (topic 't')")
    load(db, messages)
    define(db, "ours", "SELECT d::text FROM event_ingest.decode(NULL::t, m) d")
    define(db, "theirs", f"SELECT {oracle} FROM CAST(convert_from(m, 'UTF8') AS json) j")
    db.execute(f"CREATE TABLE results AS SELECT m, ours(m), theirs(m) FROM messages WHERE {where}")
    assert db.query("SELECT * FROM results WHERE ours IS DISTINCT FROM theirs LIMIT 3") == []

    # Again through one decoder, which predicts each message's keys from those before.
    assert not db.query(f"""
        WITH accepted AS MATERIALIZED (SELECT * FROM results WHERE theirs <> '{REJECTED}')
        SELECT m FROM accepted, event_ingest.decode(NULL::t, m) d WHERE d::text <> theirs LIMIT 3
    """)
    return db.value(f"SELECT avg((theirs <> '{REJECTED}')::int) FROM results")


def whole_and_damaged(seed, count):
    random = Random(seed)
    for _ in range(count):
        message = document(random).encode()
        yield message
        yield damage(random, message)


# Framing and a byte order mark are the decoder's own additions to JSON.
UNFRAMED = r"substr(m, 1, 1) NOT IN ('\x00', '\x01', '\xef')"


def test_the_grammar_is_that_of_json(db):
    columns = "doc json OPTIONS (path '$')"
    oracle = r"ROW(nullif(btrim(j::text, E' \t\r\n'), 'null'))::text"
    assert 0.5 < compare(db, columns, oracle, whole_and_damaged(1, 6000), UNFRAMED) < 0.8


def test_jsonb_is_that_of_the_cast(db):
    columns = "doc jsonb OPTIONS (path '$')"
    oracle = "ROW(nullif(j::jsonb, 'null'))::text"
    assert 0.5 < compare(db, columns, oracle, whole_and_damaged(2, 4000), UNFRAMED) < 0.8


def test_members_are_those_of_the_operators(db):
    # The operators give NULL where a path meets the wrong kind of value; the decoder rejects.
    db.execute("""
        CREATE FUNCTION expect(kind text, j json) RETURNS json LANGUAGE plpgsql AS $$
        BEGIN
            IF json_typeof(j) NOT IN (kind, 'null') THEN RAISE data_exception; END IF;
            RETURN j;
        END $$
    """)
    columns = r"""
        ab text, "é" text, q text OPTIONS (path '$."q\"\\"'),
        empty text OPTIONS (path '$.""'), nested text OPTIONS (path '$.a.b'),
        element text OPTIONS (path '$.c[1]'), whole json OPTIONS (path '$')
    """
    oracle = r"""
        ROW(expect('object', j) ->> 'ab', j ->> 'é', j ->> 'q"\', j ->> '',
            expect('object', j -> 'a') ->> 'b', expect('array', j -> 'c') ->> 1,
            btrim(j::text, E' \t\r\n'))::text
    """
    # They also refuse bad escapes in members that nobody reads, and know one spelling of a key.
    comparable = UNFRAMED + r" AND encode(m, 'escape') !~* 'u0000|ud[89a-f]|a[-_ ]+b'"
    comparable += " AND encode(m, 'escape') !~ 'aB|Ab'"
    assert 0.2 < compare(db, columns, oracle, whole_and_damaged(3, 8000), comparable) < 0.8


def sometimes_quoted(random, text):
    return quote(random, text) if random.random() < 0.3 else text


def any_number(random):
    return sometimes_quoted(random, number(random))


def near_a_limit(random):
    """A number close to where an integer type ends, with its point moved and an exponent."""
    text = str(2 ** random.choice([3, 15, 31, 63]) + random.randint(-2, 1))
    point = random.randint(1, len(text))
    tail = random.choice(["0", "0", "0" * 20, "0" * 20 + "1", "5"])
    text = f"{random.choice(['', '-'])}{text[:point]}.{text[point:]}{tail}e{len(text) - point}"
    return random.choice([sometimes_quoted(random, text), any_number(random)])


def iso_time(random):
    def field(limit):
        return f"{random.randint(0, limit):02}"

    year = random.choice([random.randint(0, 9999), random.randint(1960, 2040)])
    text = f"{year:04}-{field(13)}-{field(32)}"
    if random.random() < 0.9:
        text += f"{random.choice('T ')}{field(24)}:{field(60)}:{field(60)}"
        text += random.choice(["", "." + digits(random, 10), f".{random.randrange(10**6):06}5"])
        offset = random.choice("+-") + field(16)
        text += random.choice(["", "Z", offset, offset + field(60), f"{offset}:{field(60)}"])
    return quote(random, text)


def any_uuid(random):
    text = str(uuid.UUID(int=random.getrandbits(128)))
    at = random.randrange(36)
    spoilt = text[:at] + random.choice("gG-/:@`0") + text[at + 1 :]
    return quote(
        random, random.choice([text, text.upper(), text.replace("-", ""), f"{{{text}}}", spoilt])
    )


def any_base64(random):
    return quote(random, base64.b64encode(random.randbytes(random.randrange(40))).decode())


def whole(type_name):
    """A cast would round a fraction, so divide by zero if there is one."""
    exact = "(j ->> 'v')::numeric"
    return f"{exact}::{type_name} / ({exact} = trunc({exact}))::int::{type_name}"


def epoch(microseconds):
    count = f"round((j ->> 'v')::numeric * {microseconds})::bigint"
    return f"""(timestamp '1970-01-01' + ({count} / 86400000000)::int * interval '1 day'
                + ({count} % 86400000000) * interval '1 microsecond') AT TIME ZONE 'UTC'"""


CASTS = [
    ("smallint", near_a_limit, whole("smallint")),
    ("int", near_a_limit, whole("int")),
    ("bigint", near_a_limit, whole("bigint")),
    ("float4", any_number, None),
    ("float8", any_number, None),
    ("numeric", any_number, None),
    ("numeric(12,3)", any_number, None),
    ("text", documents.value, None),
    ("varchar(12)", string, "varcharin(textout(j ->> 'v'), 0, 12 + 4)"),
    ("uuid", any_uuid, None),
    ("bytea", any_base64, "decode(j ->> 'v', 'base64')"),
    ("timestamptz", iso_time, None),
    ("timestamptz(2)", iso_time, None),
    ("timestamptz OPTIONS (format 'epoch_s')", any_number, epoch("1e6")),
    ("timestamptz OPTIONS (format 'epoch_ns')", any_number, epoch("1e-3")),
]


@pytest.mark.parametrize(("column", "generate", "cast"), CASTS, ids=[cast[0] for cast in CASTS])
def test_conversions_are_those_of_the_casts(db, column, generate, cast):
    random = Random(column)
    db.execute("SET TimeZone = 'America/St_Johns'")
    messages = (f'{{"v":{generate(random)}}}'.encode() for _ in range(3000))
    cast = cast or f"(j ->> 'v')::{column}"
    assert compare(db, f"v {column}", f"ROW({cast})::text", messages) > 0.05


def test_replacement_characters_are_placed_as_unicode_advises(db):
    random = Random(4)
    alphabet = b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf1\xf4\xf5\xff"
    messages = [bytes(random.choices(alphabet, k=8)) for _ in range(3000)]
    load(db, messages)
    db.execute("""CREATE FOREIGN TABLE t (raw text OPTIONS (metadata 'raw'))
                  SERVER bus OPTIONS (topic 't', invalid_text 'replace')""")
    decoded = db.column("SELECT raw FROM messages, event_ingest.decode(NULL::t, m)")
    assert decoded == [message.decode(errors="replace") for message in messages]
