"""Debezium's real PostgreSQL connector, in a standalone Kafka Connect on loopback."""

import base64
import contextlib
import secrets
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from harness.broker import HERE, java, maven_jars
from harness.database import Database
from harness.wait import wait_until
from harness.workspace import reserve_port


def _write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


def _open_to_loopback(source: Database) -> str:
    """Java needs TCP, which other users can reach too. Returns the password that it now takes."""
    password = secrets.token_hex()
    source.execute("ALTER ROLE CURRENT_USER PASSWORD %s", [password])
    rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
    (source.cluster.data / "pg_hba.conf").write_text(rules)
    source.cluster.configure({"listen_addresses": "127.0.0.1"})
    source.cluster.restart()
    return password


@contextlib.contextmanager
def debezium(
    workspace: Path, brokers: str, source: Database, *connectors: Mapping[str, object]
) -> Iterator[None]:
    """Runs connectors, each with its "topic.prefix", once all have taken their snapshots."""
    password = _open_to_loopback(source)
    directory = Path(tempfile.mkdtemp(prefix="connect-", dir=workspace))
    (directory / "plugins").mkdir()
    (directory / "plugins" / "debezium").symlink_to(maven_jars(HERE / "debezium.xml"))
    worker = {
        "bootstrap.servers": brokers,
        "listeners": f"http://127.0.0.1:{reserve_port()}",
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": directory / "offsets",
        "plugin.path": directory / "plugins",
        "plugin.discovery": "service_load",
    }
    files = [_write_properties(directory / "worker.properties", worker)]
    for number, options in enumerate(connectors):
        connector = {
            "name": f"connector_{number}",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "slot.name": f"connector_{number}",
            "database.hostname": "127.0.0.1",
            "database.port": source.cluster.port,
            "database.user": source.user,
            "database.password": password,
            "database.dbname": source.name,
            "poll.interval.ms": 20,
            **options,
        }
        files.append(_write_properties(directory / f"{number}.properties", connector))

    log_path = directory / "connect.log"
    command = [*java("org.apache.kafka.connect.cli.ConnectStandalone"), *map(str, files)]
    with (
        open(log_path, "wb") as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        (directory / "connect.pid").write_text(str(process.pid))

        def streaming() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"Kafka Connect exited:\n{log_path.read_text()}")
            senders = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
            return bool(source.value(senders) == len(connectors))

        try:
            wait_until(streaming, "Debezium to start", timeout=120)
            yield
        finally:
            process.kill()
            print(log_path.read_text()[-4000:])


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
