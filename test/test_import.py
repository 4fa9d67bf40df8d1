"""IMPORT FOREIGN SCHEMA: the tables that it writes for topics of JSON."""

import json
import re
import uuid
from datetime import date, datetime, timezone
from decimal import Decimal
from random import Random

import pytest

from harness import documents, robot_logs
from harness.database import Database
from harness.imports import columns, import_topic, table_options, value_types
from harness.kafka import Message

AN_ID = "0f8fad5b-d9cb-469f-a165-70867728950e"
AN_INSTANT = "2027-01-02T03:04:05.678Z"


def test_a_table_as_one_would_write_it(db, topic):
    event = {
        "eventId": AN_ID,
        "timeStamp": AN_INSTANT,
        "level": "Info",
        "robot": {"id": 7, "lastSeen": {"on": "2027-01-02"}},
        "tags": ["a", "b"],
        "load": 0.25,
    }
    topic.produce([Message(event, "k", headers=[("trace", b"1")], timestamp=1798761600000)])
    table = import_topic(db, topic)
    assert columns(db, table) == [
        "event_id uuid",
        "time_stamp timestamp with time zone",
        "level text",
        "robot_id bigint path=$.robot.id",
        "robot_last_seen_on date path=$.robot.lastSeen.on",
        "tags text[]",
        "load numeric",
        "raw_message text metadata=raw",
        "kafka_key text metadata=key",
        "kafka_headers jsonb metadata=headers",
        "kafka_partition integer metadata=partition",
        "kafka_offset bigint metadata=offset",
        "kafka_timestamp timestamp with time zone metadata=timestamp",
    ]
    assert table_options(db, table) == {}
    assert db.query(f"TABLE {table}") == [
        (
            *(uuid.UUID(AN_ID), datetime.fromisoformat(AN_INSTANT.replace("Z", "+00:00")), "Info"),
            *(7, date(2027, 1, 2), ["a", "b"], Decimal("0.25"), json.dumps(event), "k"),
            *({"trace": "1"}, 0, 0, datetime(2027, 1, 1, tzinfo=timezone.utc)),
        )
    ]
    assert db.notices == []


def test_the_type_for_each_mix_of_values(db, topic):
    def nest(depth):
        return {"a": nest(depth - 1)} if depth else 1

    # In JSON, so that numbers keep their spelling.
    expected = {
        "bigint": ["1 -2 null", "1798761600000", "1798761600000000000", str(-(2**63))],
        "numeric": ["1 2.5", "42.0", "1e3", str(2**63), "1" * 40],
        "boolean": ["true false"],
        "uuid": [f'"{AN_ID}" "{AN_ID.upper()}"'],
        "date": ['"2027-01-02"'],
        "timestamp without time zone": ['"2027-01-02T03:04:05.5" "2027-01-02T03:04"'],
        "timestamp with time zone": [
            f'"{AN_INSTANT}" "2027-01-02T03:04:05" "2027-01-02"',
            '"2027-01-02T03:04:05.123456789+02:00" "2027-01-02T03:04:05-0700"',
        ],
        "text": [
            *("null", '"42"', '"true"', '"20270102"', '"01/02/2027"', '"now"', '"1798761600"'),
            *(f'"{AN_ID.replace("-", "")}"', f'"{AN_ID}" ""', f'"{AN_ID}" "{AN_INSTANT}"'),
            *('"2027-02-30"', '"0000-00-00T00:00:00Z"', '"2027-01-02T03:04:05Z,and,more"'),
            "1 1e999999",
        ],
        "bigint[]": ["[1,null] [] null"],
        "numeric[]": ["[1] [2.5]"],
        "uuid[]": [f'["{AN_ID}"]'],
        "timestamp with time zone[]": [f'["{AN_INSTANT}"]'],
        "text[]": ['["a"]', '["2027-13-01"]'],
        "jsonb": [
            *('1 "1"', "true 1", '{"a":1} 1', '{"a":1} [1]', "[1] 1", "{}", "[]", '[1,"a"]'),
            *('[{"a":1}]', "[[1],[2]]", '{"200":1,"404":2}', f'{{"{AN_ID}":1}}'),
            json.dumps({f"user{n}": n for n in range(101)}, separators=(",", ":")),
        ],
    }
    cases = [(kind, case.split()) for kind, listed in expected.items() for case in listed]
    pairs = [
        [f'"c{n}": {values[at]}' for n, (_, values) in enumerate(cases) if at < len(values)]
        for at in range(3)
    ]
    topic.produce(["{" + ", ".join(some) + "}" for some in pairs] + [{"deep": nest(6)}])
    table = import_topic(db, topic)
    found = value_types(db, table)
    assert found.pop("deep_a_a_a") == "jsonb"
    assert [(kind, case) for kind, (_, case) in zip(found.values(), cases, strict=True)] == cases
    assert db.value(f"SELECT count(*) FROM {table}") == 4


