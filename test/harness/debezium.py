"""Debezium's real PostgreSQL connector, in a standalone Kafka Connect on loopback."""

import base64
import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.broker import HERE
from harness.connect import Connect
from harness.database import Database


@contextlib.contextmanager
def debezium(
    workspace: Path, brokers: str, source: Database, *connectors: Mapping[str, object]
) -> Iterator[None]:
    """Runs connectors, each with its "topic.prefix", once all have taken their snapshots."""
    common = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "database.hostname": "127.0.0.1",
        "database.port": source.cluster.port,
        "database.user": source.user,
        "database.password": source.cluster.open_to_loopback(),
        "database.dbname": source.name,
        "poll.interval.ms": 20,
    }
    senders = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
    with Connect(workspace, brokers, HERE / "debezium.xml") as connect:
        for number, options in enumerate(connectors):
            name = f"connector_{number}"
            connect.add(name, {**common, "slot.name": name, **options})
        connect.wait_until(lambda: source.value(senders) == len(connectors), "Debezium to start")
        yield


_PRIMITIVES = {"int8": "int", "int16": "int", "int32": "int", "int64": "long"}


def avro_schema(schema: dict[str, Any], name: str = "Envelope") -> Any:
    """A Kafka Connect schema in Avro, annotated as Confluent's AvroConverter does it."""
    result = {"type": _PRIMITIVES.get(schema["type"], schema["type"])}
    if schema["type"] == "struct":
        fields = [
            {"name": field["field"], "type": avro_schema(field, f"{name}_{field['field']}")}
            for field in schema["fields"]
        ]
        result = {"type": "record", "name": name, "fields": fields}
    elif schema["type"] == "array":
        result["items"] = avro_schema(schema["items"], name)
    result |= {f"connect.{key}": schema[key] for key in ("name", "parameters") if key in schema}
    if schema.get("name") == "org.apache.kafka.connect.data.Decimal":
        scale = int(schema["parameters"]["scale"])
        result |= {"logicalType": "decimal", "precision": 64, "scale": scale}
    return ["null", result] if schema.get("optional") else result


def avro_value(schema: dict[str, Any], value: Any) -> Any:
    """A value from Kafka Connect's JSON, as a writer of `avro_schema` takes it."""
    if value is None:
        return None
    match schema["type"]:
        case "struct":
            return {f["field"]: avro_value(f, value[f["field"]]) for f in schema["fields"]}
        case "array":
            return [avro_value(schema["items"], item) for item in value]
        case "bytes":
            return base64.b64decode(value)
        case "float" | "double":
            return float(value)
    return value
