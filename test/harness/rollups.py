"""Events to roll up, and the proof that a rollup equals its query."""

import json
import random
from collections.abc import Iterator
from typing import Any

from harness.database import Database

COLUMNS = """
    id int, at timestamptz, kind text, label varchar(8) COLLATE "POSIX", shop int, small smallint,
    big bigint, amount numeric, price numeric(8, 2), ratio float8, single float4, took interval,
    ok boolean, day date, tags text[]
"""

TABLES = f"""
CREATE FOREIGN TABLE events ({COLUMNS}) SERVER bus OPTIONS (topic %s, event_time 'at');
CREATE TABLE shops (shop int PRIMARY KEY, region text, weight numeric);
INSERT INTO shops VALUES (1, 'north', 1.5), (2, 'north', 0.25), (3, 'south', NULL), (4, NULL, 2);
CREATE TABLE owners (shop bigint, owner text);
INSERT INTO owners VALUES (1, 'a'), (1, 'b'), (2, 'a'), (9, 'c');
"""


def create_tables(db: Database, topic: object) -> None:
    db.execute(TABLES, [str(topic)])


def events(choose: random.Random, count: int) -> Iterator[str]:
    """Out of order, with NULLs everywhere. Floats are such that their sums are exact."""
    for _ in range(count):
        event: dict[str, Any] = {
            "at": f"2020-01-0{choose.randint(1, 3)}T0{choose.randint(0, 3)}:"
            f"{choose.randrange(60):02}:00Z",
            "kind": choose.choice(["view", "buy", "it's", "Zürich", ""]),
            "label": choose.choice(["a", "B", "c"]),
            "shop": choose.randint(1, 5),
            "small": choose.randint(-32768, 32767),
            "big": choose.choice([2**63 - 1, -(2**62), choose.getrandbits(40)]),
            "amount": f"{choose.uniform(-1000, 1000):.{choose.choice([0, 1, 2, 7, 21])}f}",
            "price": choose.randrange(100000) / 100,
            "ratio": choose.randint(-4000, 4000) / 8,
            "single": choose.randint(-100, 100) / 4,
            "took": f"{choose.randrange(3)} mons {choose.randrange(40)} days"
            f" {choose.getrandbits(30)} microseconds",
            "ok": choose.random() < 0.9,
            "day": f"2020-02-{choose.randint(10, 20)}",
            "tags": choose.sample(["x", "y", "z"], choose.randrange(3)),
        }
        kept = {key: value for key, value in event.items() if choose.random() > 0.15}
        yield json.dumps({"id": choose.getrandbits(31), **kept})


def _columns(db: Database, relation: str) -> list[tuple[Any, ...]]:
    return db.query(
        "SELECT attname, format_type(atttypid, atttypmod), attcollation FROM pg_attribute"
        " WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
        [relation],
    )


def check(db: Database, rollup: str, query: str) -> None:
    """Raises unless the rollup has the columns of the query run once, and the same text in each."""
    db.execute(f"CREATE TEMP VIEW once AS {query}")
    assert _columns(db, rollup) == _columns(db, "once"), query
    differences = db.differences(f"SELECT r::text FROM {rollup} r", "SELECT r::text FROM once r")
    assert not differences, f"{query}\n{differences}"
    db.execute("DROP VIEW once")