def test_odd_keys_stay_text_and_each_gets_a_column(db, topic):
    long = "é" * 40
    names = {
        "userId": "user_id_2",
        "user-id": "user_id_3",
        "user_id": "user_id",
        "HTTPStatus": "http_status",
        "ipV4": "ip_v4",
        "tenantIDs": "tenant_ids",
        "_id": "_id",
        "id": "id",
        "@timestamp": "timestamp",
        "order": "order",
        "strict": "strict",
        "2fa": "2fa",
        "xmin": "xmin_2",
        "": "unnamed",
        "$": "unnamed_2",
        "a.b": "a_b",
        "größe": "größe",
        "line\nbreak\t\x01": "line_break",
        'back\\slash "quoted"': "back_slash_quoted",
        "'); DROP SERVER bus; --": "drop_server_bus",
        "kafka_offset": "kafka_offset",
        f"{long}a": "é" * 31,
        f"{long}b": "é" * 30 + "_2",
    }
    numbered = {key: number for number, key in enumerate(names)}
    topic.produce([numbered | {"a": {"b": -1}}, {"userId": -2}])
    db.execute("SET standard_conforming_strings = off")
    table = import_topic(db, topic)
    row = db.row(f"SELECT * FROM {table} WHERE kafka_offset_2 = 0")
    assert {key: row[name] for key, name in names.items()} == numbered
    assert row["a_b_2"] == -1
    assert db.query(f"SELECT user_id, user_id_2 FROM {table} OFFSET 1") == [(None, -2)]
    assert db.notices == []


@pytest.mark.parametrize(
    ("values", "types", "options"),
    [
        ([{"n": 1}, {}], {"n": "bigint", "value": "jsonb"}, {}),
        ([{"n": 1, "k" * 201: 1}], {"n": "bigint", "value": "jsonb"}, {}),
        ([{"n": 1}, [1], 2, "null"], {"value": "jsonb"}, {}),
        ([1, 2], {"value": "bigint"}, {}),
        ([[1], [2, 3]], {"value": "bigint[]"}, {}),
        ([[{"n": 1}], [{"m": True}]], {"n": "bigint", "m": "boolean"}, {"rows": "$[*]"}),
        ([{f"k{n}": n for n in range(1001)}], {"value": "jsonb"}, {}),
        ([b'\xef\xbb\xbf{"n": 1}', b'\0\0\0\0\1{"n": 2}'], {"n": "bigint"}, {}),
        ([{"s": "a\0", "n": 1}], {"s": "text", "n": "bigint"}, {"invalid_text": "replace"}),
        (
            [b'{"n": 1, "o": {"\xff": 1}, "\\u0000": 2}'],
            {"n": "bigint", "o": "jsonb", "value": "jsonb"},
            {"invalid_text": "replace"},
        ),
        (
            [{"op": "c", "after": {"n": 1}, "schema": None, "payload": 1}],
            {"op": "text", "after_n": "bigint", "schema": "text", "payload": "bigint"},
            {},
        ),
    ],
    ids=lambda _: "",
)
def test_values_that_are_not_plain_objects(db, topic, values, types, options):
    topic.produce(values)
    table = import_topic(db, topic)
    assert (value_types(db, table), table_options(db, table)) == (types, options)
    assert ("U+FFFD" in "".join(db.notices)) == ("invalid_text" in options)
    assert db.value(f"SELECT count(*) FROM {table}") == len(values)


def test_objects_are_flattened_only_as_far_as_columns_last(db, topic):
    inner = {f"b{n}": {"c": 1, "d": 2} for n in range(30)}
    topic.produce([{f"a{n}": inner for n in range(20)}])
    types = value_types(db, import_topic(db, topic))
    assert (len(types), types["a19_b29"]) == (600, "jsonb")


