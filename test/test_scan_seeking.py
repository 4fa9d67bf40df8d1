"""Conditions that make a plain scan read less, and never change its result."""

import random

import pytest

from harness.kafka import Message
from harness.scans import POSITION, define, messages_read

EPOCH_MS = 1798761600000


def moment(ms):
    return f"'2027-01-01Z'::timestamptz + interval '{ms} ms'"


@pytest.fixture
def three_partitions(db, make_topic):
    """The table t, with 100 messages a second apart in each."""
    topic = make_topic(3)
    topic.produce(Message({"n": n}, timestamp=EPOCH_MS + n // 3 * 1000) for n in range(300))
    define(db, topic, f"n int, {POSITION}")


def test_what_conditions_save(db, three_partitions):
    expected = {
        "true": 300,
        "true LIMIT 5": 5,
        "n = 7": 300,
        "part = 1": 100,
        "part IN (0, 2)": 200,
        "part % 2 = 1 OR part = 2": 200,
        "part = 9": 0,
        "off = 42": 3,
        "off >= 90": 30,
        "10 > off": 30,
        "off BETWEEN 10 AND 19 AND part = 2": 10,
        "off IN (12, 10, NULL)": 9,
        "off = ANY ('{}')": 0,
        "off > 1000": 0,
        "off = (SELECT 42)": 3,
        "off = (SELECT NULL::int)": 0,
        "off = 42 OR n = 7": 300,
        "off = floor(random() * 0)::int": 300,
        f"at >= {moment(90000)}": 30,
        f"at > {moment(90000)}": 27,
        "at >= '2027-01-02'::date": 0,
        "at > now() - interval '1000 years'": 300,
    }
    assert {c: messages_read(db, f"SELECT * FROM t WHERE {c}") for c in expected} == expected


def test_parameters_seek_too(db, three_partitions):
    db.execute("SET plan_cache_mode = force_generic_plan")
    db.execute("PREPARE one (int, bigint) AS SELECT n FROM t WHERE part = $1 AND off = $2")
    assert db.column("EXECUTE one (1, 2)") == [7]
    assert messages_read(db, "EXECUTE one (2, 50)") == 1

    lookups = "SELECT (SELECT n FROM t WHERE part = i % 3 AND off = i) FROM generate_series(1, 4) i"
    assert db.column(lookups) == [4, 8, 9, 13]
    assert messages_read(db, lookups) == 4


def test_a_bad_event_can_be_stepped_over(db, topic):
    values = ["bad", {"n": 1}, "bad"]
    topic.produce(Message(value, timestamp=EPOCH_MS + ms) for ms, value in enumerate(values))
    define(db, topic, f"n int, {POSITION}")
    assert db.column("SELECT n FROM t WHERE off = 1") == [1]
    assert db.column(f"SELECT n FROM t WHERE at = {moment(1)}") == [1]


def random_condition(chance):
    pick = chance.choice
    offset = pick(
        [
            f"({chance.randrange(-2, 70)})::{pick(['int2', 'int4', 'int8'])}",
            f"{chance.randrange(70)}.5",
            pick([str(2**63 - 1), f"'{-(2**63)}'::int8", "(SELECT NULL::int8)"]),
        ]
    )
    near = moment(chance.randrange(-20, 220) * 10 + pick([0, 0, 0.001, -0.001, 0.5]))
    far = pick(["'infinity'", "'-infinity'", "'1960-01-01'", "'294000-01-01'"])
    time = pick([near, near, near, f"({near})::timestamp", f"({near})::date", far])
    column, value, kind = pick(
        [
            (pick(["part", "part % 2", "small_part"]), chance.randrange(-1, 5), "int"),
            (pick(["off", "off", "exact_off", "off + 1"]), offset, "int8"),
            (pick(["at", "at", "at", "rounded_at", "local_at", "default_at"]), time, "timestamptz"),
        ]
    )
    operator = pick(["<", "<=", "=", ">=", ">", "<>"])
    quantified = f"{operator} {pick(['ANY', 'ALL'])}"
    plain = [f"{column} {operator} {value}", f"{value} {operator} {column}"]
    others = [
        f"{column} {quantified} (ARRAY[{value}]::{kind}[])",
        f"off {quantified} (ARRAY{chance.sample(range(70), 3)})",
        f"({column} {operator} {value} OR part = 0)",
        f"{column} IS NULL",
    ]
    return pick(plain * 3 + others)


def test_seeking_equals_filtering_a_full_scan(db, make_topic):
    chance = random.Random(1)
    topic = make_topic(4)
    # Times are out of order and repeat, and some messages have none. One partition is empty.
    times = [EPOCH_MS + (n + chance.randrange(-30, 30)) * 10 for n in range(200)]
    topic.produce(
        Message({"n": n}, None, chance.randrange(3), -1 if n % 17 == 0 else time)
        for n, time in enumerate(times)
    )
    topic.delete_before(5, partition=1)
    define(
        db,
        topic,
        f"""n int, {POSITION},
        small_part smallint OPTIONS (metadata 'partition'),
        exact_off numeric OPTIONS (metadata 'offset'),
        rounded_at timestamptz(0) OPTIONS (metadata 'timestamp'),
        local_at timestamp OPTIONS (metadata 'timestamp'),
        default_at timestamptz OPTIONS (metadata 'timestamp') DEFAULT '2027-01-01 00:00:01Z'""",
    )
    db.execute("SET TimeZone = 'Asia/Kolkata'; CREATE TABLE copy AS SELECT * FROM t")
    assert db.value("SELECT count(*) FROM copy WHERE at IS NULL") > 5

    partial = 0
    for _ in range(300):
        where = " AND ".join(random_condition(chance) for _ in range(chance.choice([1, 1, 2, 3])))
        expected = db.column(f"SELECT n FROM copy WHERE {where} ORDER BY n")
        assert db.column(f"SELECT n FROM t WHERE {where} ORDER BY n") == expected, where
        partial += 0 < len(expected) < 195
    assert partial > 100
