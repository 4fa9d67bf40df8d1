"""Avro messages, as real clients write them, become the rows that the same events in JSON would."""

import json
import struct
import uuid
from datetime import datetime, timezone
from decimal import Decimal

import psycopg
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness.avro import array, logical, record
from harness.kafka import Message
from harness.markdown import run_sql, sql_blocks
from harness.registry import encode, frame


def define(db, columns, options="", topic="t"):
    db.execute(
        f"DROP FOREIGN TABLE IF EXISTS t; CREATE FOREIGN TABLE t ({columns})"
        f" SERVER bus OPTIONS (topic '{topic}', format 'avro'{options})"
    )


def decode(db, *messages, shown="d.*"):
    query = f"SELECT {shown} FROM unnest(%s) m, event_ingest.decode(NULL::t, m) d"
    return db.query(query, [list(messages)])


def serializer(registry, schema, **conf):
    client = SchemaRegistryClient({"url": registry.url})
    text = schema if isinstance(schema, Schema) else json.dumps(schema)
    return AvroSerializer(client, text, conf={"subject.name.strategy.type": "TOPIC", **conf})


def test_a_topic_that_mixes_versions_and_framings(db, registry, topic):
    first = record(id="int", name="string", gone="double")
    second = record(added=["null", "string"], Name="string", id="long")
    key = record("Key", region="string")
    in_header = {"schema.id.serializer": header_schema_id_serializer}

    def message(schema, value, **conf):
        headers = []
        value_context = SerializationContext(topic.name, MessageField.VALUE, headers)
        key_context = SerializationContext(topic.name, MessageField.KEY, headers)
        return Message(
            serializer(registry, schema, **conf)(value, value_context),
            serializer(registry, key, **conf)({"region": "eu"}, key_context),
            headers=headers,
        )

    old, new = {"id": 0, "name": "", "gone": 0}, {"id": 2**40, "Name": "é", "added": "x"}
    messages = [message(first, old), message(second, new), message(first, old, **in_header)]
    guid = uuid.UUID(registry.schemas[1]["guid"])
    messages += [
        Message(b"\1" + guid.bytes + encode(first, old), {"region": "us"}),
        Message(encode(first, old), headers=[("__value_schema_id", frame(1, b""))]),
    ]
    topic.produce(messages)
    columns = (
        "id bigint, name text, added text DEFAULT '-', region text OPTIONS (key_path '$.region')"
    )
    define(db, columns, topic=topic)

    assert db.query("TABLE t") == [
        (0, "", "-", "eu"),
        (2**40, "é", "x", "eu"),
        (0, "", "-", "eu"),
        (0, "", "-", "us"),
        (0, "", "-", None),
    ]


def test_references_are_followed_once_each(db, registry):
    money = record("shop.Money", cents="long")
    line = record("shop.Line", price="Money")
    registry.register(money, "money/€ ?")
    registry.register(line, "line", ["money/€ ?"])
    references = [
        SchemaReference("shop.Line", "line", 1),
        SchemaReference("shop.Money", "money/€ ?", 1),
    ]
    order = record(lines=array("shop.Line"), total="shop.Money")
    number = registry.add("", Schema(json.dumps(order), "AVRO", references).to_dict())
    inline = record(lines=array(record("Line", price=money)), total="shop.Money")
    value = {"lines": [{"price": {"cents": 5}}], "total": {"cents": 7}}
    define(db, "lines jsonb, total int OPTIONS (path '$.total.cents')")

    assert decode(db, frame(number, encode(inline, value))) == [(value["lines"], 7)]
    assert len(registry.requests) == 3


def test_a_value_that_is_no_record(db, registry):
    context = SerializationContext("t", MessageField.VALUE)
    define(db, "v text OPTIONS (path '$')")
    values = {"bytes": b"raw", "string": "text", "long": 7}
    messages = [serializer(registry, kind)(value, context) for kind, value in values.items()]
    assert decode(db, *messages) == [("raw",), ("text",), ("7",)]


