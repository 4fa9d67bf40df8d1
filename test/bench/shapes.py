"""The workloads: the reference one, and those that each stretch it in one direction."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import fastavro
import orjson

from harness import robot_logs
from harness.avro import array, logical, record
from harness.registry import encode, frame

# A message, and whether it should be found in the result.
Sample = tuple[bytes, bool]
Event = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    samples: Callable[[int], Iterator[Sample]]
    tables: str
    topic_table: Callable[[str], str]
    query: str
    # The relation that holds the result, and an aggregate over it that counts the events there.
    result: str = "robot_logs"
    count: str = "count(*)"
    # Of the number of events asked for.
    share: float = 1
    partitions: int = 8
    # The function that makes a stream of the query, or None to run the query once.
    function: str | None = "create_stream"
    # More arguments of that function, each after a comma.
    options: str = ""


def _logs(
    change: Callable[[int, Event], Event | bytes] = lambda _, event: event,
    rejected_every: int = 0,
) -> Callable[[int], Iterator[Sample]]:
    """Robot logs, each changed by a function of it and its number."""

    def samples(count: int) -> Iterator[Sample]:
        for number, event in enumerate(robot_logs.events(count), 1):
            rejected = rejected_every and number % rejected_every == 0
            changed = change(number, event)
            message = changed if isinstance(changed, bytes) else orjson.dumps(changed)
            yield message, event["level"] != "Trace" and not rejected

    return samples


def _flat(
    columns: dict[str, str], make: Callable[[random.Random], Event], share: float = 1
) -> Shape:
    """Events that are copied, column for column, to a table."""
    definition = ", ".join(f"{name} {kind}" for name, kind in columns.items())

    def samples(count: int) -> Iterator[Sample]:
        generator = random.Random(0)
        return ((orjson.dumps(make(generator)), True) for _ in range(count))

    return Shape(
        samples,
        f"CREATE TABLE copied ({definition})",
        lambda topic: (
            f"CREATE FOREIGN TABLE events ({definition}) SERVER bus OPTIONS (topic '{topic}')"
        ),
        "INSERT INTO copied SELECT * FROM events",
        result="copied",
        share=share,
    )


def _reading(generator: random.Random) -> Event:
    return {
        "sensor": generator.getrandbits(20),
        "at": f"2027-01-01T00:00:{generator.randrange(60):02}.000Z",
        "value": generator.getrandbits(17) / 100,
        "unit": "celsius",
    }


def _hundred_keys(generator: random.Random) -> Event:
    bits = generator.getrandbits
    return {f"field_{i}": f"text {bits(16)}" if i % 2 else bits(24) for i in range(100)}


def _fields(*numbers: int) -> dict[str, str]:
    return {f"field_{i}": "text" if i % 2 else "int" for i in numbers}


def _order(generator: random.Random) -> Event:
    bits = generator.getrandbits
    lines = [{"sku": f"item-{bits(16)}", "quantity": bits(4)} for _ in range(3)]
    detail = {"customer": bits(24), "gift": bool(bits(1)), "lines": lines}
    return {"id": bits(40), "total": bits(24) / 100, "tax": bits(20) / 100, "detail": detail}


def _with_stack_trace(number: int, event: Event) -> Event:
    bits = random.Random(number).getrandbits
    frames = (f"   at Robot.Step{bits(12)}.Run() in Main.xaml:line {bits(10)}" for _ in range(395))
    return event | {"message": "\n".join(frames)}


def _shuffled(number: int, event: Event) -> Event:
    return dict(random.Random(number).sample(list(event.items()), len(event)))


def _updates(count: int) -> Iterator[Sample]:
    """Every tenth event replaces an earlier one of its partition, up to 80,000 events back."""
    generator = random.Random(0)
    ids: list[str] = []
    for number, event in enumerate(robot_logs.events(count)):
        earlier = number - 8 * generator.randint(1, 10_000)
        is_new = number % 10 != 0 or earlier < 0
        ids.append(event["eventId"] if is_new else ids[earlier])
        yield orjson.dumps(event | {"eventId": ids[-1], "level": "Info"}), is_new


def _among_millions(number: int, event: Event) -> Event:
    return event | {"robot": event["robot"] | {"id": number * 2654435761 % 5_000_000 + 1}}


# The registry's only schema, so its id is 1.
AVRO_SCHEMA = record(
    eventId=logical("string", "uuid"),
    timeStamp=logical("long", "timestamp-millis"),
    level="string",
    tenantId="int",
    robot=record("Robot", id="int", machine="string", version="string"),
    job=record("Job", key=logical("string", "uuid"), process="string", attempt="int"),
    message=["null", "string"],
    durationMs=["null", "double"],
    tags=array("string"),
)
PARSED_SCHEMA = fastavro.parse_schema(AVRO_SCHEMA)


def _in_avro(_: int, event: Event) -> bytes:
    time = datetime.fromisoformat(event["timeStamp"].replace("Z", "+00:00"))
    return frame(1, encode(PARSED_SCHEMA, event | {"timeStamp": time}))


def _with_binary_raw(definition: str) -> str:
    return definition.replace("raw_message text", "raw_message bytea")


REFERENCE = Shape(_logs(), robot_logs.TABLES, robot_logs.topic_table, robot_logs.INSERT)

UPDATED = """time_stamp level tenant_id robot_id machine process message duration_ms
    tenant_name tenant_plan robot_name raw_message"""
UPSERT = f"""
{robot_logs.INSERT}
ON CONFLICT (event_id) DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in UPDATED.split())}
"""

PARTITIONED = """
ALTER TABLE robot_logs RENAME TO model;
CREATE TABLE robot_logs (LIKE model) PARTITION BY RANGE (tenant_id);
""" + "".join(
    f"CREATE TABLE part_{i} PARTITION OF robot_logs FOR VALUES FROM ({i}) TO ({i + 10});"
    for i in range(1, robot_logs.TENANTS, 10)
)

MILLIONS_OF_ROBOTS = replace(
    REFERENCE,
    samples=_logs(_among_millions),
    tables=f"""{robot_logs.TABLES}
    INSERT INTO robots SELECT i, 'Robot ' || i FROM generate_series({robot_logs.ROBOTS + 1}, 5e6) i;
    ANALYZE robots;
    """,
    share=1 / 3,
)

ROLLUP = """
SELECT date_bin('1 min', e.time_stamp, '2027-01-01') AS minute, t.plan, e.level,
       count(*) AS events, max(e.duration_ms) AS slowest
