"""A damaged message gives rows or a short, valid error of class 22 or 23, and nothing worse."""

import json
from random import Random

import pytest

from harness.documents import OUTCOME, damage

# Each column, and a value for it.
FIELDS = {
    "small smallint": 12,
    "big bigint NOT NULL": "9223372036854775807",
    "exact numeric(20,4)": "-12.5e3",
    "real_number float4": 1.5e-7,
    "yes boolean": "true",
    "words text": 'é "😀" \\ \n',
    "short varchar(8) CHECK (short <> 'ab')": "abc",
    "id uuid": "cd613e30-d8f1-4adf-91b7-584a2265b1f5",
    "iso timestamptz": "2027-01-02T03:04:05.123456789+02:00",
    "named timestamp": "Sat Jan 02 2027 03:04:05 GMT+0200 (EET)",
    "day date OPTIONS (format 'DD/MM/YYYY')": "01/02/2027",
    "days timestamp OPTIONS (format 'epoch_days')": 20820.123456789012,
    "nanos timestamptz OPTIONS (format 'epoch_ns')": 1798761600123456789,
    "bytes bytea": "AAH/AA==",
    "grid int[]": [[1, 2], [3, None]],
    "doc jsonb": {"a": [1.5, {"b": "é"}, []], "c": None},
    "verbatim json": ["x", {}],
    "address inet": "10.0.0.1",
    "query tsquery": "a & é",
    "inner_id int OPTIONS (path '$.outer.list[1].id')": None,
}
COLUMNS = ", ".join(FIELDS) + ", raw bytea OPTIONS (metadata 'raw')"
EVENT = {column.split()[0].title(): value for column, value in FIELDS.items()}
EVENT["outer"] = {"list": [0, {"id": 7}]}

LOGICAL = "org.apache.kafka.connect.data."
DECIMAL = {"name": LOGICAL + "Decimal", "parameters": {"scale": "12"}}
WRAPPED = {
    "schema": {
        "fields": [
            {"field": "price", **DECIMAL},
            {"field": "prices", "items": DECIMAL},
            {"field": "at", "name": LOGICAL + "Timestamp"},
            {"field": "clock", "name": LOGICAL + "Time"},
            {"field": "days", "values": {"name": LOGICAL + "Date"}},
        ]
    },
    "payload": {
        "price": "z8cAAAAAAAAAAAAB",
        "prices": ["AQ==", "/w=="],
        "at": 1798761600123,
        "clock": 3723004,
        "days": {"first": 20820},
    },
}
WRAPPED_COLUMNS = (
    "price numeric, prices text[], at text, clock time, day date OPTIONS (path '$.days.first')"
)

PLACEHOLDER = "__debezium_unavailable_value"
CHANGE_FIELDS = {
    "exact numeric": ("data.VariableScaleDecimal", {"scale": 2, "value": "fQ=="}),
    "doc jsonb": ("data.Json", '{"a": [1]}'),
    "bits bit(10)": ("data.Bits", "Jg=="),
    "span interval": ("time.MicroDuration", 90061000001),
    "far timestamp": ("time.IsoTimestamp", "+12028-02-29T00:00:00Z"),
    "endless text": ("time.MicroTimestamp", 2**63 - 1),
    "large int[]": ("none", list(PLACEHOLDER.encode())),
    "words text": ("none", PLACEHOLDER),
}
CHANGE_COLUMNS = ", ".join(CHANGE_FIELDS) + ", unchanged text[] OPTIONS (metadata 'unchanged')"
CHANGE = {"op": "u", "after": {c.split()[0]: value for c, (_, value) in CHANGE_FIELDS.items()}}
CHANGE_SCHEMA = [
    {"field": column.split()[0], "name": f"io.debezium.{name}", "parameters": {"length": "10"}}
    for column, (name, _) in CHANGE_FIELDS.items()
]

TIMES = {
    "go timestamptz": "2027-01-02 03:04:05.5 +0100 CET m=+0.1",
    "java date": "Jan 2, 2027, 3:04:05.5\u202fPM",
    "clock time": "3:04:05 PM",
    "zoned timetz": "03:04:05 GMT+2",
    "span interval": "-1.02:03:04.5",
}

TABLES = {
    "plain": (COLUMNS, "", EVENT),
    "replace": (COLUMNS, ", invalid_text 'replace'", EVENT),
    "rows": (
        "n int, tag text OPTIONS (path '$root.tag')",
        ", rows '$.records[*]'",
        {"records": [{"n": 1}, {"N": "2", "x": [{}]}], "tag": "t"},
    ),
    "times": (", ".join(TIMES), "", {column.split()[0]: text for column, text in TIMES.items()}),
    "connect": (WRAPPED_COLUMNS, ", envelope 'connect'", WRAPPED),
    "debezium": (
        CHANGE_COLUMNS,
        ", envelope 'debezium'",
        {"schema": {"fields": [{"field": "after", "fields": CHANGE_SCHEMA}]}, "payload": CHANGE},
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_damaged_messages_are_decoded_or_rejected(db, name):
    columns, options, event = TABLES[name]
    random = Random(name)
    spellings = [json.dumps(event, ensure_ascii=escaped).encode() for escaped in (False, True)]
    db.execute(f"CREATE FOREIGN TABLE t ({columns}) SERVER bus OPTIONS (topic 't'{options})")
    db.execute(OUTCOME)
    db.execute("CREATE TABLE messages (m bytea)")
    with db.connection.cursor().copy("COPY messages FROM STDIN") as copy:
        for _ in range(10_000):
            copy.write_row([damage(random, random.choice(spellings))])

    assert [db.value("SELECT outcome(%s)", [message]) for message in spellings] == [0, 0]
    lengths = db.column("SELECT outcome(m) FROM messages")
    assert 200 < lengths.count(0) < 8000
    assert max(lengths) < 1500
