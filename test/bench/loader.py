"""What a good engineer writes instead, for the reference workload.

One process a core, each with its share of the partitions: confluent-kafka, orjson, lookups in
memory, and COPY in one transaction with the offsets. The clock starts after Python has loaded.
"""

import gc
import multiprocessing
import os
from multiprocessing.synchronize import Barrier
from typing import Any

import orjson
import psycopg
from confluent_kafka import Consumer, TopicPartition

from bench.stage import Turn
from harness.wait import wait_until

BATCH_EVENTS = 20_000
CHUNK_EVENTS = 1000

# Rows are put together with \1 between fields, \2 after each and \3 for NULL.
NULL = "\3"
NO_TENANT = "\3\1\3"
REPLACEMENTS = [(b"\\", b"\\\\"), (b"\n", b"\\n"), (b"\r", b"\\r"), (b"\t", b"\\t")]
REPLACEMENTS += [(b"\1", b"\t"), (b"\2", b"\n"), (b"\3", b"\\N")]

SAVE_OFFSET = """
INSERT INTO loader_offsets VALUES (%s, %s)
ON CONFLICT (partition) DO UPDATE SET next_offset = excluded.next_offset
"""


def _copy_text(messages: list[Any], tenants: dict[int, str], robots: dict[int, str]) -> bytes:
    """Rows in COPY's text format, escaped all at once, which is faster than field by field."""
    rows = []
    for message in messages:
        raw = message.value()
        event = orjson.loads(raw)
        level = event["level"]
        if level != "Trace":
            tenant, robot = event["tenantId"], event["robot"]
            rows.append(
                f"{event['eventId']}\1{event['timeStamp']}\1{level}\1{tenant}\1{robot['id']}\1"
                f"{robot['machine']}\1{event['job']['process']}\1{event['message']}\1"
                f"{event['durationMs']}\1{tenants.get(tenant, NO_TENANT)}\1"
                f"{robots.get(robot['id'], NULL)}\1".encode()
                + raw
                + b"\2"
            )
    text = b"".join(rows)
    for old, new in REPLACEMENTS:
        text = text.replace(old, new)
    return text


def _load(dsn: str, brokers: str, topic: str, ends: dict[int, int], start: Barrier) -> None:
    gc.disable()
    start.wait()
    connection = psycopg.connect(dsn)
    tenants = {i: f"{name}\1{plan}" for i, name, plan in connection.execute("TABLE tenants")}
    robots: dict[int, str] = dict(connection.execute("TABLE robots").fetchall())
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
            with cursor.copy("COPY robot_logs FROM STDIN") as copy:
                while remaining > batch_end:
                    messages = consumer.consume(min(CHUNK_EVENTS, remaining), timeout=1)
                    remaining -= len(messages)
                    copy.write(_copy_text(messages, tenants, robots))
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
