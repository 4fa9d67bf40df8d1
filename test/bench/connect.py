"""Kafka Connect with Debezium's JDBC sink, a task a core, for the reference workload.

It copies the nine fields of every event. It cannot join, filter on a field or keep the raw message
without code of one's own, so it is spared that.
"""

import json
import os
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from bench.stage import JVM, WARM_UP_EVENTS, Turn
from harness.connect import Connect

# Larger batches take more CPU an event.
BATCH_EVENTS = 2000

WORKER = {
    "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
    "consumer.max.poll.records": BATCH_EVENTS,
    "consumer.max.partition.fetch.bytes": 4_000_000,
    # The committed offsets tell when it has finished.
    "offset.flush.interval.ms": 250,
}

# The columns are named after the flattened fields, which saves a transformation that renames them.
TABLE = """
CREATE TABLE {} (
    eventId uuid, timeStamp timestamptz, level text, tenantId int, robot_id int, robot_machine text,
    job_process text, message text, durationMs float8
)
"""
SAME_FIELDS = """
SELECT event_id, time_stamp, level, tenant_id, robot_id, machine, process, message, duration_ms
FROM robot_logs
"""


def _struct(**fields: dict[str, object] | str) -> dict[str, object]:
    schemas = {name: {"type": f} if isinstance(f, str) else f for name, f in fields.items()}
    return {"type": "struct", "fields": [{"field": name, **f} for name, f in schemas.items()]}


SCHEMA = _struct(
    eventId={"type": "string", "name": "io.debezium.data.Uuid"},
    timeStamp={"type": "string", "name": "io.debezium.time.ZonedTimestamp"},
    level="string",
    tenantId="int32",
    robot=_struct(id="int32", machine="string"),
    job=_struct(process="string"),
    message="string",
    durationMs="double",
)


def _sink(turn: Turn, table: str) -> dict[str, object]:
    return {
        "connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector",
        "tasks.max": len(os.sched_getaffinity(0)),
        "topics": turn.topic.name,
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schema.content": json.dumps(SCHEMA),
        "transforms": "flatten",
        "transforms.flatten.type": "org.apache.kafka.connect.transforms.Flatten$Value",
        "transforms.flatten.delimiter": "_",
        "connection.url": turn.stage.jdbc_url(turn.db),
        "connection.username": turn.db.user,
        "connection.password": turn.stage.password,
        "connection.pool.min_size": 1,
        "collection.name.format": table,
        "batch.size": BATCH_EVENTS,
        "dialect.postgres.unnest.insert.enabled": "true",
    }


def _load(turn: Turn, connect: Connect, table: str, events: int) -> str:
    """Adds a connector, and returns its name once it has committed this many events or more."""
    # A new name, so that its consumer group has no offsets.
    name = f"{table}-{os.urandom(4).hex()}"
    onlooker = Consumer({**turn.stage.kafka.config, "group.id": f"connect-{name}"})
    partitions = [TopicPartition(turn.topic.name, p) for p in range(turn.topic.partitions)]

    def committed() -> int:
        return sum(max(partition.offset, 0) for partition in onlooker.committed(partitions))

    connect.add(name, _sink(turn, table))
    connect.wait_until(lambda: committed() >= events, "the sink to finish", timeout=3600)
    onlooker.close()
    return name


def _check_rows(turn: Turn) -> None:
    turn.db.execute("COPY robot_logs FROM %s (FORMAT binary)", [str(turn.finished_rows)])
    digest = "SELECT count(*), sum(hash_record_extended(r, 0)) FROM ({}) r".format
    written = turn.db.query(digest("SELECT * FROM sunk WHERE level <> 'Trace'"))
    if written != turn.db.query(digest(SAME_FIELDS)):
        raise RuntimeError("connect wrote other values than the extension")


def run(turn: Turn) -> None:
    stage = turn.stage
    turn.db.execute(TABLE.format("warm_up") + ";" + TABLE.format("sunk"))
    plugins = Path(__file__).with_name("connect.xml")
    with Connect(stage.directory, stage.broker.address, plugins, WORKER, JVM) as connect:
        connect.remove(_load(turn, connect, "warm_up", min(turn.events, WARM_UP_EVENTS)))
        turn.db.execute("DROP TABLE warm_up; CHECKPOINT")
        with turn.meter:
            _load(turn, connect, "sunk", turn.events)
    _check_rows(turn)
