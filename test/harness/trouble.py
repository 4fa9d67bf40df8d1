"""Watching a stream that is in trouble."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from harness.database import Database
from harness.kafka import Topic
from harness.wait import wait_until
from harness.workspace import CHECKOUT

ON_CALL = "docs/on-call.md"


def documented_reasons() -> list[str]:
    """What the first column of the on-call page's tables quotes; "…" stands for any text."""
    cells = re.findall(r"^\| (`.*?) \|", (CHECKOUT / ON_CALL).read_text(), re.M)
    return [quoted for cell in cells for quoted in re.findall(r"`(.*?)`", cell)]


def wait_for_reason(db: Database, state: str, pattern: str, stream: str = "s") -> str:
    """Waits for the state with a reason that matches, which the on-call page must list."""

    def reached() -> str:
        status = db.status(stream)
        assert status["state"] == state and re.search(pattern, status["reason"] or ""), status
        return str(status["reason"])

    reason = wait_until(reached, f"{state}: {pattern}", ignoring=AssertionError)
    listed = (".*".join(map(re.escape, text.split("…"))) for text in documented_reasons())
    assert any(re.search(entry, reason) for entry in listed), f"{ON_CALL} lacks: {reason}"
    return reason


def history(db: Database, kind: str, stream: str = "s") -> list[str]:
    query = "SELECT detail FROM event_ingest.history WHERE stream = %s AND kind = %s"
    return db.column(query, [stream, kind])


def next_offsets(db: Database, stream: str = "s") -> list[int]:
    return db.column("SELECT next_offset FROM event_ingest.partitions WHERE stream = %s", [stream])


def landed(db: Database) -> list[int]:
    """The numbers in the ledger's target, in rising order."""
    return db.column("SELECT n FROM landed ORDER BY n")


# Longer than LONG_SILENCE in src/kafka/client.c.
NOTICEABLE_SILENCE = 1.1


@contextmanager
def frozen(db: Database, partition: int = 0) -> Iterator[None]:
    """Suspends a partition's worker, which so sees nothing of what the block does to Kafka."""
    query = "SELECT pid FROM event_ingest.partitions WHERE partition = %s"
    worker = psutil.Process(db.wait_until(query, [partition]))
    asleep = """SELECT wait_event_type = 'Extension' AND xact_start IS NULL
                FROM pg_stat_activity WHERE pid = %s"""

    # Anywhere else it might hold a lock that the block needs.
    def suspend_in_its_sleep() -> bool:
        worker.resume()
        db.wait_until(asleep, [worker.pid])
        worker.suspend()
        wait_until(lambda: worker.status() == psutil.STATUS_STOPPED, "the worker to stop")
        return bool(db.value(asleep, [worker.pid]))

    try:
        wait_until(suspend_in_its_sleep, "the worker to be suspended")
        since = time.monotonic()
        yield
        time.sleep(max(since + NOTICEABLE_SILENCE - time.monotonic(), 0))
    finally:
        worker.resume()


@contextmanager
def stopped(db: Database, stream: str = "s") -> Iterator[None]:
    db.call("stop_stream", stream)
    yield
    db.call("start_stream", stream)


def damage(workspace: Path, topic: Topic, old: bytes, new: bytes) -> None:
    """Overwrites some bytes in the broker's copy of partition 0."""
    (segment,) = workspace.glob(f"broker-*/data/{topic}-0/*.log")
    with open(segment, "r+b") as file:
        file.seek(file.read().index(old))
        file.write(new)
