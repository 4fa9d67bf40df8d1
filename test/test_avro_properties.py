"""Over random schemas and values, the columns hold what fastavro reads from the same bytes."""

import base64
import io
import json
import math
import re
import uuid
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from random import Random

import fastavro
import pytest
from psycopg.types.json import set_json_loads

from harness.avro import random_type, record_of


def as_json(value):
    match value:
        case dict():
            return {key: as_json(part) for key, part in value.items()}
        case list():
            return [as_json(part) for part in value]
        case bytes():
            return base64.b64encode(value).decode()
        case datetime() | time():
            return re.sub(r"(\.\d*?)0+\b", r"\1", value.isoformat())
        case date() | uuid.UUID():
            return str(value)
        case float():
            return Decimal(repr(value)) if math.isfinite(value) else json.dumps(value)
    return value


def comparable(value):
    """Tells apart what == does not, such as 1.0 and 1.00, and lets NaN equal itself."""
    if isinstance(value, list):
        return [comparable(part) for part in value]
    return repr(value) if isinstance(value, Decimal | float) else value


@pytest.mark.parametrize("seed", range(3))
def test_random_schemas_read_as_fastavro_reads_them(db, registry, seed):
    random = Random(seed)
    set_json_loads(partial(json.loads, parse_float=Decimal), db.connection)
    for number in range(60):
        fields = {f"field{i}": random_type(random) for i in range(random.randint(1, 8))}
        whole = record_of(fields)
        write = registry.writer(whole.schema)
        messages = [write(whole.make(random)) for _ in range(15)]

        # Some fields have no column, and half of the others are found by another spelling.
        read = [name for name in fields if random.random() < 0.8]
        names = [random.choice([name, name.replace("field", "field_")]) for name in read]
        columns = [
            f"{name} {fields[field].column}" for name, field in zip(names, read, strict=True)
        ]
        columns += ["doc jsonb OPTIONS (path '$')", "spelt json OPTIONS (path '$')"]
        db.execute(
            f"CREATE FOREIGN TABLE t{number} ({', '.join(columns)})"
            " SERVER bus OPTIONS (topic 't', format 'avro')"
        )
        rows = db.query(
            f"SELECT d.* FROM unnest(%s) m, event_ingest.decode(NULL::t{number}, m) d", [messages]
        )

        for message, (*values, doc, spelt) in zip(messages, rows, strict=True):
            expected = fastavro.schemaless_reader(io.BytesIO(message[5:]), whole.schema)
            assert doc == spelt == as_json(expected), whole.schema
            for name, value in zip(read, values, strict=True):
                if fields[name].column == "jsonb":
                    assert value == as_json(expected[name]), fields[name].schema
                else:
                    assert comparable(value) == comparable(expected[name]), fields[name].schema