FROM robot_events e JOIN tenants t USING (tenant_id)
WHERE e.level <> 'Trace'
GROUP BY 1, 2, 3
"""

SHAPES = {
    "reference": REFERENCE,
    "80-bytes": _flat(
        {"sensor": "int", "at": "timestamptz", "value": "float8", "unit": "text"}, _reading
    ),
    "20-kB": replace(REFERENCE, samples=_logs(_with_stack_trace), share=1 / 100),
    "100-columns": _flat(_fields(*range(100)), _hundred_keys, share=1 / 6),
    "3-of-100-keys": _flat(_fields(2, 51, 98), _hundred_keys, share=1 / 6),
    "shuffled-keys": replace(REFERENCE, samples=_logs(_shuffled)),
    "jsonb-numeric": _flat(
        {"id": "bigint", "total": "numeric", "tax": "numeric(12, 2)", "detail": "jsonb"}, _order
    ),
    "upsert": replace(
        REFERENCE,
        samples=_updates,
        tables=robot_logs.TABLES + "ALTER TABLE robot_logs ADD PRIMARY KEY (event_id)",
        query=UPSERT,
        options=", latest_by => '{event_id}'",
        share=1 / 3,
    ),
    "partitioned": replace(REFERENCE, tables=robot_logs.TABLES + PARTITIONED),
    "big-lookup": MILLIONS_OF_ROBOTS,
    "big-lookup-tiny-batches": replace(
        MILLIONS_OF_ROBOTS, options=", max_batch_events => 100", share=1 / 10
    ),
    "200-partitions": replace(REFERENCE, partitions=200),
    "1%-undecodable": replace(
        REFERENCE,
        samples=_logs(lambda n, event: event if n % 100 else orjson.dumps(event)[:-40], 100),
    ),
    "0.1%-violations": replace(
        REFERENCE,
        samples=_logs(lambda n, event: event if n % 1000 else event | {"durationMs": -1}, 1000),
        tables=robot_logs.TABLES + "ALTER TABLE robot_logs ADD CHECK (duration_ms >= 0)",
    ),
    "avro": replace(
        REFERENCE,
        samples=_logs(_in_avro),
        tables=_with_binary_raw(robot_logs.TABLES),
        topic_table=lambda topic: (
            _with_binary_raw(robot_logs.topic_table(topic))
            + "ALTER FOREIGN TABLE robot_events OPTIONS (format 'avro')"
        ),
    ),
    "rollup": replace(
        REFERENCE, query=ROLLUP, function="create_rollup", result="bench", count="sum(events)"
    ),
    "plain-scan": replace(REFERENCE, function=None),
    "10x-backlog": replace(REFERENCE, share=10),
}