def test_paths_and_rows_reach_into_records_arrays_and_maps(db, registry):
    item = record("Item", sku="string", tags=array("string"), at={"type": "map", "values": "int"})
    write = registry.writer(record(order_id="long", items=["null", array(item)]))
    items = [
        {"sku": "a", "tags": ["x", "y"], "at": {"other": 1, 'q"\\': 2}},
        {"sku": "b", "tags": ["x"], "at": {}},
    ]
    columns = r"""id int OPTIONS (path '$root.order_id'), sku text,
        second text OPTIONS (path '$.tags[1]'), odd int OPTIONS (path '$.at."q\"\\"')"""
    define(db, columns, ", rows '$.items[*]'")
    messages = [write({"order_id": 1, "items": listed}) for listed in (items, None, [])]
    assert decode(db, *messages) == [(1, "a", "y", 2), (1, "b", None, None)]


ID = uuid.UUID("cd613e30-d8f1-4adf-91b7-584a2265b1f5")
FIXED_ID = {"type": "fixed", "name": "Id", "size": 16}
DURATION = {"type": "fixed", "name": "Span", "size": 12, "logicalType": "duration"}
PRICE = logical("bytes", "decimal", precision=9, scale=2)
NANOS = encode("long", 1798761600123456789)

# A schema, a datum, a column, and the column's text or the start of its rejection.
CONVERSIONS = [
    (FIXED_ID | {"logicalType": "uuid"}, ID.bytes, "uuid", str(ID)),
    (FIXED_ID | {"logicalType": "uuid"}, ID.bytes, "jsonb", f'"{ID}"'),
    (FIXED_ID, ID.bytes, "uuid", str(ID)),
    (DURATION, struct.pack("<3I", 14, 3, 61_005), "interval", "1 year 2 mons 3 days 00:01:01.005"),
    (logical("bytes", "big-decimal"), b"\x08\x04\xcf\xc7\x06", "numeric", "-12.345"),
    (logical("long", "timestamp-nanos"), NANOS, "timestamptz", "2026-12-31 19:00:00.123457-05"),
    (logical("long", "timestamp-nanos"), NANOS, "timestamp", "2026-12-31 19:00:00.123457"),
    (logical("long", "timestamp-nanos"), NANOS, "bigint", "1798761600123456789"),
    (logical("long", "timestamp-nanos"), NANOS, "text", "2027-01-01T00:00:00.123457+00:00"),
    (logical("long", "local-timestamp-nanos"), NANOS, "timestamp", "2027-01-01 00:00:00.123457"),
    (logical("long", "unheard-of"), b"\2", "text", "1"),
    (logical("string", "date"), b"\2x", "text", "x"),
    ("long", NANOS, "date OPTIONS (format 'epoch_ns')", "2026-12-31"),
    ("long", NANOS, "timestamptz", "The value 1798761600123456789 is a number, and its unit"),
    ("long", NANOS, "int", "The value 1798761600123456789 is out of range"),
    ("long", NANOS, "varchar(5)", "The value 1798761600123456789 is refused"),
    ("long", encode("long", -(2**63)), "numeric", str(-(2**63))),
    ("int", b"\2", "boolean", "true"),
    ("string", b"\x0442", "smallint", "42"),
    ("string", b"\x04a\0", "text", 'The value "a\\x00" holds a zero character'),
    ("string", b"\x04a\xff", "text", 'The value "a\\xff" holds invalid UTF-8'),
    ("string", b'\x04"\\', "json", r'"\"\\"'),
    ("float", encode("float", 0.1), "numeric", "0.1"),
    ("float", encode("float", 0.1), "float8", "0.10000000149011612"),
    ("double", encode("double", 42), "int", "42"),
    ("double", encode("double", 42.5), "int", "The value 42.5 is not a whole number"),
    ("double", encode("double", 1e300), "real", "The value 1e+300 is refused"),
    ("double", encode("double", 1.23456789012), "varchar(9)", "The value 1.23456789012 is refused"),
    ("double", encode("double", float("nan")), "numeric", "NaN"),
    ("double", encode("double", float("nan")), "jsonb", '"NaN"'),
    ("bytes", b"\x04\0\1", "jsonb", '"AAE="'),
    (PRICE, b"\x04\x04\xe2", "text", "12.50"),
    (PRICE, b"\x04\x04\xe2", "float8", "12.5"),
    (array("int"), b"\x03\x04\2\4\2\6\0", "int[]", "{1,2,3}"),
    (array(array("int")), b"\4\2\2\0\2\4\0\0", "int[]", "{{1},{2}}"),
    (array("int"), b"\2\2\0", "varchar(2)", "The value [...] is refused"),
    (array(record("In", a=PRICE)), b"\2\x04\x04\xe2\0", "text", '[{"a":12.50}]'),
    (record("In", a="int"), b"\2", "int", "The value {...} is not a number"),
]


