"""What a good engineer writes instead, for the reference workload.

One process a core, each with its share of the partitions: confluent-kafka, orjson, lookups in
memory, and COPY in one transaction with the offsets. The clock starts after Python has loaded.
"""

import gc
import multiprocessing
import os
import struct
from datetime import datetime, timedelta, timezone
from multiprocessing.synchronize import Barrier
from typing import Any

import orjson
import psycopg
from confluent_kafka import Consumer, TopicPartition

from bench.stage import Turn
from harness.wait import wait_until

BATCH_EVENTS = 20_000
CHUNK_EVENTS = 1000

# Binary COPY, packed by hand, takes less CPU in all than text does.
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_TRAILER = b"\xff\xff"
NULL = b"\xff\xff\xff\xff"
EPOCH = datetime(2000, 1, 1, tzinfo=timezone.utc)
MICROSECOND = timedelta(microseconds=1)
pack_length = struct.Struct("!i").pack
pack_id_and_time = struct.Struct("!hi16siqi").pack
pack_ids = struct.Struct("!iiiii").pack
pack_duration = struct.Struct("!id").pack

SAVE_OFFSET = """
INSERT INTO loader_offsets VALUES (%s, %s)
ON CONFLICT (partition) DO UPDATE SET next_offset = excluded.next_offset
"""


def _text(value: str) -> bytes:
    return pack_length(len(value.encode())) + value.encode()


def _rows(messages: list[Any], tenants: dict[int, bytes], robots: dict[int, bytes]) -> bytes:
    parts: list[bytes] = []
    for message in messages:
        raw = message.value()
        event = orjson.loads(raw)
        level = event["level"].encode()
        if level == b"Trace":
            continue
        event_id = bytes.fromhex(event["eventId"].replace("-", ""))
        time = (datetime.fromisoformat(event["timeStamp"]) - EPOCH) // MICROSECOND
        tenant_id, robot = event["tenantId"], event["robot"]
        machine = robot["machine"].encode()
        process = event["job"]["process"].encode()
        text = event["message"].encode()
        parts += (
            pack_id_and_time(13, 16, event_id, 8, time, len(level)),
            level,
            pack_ids(4, tenant_id, 4, robot["id"], len(machine)),
            machine,
            pack_length(len(process)),
            process,
            pack_length(len(text)),
            text,
            pack_duration(8, event["durationMs"]),
            tenants.get(tenant_id, NULL + NULL),
            robots.get(robot["id"], NULL),
            pack_length(len(raw)),
            raw,
        )
    return b"".join(parts)


def _load(dsn: str, brokers: str, topic: str, ends: dict[int, int], start: Barrier) -> None:
    gc.disable()
    start.wait()
    connection = psycopg.connect(dsn)
    tenants = {
        i: _text(name) + _text(plan) for i, name, plan in connection.execute("TABLE tenants")
    }
    robots = {i: _text(name) for i, name in connection.execute("TABLE robots")}
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "loader",
            "enable.auto.commit": False,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 100,
        }
    )
    partitions = [TopicPartition(topic, partition, 0) for partition in ends]
    consumer.assign(partitions)

    remaining = sum(ends.values())
    while remaining:
        batch_end = max(remaining - BATCH_EVENTS, 0)
        with connection.cursor() as cursor:
            with cursor.copy("COPY robot_logs FROM STDIN (FORMAT binary)") as copy:
                copy.write(COPY_HEADER)
                while remaining > batch_end:
                    messages = consumer.consume(min(CHUNK_EVENTS, remaining), timeout=1)
                    remaining -= len(messages)
                    copy.write(_rows(messages, tenants, robots))
                copy.write(COPY_TRAILER)
            offsets = [(at.partition, at.offset) for at in consumer.position(partitions)]
            cursor.executemany(SAVE_OFFSET, offsets)
        connection.commit()
    # Closing the consumer politely is no part of the job.
    os._exit(0)


def run(turn: Turn) -> None:
    turn.db.execute("CREATE TABLE loader_offsets (partition int PRIMARY KEY, next_offset bigint)")
    ends = list(enumerate(turn.topic.end_offsets()))
    cores = min(len(os.sched_getaffinity(0)), len(ends))
    context = multiprocessing.get_context("spawn")
    start = context.Barrier(cores + 1)
    arguments = (turn.db.dsn, turn.stage.broker.address, turn.topic.name)
    processes = [
        context.Process(target=_load, args=(*arguments, dict(ends[i::cores]), start), daemon=True)
        for i in range(cores)
    ]
    for process in processes:
        process.start()
    wait_until(lambda: start.n_waiting == cores, "the loaders to start")
    with turn.meter:
        start.wait()
        for process in processes:
            process.join()
