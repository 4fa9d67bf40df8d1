"""Debezium's real PostgreSQL connector, in a standalone Kafka Connect on loopback."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.broker import HERE, java, maven_jars
from harness.database import Database
from harness.wait import wait_until
from harness.workspace import reserve_port


def _write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


@contextlib.contextmanager
def debezium(
    workspace: Path, brokers: str, source: Database, *connectors: Mapping[str, object]
) -> Iterator[None]:
    """Runs connectors, each with its "topic.prefix", and waits until all have their snapshots."""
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
            "database.dbname": source.name,
            "poll.interval.ms": 20,
            **options,
        }
        files.append(_write_properties(directory / f"{number}.properties", connector))

    log_path = directory / "connect.log"
    command = [*java("org.apache.kafka.connect.cli.ConnectStandalone"), *files]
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