@pytest.mark.parametrize(
    ("values", "raw", "said"),
    [
        ([], "bytea", "has no values"),
        (["plain", "text"], "text", "At partition 0, offset 0: The value is not valid JSON"),
        ([{"n": 1}, b"\xff"], "bytea", "(?s)At partition 0, offset 1: .*skip_bad_events"),
        ([b"\0\0\0\0\1\2"], "bytea", "If it is Avro, set the server's option schema_registry"),
    ],
    ids=["empty", "text", "mixed", "framed"],
)
def test_what_has_no_columns_is_imported_raw(db, topic, values, raw, said):
    topic.produce(values)
    table = import_topic(db, topic)
    assert columns(db, table)[0] == f"raw_message {raw} metadata=raw"
    assert db.value(f"SELECT count(*) FROM {table}") == len(values)
    (notice,) = db.notices
    assert "has only the raw message and metadata" in notice and re.search(said, notice)


def test_a_few_bad_events_are_passed_over_on_request(db, topic):
    topic.produce([{"n": 1}, "{", {"n": 2}, [{"stray": 1}], {"n": 3}])
    db.execute("SET event_ingest.skip_bad_events = on")
    table = import_topic(db, topic)
    assert value_types(db, table) == {"n": "bigint"}
    assert "is not made for 2 of the 5 messages sampled" in db.notices[0]
    assert db.column(f"SELECT n FROM {table}") == [1, 2, 3]


def test_tombstones_and_binary_keys_and_headers(db, topic):
    topic.produce([Message({"n": 1}, b"\0\1", headers=[("h", b"\xff")]), Message(None, b"\0\1")])
    table = import_topic(db, topic)
    assert db.notices[0].startswith(f'topic table "{table}" has no column "kafka_headers"')
    assert table_options(db, table) == {}
    rows = db.query(f"SELECT n, kafka_key, kafka_tombstone FROM {table}")
    assert rows == [(1, b"\0\1", False), (None, b"\0\1", True)]


def test_what_the_encoding_cannot_hold_is_left_out(cluster, kafka, topic):
    topic.produce(['{"café": "é", "name": "名", "名": 1}'])
    with Database.create(cluster, "latin", kafka.address, "ENCODING LATIN1") as db:
        table = import_topic(db, topic)
        assert value_types(db, table) == {"café": "text"}
        assert db.query(f"SELECT café, pg_typeof(raw_message) FROM {table}") == [("é", "bytea")]
        assert any('has no column "name"' in notice for notice in db.notices)


def test_the_sample_is_of_the_oldest_and_the_newest(db, make_topic):
    topic = make_topic(2)
    ages = ["old"] * 2 + ["middle"] * 100 + ["rare"] + ["middle"] * 100 + ["new"] * 2
    topic.produce({age: 1} for age in ages)
    table = import_topic(db, topic, "OPTIONS (sample_size '10')")
    assert set(value_types(db, table)) == {"old", "middle", "new"}
    db.execute(f"DROP FOREIGN TABLE {table}")
    assert "rare" in value_types(db, import_topic(db, topic, "OPTIONS (sample_size '205')"))


def test_a_table_reads_more_of_a_workload_than_its_sample(db, make_topic):
    topic = make_topic(3)
    topic.produce(robot_logs.messages(3000))
    table = import_topic(db, topic, "OPTIONS (sample_size '50')")
    assert sorted(db.column(f"SELECT event_id::text FROM {table}")) == sorted(
        event["eventId"] for event in robot_logs.events(3000)
    )


def test_any_sample_is_read_without_a_rejection(db, kafka):
    random = Random(7)
    prefix = uuid.uuid4().hex[:8]
    odd = ['{"a": "\\ud800"}', '{"a": 1e999999}', '{"a": ["2027-02-30"]}', "{}", '{"\\u0000": 1}']
    counts = {}
    for number in range(12):
        values = [documents.document(random).encode() for _ in range(random.randint(1, 30))]
        values += random.sample(odd, number % 3)
        if number % 4 == 0:
            values.append(documents.damage(random, values[0]))
        kafka.create_topic(f"t{prefix}_{number}").produce(values)
        counts[f"t{prefix}_{number}"] = len(values)
    db.execute(
        f"IMPORT FOREIGN SCHEMA kafka FROM SERVER bus INTO public"
        f" OPTIONS (topic_pattern 't{prefix}_.*')"
    )
    assert {table: db.value(f"SELECT count(*) FROM {table}") for table in counts} == counts
    assert sum(len(value_types(db, table)) > 3 for table in counts) > 6
