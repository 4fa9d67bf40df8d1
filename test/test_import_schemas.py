"""IMPORT FOREIGN SCHEMA on messages that have schemas: Avro, Kafka Connect's and Debezium's."""

import json
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pytest

from harness import avro
from harness.avro import array, logical, record
from harness.debezium import avro_schema, avro_value
from harness.imports import columns, import_topic, table_options, value_types
from harness.kafka import Message
from harness.registry import encode, frame

AN_ID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def test_avro_types_come_from_every_version_of_the_schema(db, registry, topic):
    always_null = {
        "bigint": "int",
        "double precision": "float",
        "boolean": "boolean",
        "text": {"type": "enum", "name": "Colour", "symbols": ["RED"]},
        "bytea": "bytes",
        "numeric": logical("bytes", "decimal", precision=9, scale=2),
        "date": logical("int", "date"),
        "time without time zone": logical("long", "time-micros"),
        "timestamp with time zone": logical("long", "timestamp-millis"),
        "timestamp without time zone": logical("long", "local-timestamp-micros"),
        "interval": logical("fixed", "duration", size=12) | {"name": "Span"},
        "date[]": array(["null", logical("int", "date")]),
        "jsonb": {"type": "map", "values": "int"},
    }
    fields = {f"c{n}": ["null", schema] for n, schema in enumerate(always_null.values())}
    old = registry.writer(record(**fields, orderId="string", n="int", either="int"))
    payer = ["null", record("Payer", homeCountry="string")]
    new = record(orderId="string", n="double", either="string", payer=payer)
    value = {"orderId": AN_ID, "n": 0.5, "either": "x", "payer": None}
    in_header = [("__value_schema_id", frame(registry.register(new), b""))]
    topic.produce(
        [
            old({"orderId": AN_ID, "n": 1, "either": 1}),
            Message(encode(new, value), headers=in_header),
        ]
    )
    table = import_topic(db, topic)
    assert value_types(db, table) == dict(zip(fields, always_null, strict=True)) | {
        "order_id": "uuid",
        "n": "numeric",
        "either": "jsonb",
        "payer_home_country": "text",
    }
    assert table_options(db, table) == {"format": "avro"}
    assert "raw_message bytea metadata=raw" in columns(db, table)
    assert db.query(f"SELECT n, either FROM {table}") == [(1, 1), (Decimal("0.5"), "x")]


@pytest.mark.parametrize(
    ("schema", "value", "types", "options"),
    [
        (array(record(n="int")), [{"n": 1}], {"n": "bigint"}, {"rows": "$[*]"}),
        # Behind its framing, this one is also the JSON 0.
        ("long", 24, {"value": "bigint"}, {}),
        (logical("int", "date"), 1, {"value": "date"}, {}),
        ({"type": "map", "values": "int"}, {"a": 1}, {"value": "jsonb"}, {}),
    ],
    ids=["array", "long", "date", "map"],
)
def test_avro_that_is_not_a_record(db, registry, topic, schema, value, types, options):
    topic.produce([registry.writer(schema)(value)])
    table = import_topic(db, topic)
    assert value_types(db, table) == types
    assert table_options(db, table) == {"format": "avro", **options}


def test_a_schema_with_no_end_of_paths(db, registry, topic):
    fields = {f"f{n}": ["null", "Event"] for n in range(90)}
    topic.produce([registry.writer(record(**fields))({})])
    table = import_topic(db, topic)
    assert 90 <= len(value_types(db, table)) <= 1000
    assert db.value(f"SELECT count(*) FROM {table}") == 1


def test_random_avro_is_read_without_a_rejection(db, registry, make_topic):
    random = Random(3)
    for _ in range(4):
        topic = make_topic()
        for _ in range(2):
            kind = avro.record_of({f"f{n}": avro.random_type(random) for n in range(15)})
            write = registry.writer(kind.schema)
            topic.produce(write(kind.make(random)) for _ in range(10))
        table = import_topic(db, topic)
        assert len(value_types(db, table)) >= 15
        assert db.value(f"SELECT count(*) FROM {table}") == 20