def test_conversions(db, registry):
    db.execute("SET TimeZone = 'America/New_York'")
    for schema, datum, column, expected in CONVERSIONS:
        define(db, f"v {column}")
        try:
            ((text,),) = decode(
                db, frame(registry.register(record(v=schema)), datum), shown="v::text"
            )
        except psycopg.DataError as error:
            text = error.diag.message_detail[: len(expected)]
        assert text == expected, (schema, column)


def test_other_formats_are_refused_by_name(db, registry):
    protobuf = registry.add("", {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3";'})
    json_schema = registry.add("", {"schemaType": "JSON", "schema": "{}"})
    undefined = registry.register(record(v="Missing"))
    avro = registry.writer(record(v="int"))({"v": 1})
    define(db, "v int")
    for message, reason in {
        frame(protobuf, b"\0\x08\1"): "schema 1, which is Protobuf",
        frame(json_schema, b"{}"): "is a JSON Schema, and needs a table with format 'json'",
        frame(undefined, b"\0"): '"Missing" is not a type that it defines',
        frame(99, b"\0"): "schema 99, which the registry does not have",
        b'{"v": 1}': "If it is JSON, drop the table's option format",
        b"": "has no schema's id",
    }.items():
        with pytest.raises(psycopg.DataError, match=reason):
            decode(db, message)

    with pytest.raises(psycopg.NotSupportedError, match="Protobuf is not supported"):
        db.execute("ALTER FOREIGN TABLE t OPTIONS (SET format 'protobuf')")
    db.execute("ALTER FOREIGN TABLE t OPTIONS (DROP format)")
    with pytest.raises(psycopg.DataError, match="If it is Avro, set the table's option format"):
        decode(db, avro)


def test_the_examples_of_the_manual(db, registry, kafka, topic):
    schema = record(
        "Payment",
        paymentId=logical("string", "uuid"),
        paidAt=logical("long", "timestamp-millis"),
        amount=PRICE,
        payer=record("Payer", country="string"),
    )
    paid_at = datetime(2027, 1, 1, tzinfo=timezone.utc)
    value = {
        "paymentId": ID,
        "paidAt": paid_at,
        "amount": Decimal("12.50"),
        "payer": {"country": "FR"},
    }
    key = registry.writer(record("Key", account="long"))({"account": 7})
    topic.produce([Message(registry.writer(schema)(value), key)])
    registry.credentials = "reader:secret"
    db.execute("DROP SERVER bus")

    swap = {"https://registry.example.com": registry.url, "'payments'": f"'{topic}'"}
    printed = [run_sql(db, block, kafka.address, swap) for block in sql_blocks("docs/avro.md")]
    assert printed == [f"{ID}|2027-01-01 00:00:00+00|12.50|EUR|FR|7"]
