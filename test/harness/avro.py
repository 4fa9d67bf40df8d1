"""Seeded Avro schemas, and values for them."""

import math
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import count
from random import Random
from typing import Any

from harness.documents import CHARACTERS

_names = count()


def record(name: str = "Event", /, **fields: Any) -> dict[str, Any]:
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def array(items: Any) -> dict[str, Any]:
    return {"type": "array", "items": items}


def logical(kind: str, name: str, **more: Any) -> dict[str, Any]:
    return {"type": kind, "logicalType": name, **more}


@dataclass
class Type:
    schema: Any
    column: str  # the type that holds its values exactly
    make: Callable[[Random], Any]


def _signed(random: Random, bits: int) -> int:
    edge = 2 ** random.randrange(bits)
    return random.choice([-edge, edge - 1, random.randrange(-edge, edge)])


def _double(random: Random) -> float:
    (any_bits,) = struct.unpack("d", random.randbytes(8))
    return float(random.choice([any_bits, random.randrange(10**6) / 100, -math.inf, 0]))


def _text(random: Random) -> str:
    return "".join(random.choices(random.choice([CHARACTERS, "abc "]), k=random.randrange(20)))


def _local(random: Random, step: int) -> datetime:
    microseconds = random.randrange(-(6 * 10**16), 25 * 10**16) // random.choice([1, 100])
    return datetime(1970, 1, 1) + timedelta(microseconds=microseconds // step * step)


def _instant(random: Random, step: int) -> datetime:
    return _local(random, step).replace(tzinfo=timezone.utc)


def _clock(random: Random, step: int) -> time:
    return _local(random, step).time()


def _decimal(random: Random, fixed: bool) -> Type:
    digits = random.randint(1, 38)
    scale = random.randint(0, digits)
    where = {"name": f"Fixed{next(_names)}", "size": 17} if fixed else {}
    schema = logical("fixed" if fixed else "bytes", "decimal", precision=digits, scale=scale)
    return Type(
        schema | where,
        "numeric",
        lambda r: Decimal(f"{r.randrange(1 - 10**digits, 10**digits)}e-{scale}"),
    )


def _scalar(random: Random) -> Type:
    size, symbols = random.randrange(1, 20), ["A", "b", "C_3"]
    name = {"name": f"Named{next(_names)}", "namespace": random.choice(["", "a.b"])}
    return random.choice(
        [
            Type("boolean", "boolean", lambda r: r.random() < 0.5),
            Type("int", "integer", lambda r: _signed(r, 32)),
            Type("long", "bigint", lambda r: _signed(r, 64)),
            Type("float", "real", lambda r: _signed(r, 14) / 8),
            Type("double", "double precision", _double),
            Type("string", "text", _text),
            Type("bytes", "bytea", lambda r: r.randbytes(r.randrange(20))),
            Type({"type": "fixed", "size": size, **name}, "bytea", lambda r: r.randbytes(size)),
            Type({"type": "enum", "symbols": symbols, **name}, "text", lambda r: r.choice(symbols)),
            Type(logical("string", "uuid"), "uuid", lambda r: uuid.UUID(bytes=r.randbytes(16))),
            Type(logical("int", "date"), "date", lambda r: date.fromordinal(r.randint(1, 10**6))),
            Type(logical("int", "time-millis"), "time", lambda r: _clock(r, 1000)),
            Type(logical("long", "time-micros"), "time", lambda r: _clock(r, 1)),
            Type(logical("long", "timestamp-millis"), "timestamptz", lambda r: _instant(r, 1000)),
            Type(logical("long", "timestamp-micros"), "timestamptz", lambda r: _instant(r, 1)),
            Type(logical("long", "local-timestamp-millis"), "timestamp", lambda r: _local(r, 1000)),
            Type(logical("long", "local-timestamp-micros"), "timestamp", lambda r: _local(r, 1)),
            _decimal(random, fixed=False),
            _decimal(random, fixed=True),
        ]
    )


def _nullable(random: Random, inner: Type) -> Type:
    return Type(
        random.sample(["null", inner.schema], 2),
        inner.column,
        lambda r: inner.make(r) if r.random() < 0.7 else None,
    )


def _array(inner: Type) -> Type:
    column = "jsonb" if inner.column.endswith(("]", "jsonb")) else inner.column + "[]"
    return Type(
        array(inner.schema), column, lambda r: [inner.make(r) for _ in range(r.randrange(4))]
    )


def _map(inner: Type) -> Type:
    return Type(
        {"type": "map", "values": inner.schema},
        "jsonb",
        lambda r: {_text(r): inner.make(r) for _ in range(r.randrange(4))},
    )


def _chain(inner: Type) -> Type:
    """A record that refers to itself."""
    name = f"Link{next(_names)}"

    def make(r: Random) -> Any:
        return {"item": inner.make(r), "next": make(r) if r.random() < 0.6 else None}

    return Type(record(name, item=inner.schema, next=["null", name]), "jsonb", make)


def _union(inner: Type) -> Type:
    """Values name their branch, so the writer has no choice to get wrong."""
    name = f"Branch{next(_names)}"
    return Type(
        ["long", "null", record(name, only=inner.schema), "string"],
        "jsonb",
        lambda r: r.choice([_signed(r, 64), None, (name, {"only": inner.make(r)}), _text(r)]),
    )


def record_of(fields: dict[str, Type]) -> Type:
    return Type(
        record(f"Record{next(_names)}", **{name: field.schema for name, field in fields.items()}),
        "jsonb",
        lambda r: {name: field.make(r) for name, field in fields.items()},
    )


def random_type(random: Random, depth: int = 3) -> Type:
    kind = random.randrange(10) if depth > 0 else 0
    if kind < 4:
        chosen = _scalar(random)
    elif kind == 4:
        fields = {f"f{i}": random_type(random, depth - 1) for i in range(random.randrange(4))}
        chosen = record_of(fields)
    else:
        chosen = [_array, _array, _map, _chain, _union][kind - 5](random_type(random, depth - 1))
    is_union = isinstance(chosen.schema, list)
    return _nullable(random, chosen) if random.random() < 0.3 and not is_union else chosen
