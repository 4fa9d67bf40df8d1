"""Defining topic tables, and watching what a plain scan does."""

from collections.abc import Iterator
from typing import Any

import psutil

from harness.database import Database

POSITION = """
    part int OPTIONS (metadata 'partition'),
    off bigint OPTIONS (metadata 'offset'),
    at timestamptz OPTIONS (metadata 'timestamp')
"""


def define(db: Database, topic: object, columns: str, name: str = "t", server: str = "bus") -> None:
    db.execute(f"CREATE FOREIGN TABLE {name} ({columns}) SERVER {server} OPTIONS (topic '{topic}')")


def plan_nodes(db: Database, query: str) -> list[dict[str, Any]]:
    """Runs a query under EXPLAIN ANALYZE."""

    def below(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
        yield node
        for child in node.get("Plans", []):
            yield from below(child)

    return list(below(db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]))


def messages_read(db: Database, query: str) -> int:
    return sum(node.get("Messages Read", 0) for node in plan_nodes(db, query))


def backend(db: Database) -> psutil.Process:
    return psutil.Process(db.value("SELECT pg_backend_pid()"))


def held_by(process: psutil.Process) -> tuple[int, int]:
    """Counts threads, and descriptors other than of files, which PostgreSQL opens as it likes."""
    return process.num_threads(), process.num_fds() - len(process.open_files())