def test_a_registry_does_not_make_json_avro_nor_a_stranger_readable(db, registry, make_topic):
    framed, unknown = make_topic(), make_topic()
    number = registry.add("", {"schema": "{}", "schemaType": "JSON"})
    framed.produce([frame(number, b'{"n": 1}')])
    assert value_types(db, import_topic(db, framed)) == {"n": "bigint"}
    unknown.produce([frame(99, b"\2")])
    assert value_types(db, import_topic(db, unknown)) == {}
    assert "schema 99, which the registry does not have" in db.notices[0]


def field(name, kind, meaning=None, **more):
    named = {"name": meaning} if meaning else {}
    return {"field": name, "type": kind, "optional": True, **named, **more}


ROW = [
    field("id", "int32"),
    field("ref", "string", "io.debezium.data.Uuid"),
    field("price", "bytes", "org.apache.kafka.connect.data.Decimal", parameters={"scale": "2"}),
    field("released", "int32", "io.debezium.time.Date"),
    field("checked", "int64", "io.debezium.time.MicroTimestamp"),
    field("sold_at", "string", "io.debezium.time.ZonedTimestamp"),
    field("facts", "string", "io.debezium.data.Json"),
    field("sizes", "array", items={"type": "int32"}),
    field("weight", "double"),
    field("op", "string"),
]
PRODUCT = {
    "id": 1,
    "ref": AN_ID,
    "price": "BNI=",
    "released": 20819,
    "checked": 1798761600000000,
    "sold_at": "2027-01-01T00:00:00Z",
    "facts": '{"a": 1}',
    "sizes": [1],
    "weight": None,
    "op": "mine",
}
TYPES = {
    "id": "bigint",
    "ref": "uuid",
    "price": "numeric",
    "released": "date",
    "checked": "timestamp without time zone",
    "sold_at": "timestamp with time zone",
    "facts": "jsonb",
    "sizes": "bigint[]",
    "weight": "double precision",
    "op": "text",
}
READ = (Decimal("12.34"), date(2027, 1, 1), datetime(2027, 1, 1), {"a": 1})


def test_kafka_connects_wrapper(db, topic):
    topic.produce([{"schema": {"type": "struct", "fields": ROW}, "payload": PRODUCT}])
    table = import_topic(db, topic)
    assert (value_types(db, table), table_options(db, table)) == (TYPES, {"envelope": "connect"})
    assert db.query(f"SELECT price, released, checked, facts FROM {table}") == [READ]


@pytest.mark.parametrize("converter", ["schemas", "avro", "bare"])
def test_debezium(db, registry, topic, converter):
    schema = {
        "type": "struct",
        "fields": [
            field("before", "struct", fields=ROW),
            field("after", "struct", fields=ROW),
            field("source", "struct", fields=[field("lsn", "int64")]),
            field("op", "string"),
        ],
    }
    write = registry.writer(avro_schema(schema))
    convert = {
        "schemas": lambda event: {"schema": schema, "payload": event},
        "avro": lambda event: write(avro_value(schema, event)),
        "bare": json.dumps,
    }[converter]

    def event(op, before=None, after=None):
        return convert({"before": before, "after": after, "source": {"lsn": 1}, "op": op})

    toasted = PRODUCT | {"sizes": list(b"__debezium_unavailable_value")}
    toasted["facts"] = toasted["sold_at"] = "__debezium_unavailable_value"
    deleted = dict.fromkeys(PRODUCT) | {"id": 1, "ref": "", "sizes": []}
    changes = [event("c", after=PRODUCT), event("u", after=toasted), event("d", deleted)]
    topic.produce([*changes, None, event("t")])

    table = import_topic(db, topic)
    unknown = {"price": "text", "released": "bigint", "checked": "bigint"}
    unknown |= {"facts": "text", "weight": "text"}
    assert value_types(db, table) == TYPES | (unknown if converter == "bare" else {})
    assert table_options(db, table)["envelope"] == "debezium"
    assert db.query(f"SELECT op_2, id, op, unchanged FROM {table}") == [
        ("c", 1, "mine", []),
        ("u", 1, "mine", ["sold_at", "facts", "sizes"]),
        ("d", 1, None, []),
        ("t", None, None, []),
    ]
    if converter != "bare":
        assert db.query(f"SELECT price, released, checked, facts FROM {table} LIMIT 1") == [READ]
