"""The delay from a message's Kafka timestamp to its commit, under a steady flow of robot logs.

It is measured from outside: each batch sends a notification with its transaction's id, which a
client can only receive after the commit. A bare consumer reads the same messages meanwhile.
"""

import itertools
import multiprocessing
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from statistics import median, quantiles

from bench.stage import Stage
from harness import robot_logs
from harness.database import Database
from harness.kafka import Kafka, Topic

HEADINGS = ["events/s, trigger", "measured", "p50 ms", "p95 ms", "p99 ms", "max ms"]
RATES = (40_000, 100)
TRIGGERS = {"default": "", "0": ", trigger_interval => '0'"}

PARTITIONS = 8
DISTINCT_MESSAGES = 20_000
PRODUCER = {
    "compression.type": "lz4",
    "linger.ms": 5,
    "enable.idempotence": False,
    "delivery.report.only.error": True,
    "queue.buffering.max.messages": 10_000_000,
}
# The bare consumer's first fetch is no part of a steady flow.
SECONDS_TO_CONNECT = 1.5

TABLES = """
ALTER FOREIGN TABLE robot_events ADD published timestamptz OPTIONS (metadata 'timestamp');
ALTER TABLE robot_logs ADD published timestamptz;
"""
QUERY = robot_logs.INSERT.replace("e.raw_message", "e.raw_message, e.published")
QUERY += "; SELECT pg_notify('committed', pg_current_xact_id()::xid::text)"

OWN_VIEW = "SELECT p50_ms, p95_ms, p99_ms, max_ms FROM event_ingest.latency WHERE stage = 'total'"


def _publish(address: str, topic: str, partitions: int, rate: int, events: int) -> None:
    """Does little for each message, since it shares the cores with what is measured."""
    messages = itertools.cycle(list(robot_logs.messages(min(events, DISTINCT_MESSAGES))))
    producer = Kafka(address).producer(PRODUCER)
    producer.list_topics(topic, timeout=60)
    time.sleep(SECONDS_TO_CONNECT)
    start, sent = time.monotonic(), 0
    while sent < events:
        time.sleep(max(1 / rate, 0.001))
        due = min(int((time.monotonic() - start) * rate), events)
        for number in range(sent, due):
            producer.produce(topic, next(messages), partition=number % partitions)
        sent = due
    producer.flush()


def _percentiles(delays: list[float]) -> list[float]:
    cuts = quantiles(delays, n=100, method="inclusive")
    return [cuts[49], cuts[94], cuts[98], max(delays)]


def watch_flow(
    stage: Stage, db: Database, topic: Topic, rate: int, events: int, done: Callable[[], bool]
) -> tuple[list[float], list[float]]:
    """Publishes, and returns the percentiles of what fills robot_logs and of a bare consumer."""
    with db.connect() as listener:
        listener.execute("LISTEN committed")
        command = [*stage.bare_consumer(topic, events), "delays"]
        consumer = subprocess.Popen(command, stdout=subprocess.PIPE)
        # In a process of its own, or the listener would wait for Python's lock.
        publisher = multiprocessing.get_context("spawn").Process(
            target=_publish,
            args=(stage.broker.address, topic.name, topic.partitions, rate, events),
            daemon=True,
        )
        publisher.start()

        committed_at: dict[str, float] = {}
        drained = False
        while not drained:
            drained = not publisher.is_alive() and done()
            if publisher.exitcode:
                raise RuntimeError("the publisher failed")
            for notification in listener.connection.notifies(timeout=1):
                committed_at[notification.payload] = time.time()

    rows = db.query("SELECT xmin::text, extract(epoch FROM published)::float8 FROM robot_logs")
    return (
        _percentiles([(committed_at[xid] - at) * 1000 for xid, at in rows]),
        _percentiles(list(map(float, consumer.communicate()[0].split()))),
    )


def medians(label: str, runs: list[dict[str, list[float]]]) -> list[list[str]]:
    """A row under HEADINGS for each thing that the runs measured."""
    rows = []
    for name in runs[0]:
        columns = zip(*(run[name] for run in runs), strict=True)
        rows.append([label, name, *(f"{median(column):.1f}" for column in columns)])
    return rows


def _run(stage: Stage, rate: int, trigger: str, seconds: int) -> dict[str, list[float]]:
    events = rate * seconds
    topic = stage.kafka.create_topic(f"latency-{uuid.uuid4().hex}", PARTITIONS)
    with stage.database(robot_logs.TABLES + robot_logs.topic_table(topic) + TABLES) as db:
        db.execute(f"SELECT event_ingest.create_stream('bench', %s{TRIGGERS[trigger]})", [QUERY])
        db.execute("SELECT event_ingest.start_stream('bench')")
        db.wait_for("bench")
        ours, bare = watch_flow(
            stage, db, topic, rate, events, lambda: db.status("bench")["events"] == events
        )
        view = list(db.query(OWN_VIEW)[0])
    topic.delete()
    return {"event_ingest": ours, "its latency view": view, "bare consumer": bare}


def measure(stage: Stage, seconds: int, repeats: int) -> list[list[str]]:
    """Rows of medians under HEADINGS."""
    # Until its code is compiled, the broker's pauses would be all that is measured.
    _run(stage, max(RATES), "0", 2 * seconds)
    rows = []
    for rate, trigger in itertools.product(RATES, TRIGGERS):
        label = f"{rate:,}, {trigger}"
        print(f"latency: {label}", file=sys.stderr)
        rows += medians(label, [_run(stage, rate, trigger, seconds) for _ in range(repeats)])
    return rows
