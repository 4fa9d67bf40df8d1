"""Streams robot logs into a throwaway cluster, crashes it midway, and checks every event.

Uses the brokers in the environment's BROKERS, or else a mock cluster in a program of its own.
"""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import uuid
from collections import Counter
from datetime import datetime, timezone
from pathlib import Path

from harness import robot_logs
from harness.cluster import Cluster
from harness.installation import Installation, own_pg_config
from harness.wait import wait_until
from harness.workspace import compile_program, workspace

EVENTS = 160_000
EVENTS_A_SECOND = 20_000
EVENTS_A_SECOND_IN_PSQL = 200
TICKS_A_SECOND = 20

PROGRESS = "SELECT state, events, (SELECT count(*) FROM robot_logs) FROM event_ingest.status"
SUGGESTIONS = """\
SELECT name, state, lag, events, events_per_second FROM event_ingest.status \\watch 1
SELECT tenant_name, count(*) FROM robot_logs WHERE level = 'Error' GROUP BY 1 LIMIT 5;
SELECT time_stamp, level, message FROM robot_events LIMIT 5;   -- straight from the topic
SELECT * FROM event_ingest.latency;
"""


class Publisher:
    """Publishes robot logs at a steady rate, and remembers those that should become rows."""

    def __init__(self, directory: Path, topic: str, brokers: str | None) -> None:
        program = compile_program(Path(__file__).with_name("publisher.c"), directory)
        self._process = subprocess.Popen(
            [str(program), topic, *([brokers] if brokers else [])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input = self._process.stdin
        self.brokers = self._process.stdout.readline().strip()
        if not self.brokers:
            raise RuntimeError("The demo has no topic to publish to.")
        self.published = 0
        self.wanted: set[str] = set()
        self._events = robot_logs.events(sys.maxsize)
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, rate: int, until: int = sys.maxsize) -> None:
        self._thread = threading.Thread(target=self._publish, args=(rate, until))
        self._thread.start()

    def _publish(self, rate: int, until: int) -> None:
        due = time.monotonic()
        while self.published < until and not self._closing.wait(due - time.monotonic()):
            due += 1 / TICKS_A_SECOND
            now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
            for event in itertools.islice(self._events, rate // TICKS_A_SECOND):
                self._input.write(robot_logs.encode(event | {"timeStamp": now}) + "\n")
                self.published += 1
                if event["level"] != "Trace" and self.published <= EVENTS:
                    self.wanted.add(event["eventId"])
            self._input.flush()

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()
        self._process.communicate()


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(textwrap.dedent(text).strip("\n"), "    ").rstrip(), flush=True)


def define_stream(cluster: Cluster, topic: str, brokers: str) -> None:
    quoted_brokers = brokers.replace("'", "''")
    insert = textwrap.indent(robot_logs.INSERT, "    ")
    script = f"""\
CREATE EXTENSION event_ingest;
CREATE SERVER bus FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers '{quoted_brokers}');
{textwrap.dedent(robot_logs.topic_table(topic))}
SELECT event_ingest.create_stream('robot_logs', $$
{insert}$$, workers => 2);
SELECT event_ingest.start_stream('robot_logs');
"""
    show(script)
    cluster.psql(robot_logs.TABLES + script)


def follow(cluster: Cluster, publisher: Publisher, until: int) -> None:
    """Shows progress until the stream has committed this many events."""
    on_terminal = sys.stdout.isatty()
    shown_at = 0.0

    def reached() -> bool:
        nonlocal shown_at
        state, events, rows = cluster.psql(PROGRESS).split("|")
        if state == "failed":
            raise RuntimeError(cluster.psql("SELECT reason FROM event_ingest.status"))
        done = int(events) >= until
        if on_terminal or done or time.monotonic() > shown_at + 1:
            shown_at = time.monotonic()
            print(
                f"    [{'#' * (16 * int(events) // EVENTS):<16}] {publisher.published:>7,} sent"
                f" {int(events):>8,} committed {int(rows):>8,} rows  {state:<8}",
                end="\r" if on_terminal and not done else "\n",
                flush=True,
            )
        return done

    wait_until(reached, f"the stream to commit {until} events")


def check_ledger(cluster: Cluster, publisher: Publisher) -> None:
    found = Counter(cluster.psql("SELECT event_id FROM robot_logs").split())
    missing = len(publisher.wanted - found.keys())
    surplus = found.total() - len(publisher.wanted & found.keys())
    ledger = {
        "events published": publisher.published,
        "dropped by the WHERE clause": publisher.published - len(publisher.wanted),
        "rows in robot_logs": found.total(),
        "missing": missing,
        "duplicated": surplus,
    }
    show("\n".join(f"{name:<28}{number:>8,}" for name, number in ledger.items()))
    if missing or surplus:
        raise RuntimeError("The ledger does not balance.")
    heading("Every event landed exactly once.")


def explore(cluster: Cluster, publisher: Publisher) -> None:
    heading("Events are still arriving. Try these; \\q removes the cluster and ends the demo.")
    show(SUGGESTIONS)
    print()
    publisher.start(EVENTS_A_SECOND_IN_PSQL)
    # Ctrl-C is for psql now.
    signal.signal(signal.SIGINT, lambda *_: None)
    subprocess.call([cluster.installation.bindir / "psql", "--quiet", cluster.dsn()])


def main(directory: Path) -> None:
    heading("1. Building the extension and starting a throwaway PostgreSQL cluster")
    installation = Installation.create(directory, own_pg_config(), strict=False)
    brokers = os.environ.get("BROKERS")
    topic = f"event-ingest-demo-{uuid.uuid4().hex[:8]}" if brokers else "robot-logs"
    publisher = Publisher(directory, topic, brokers)
    try:
        cluster = Cluster(installation, {"fsync": "on"}).start()
        show(f"PostgreSQL {installation.major} is running in {cluster.directory}.")
        if brokers:
            show(f"The topic {topic} is new, and is deleted at the end.")
        else:
            show("The broker is librdkafka's mock cluster; BROKERS=host:port uses a real one.")

        heading("2. A topic is a table, and a stream is SQL over it")
        define_stream(cluster, topic, publisher.brokers)

        heading(f"3. Publishing {EVENTS:,} robot logs, {EVENTS_A_SECOND:,} a second")
        publisher.start(EVENTS_A_SECOND, until=EVENTS)
        follow(cluster, publisher, EVENTS // 2)

        heading("4. Crashing PostgreSQL with kill -9; the stream comes back by itself")
        cluster.crash()
        follow(cluster, publisher, EVENTS)

        heading("5. Comparing each event's id with the table")
        check_ledger(cluster, publisher)
        if sys.stdin.isatty() and sys.stdout.isatty():
            explore(cluster, publisher)
        cluster.destroy()
    finally:
        publisher.close()


if __name__ == "__main__":
    try:
        with workspace() as scratch:
            main(scratch)
    except (RuntimeError, TimeoutError) as failure:
        sys.exit(f"\n{failure}")
    except KeyboardInterrupt:
        sys.exit(130)
