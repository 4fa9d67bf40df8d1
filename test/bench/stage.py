"""The servers that every contender runs on, and one contender's turn on them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.meter import Meter
from bench.shapes import AVRO_SCHEMA, Shape
from harness.broker import Broker
from harness.cluster import Cluster, Settings
from harness.database import Database
from harness.installation import Installation, own_pg_config
from harness.kafka import Kafka, Topic
from harness.registry import Registry
from harness.workspace import compile_program

# Commits are durable. Checkpoints and autovacuum are kept out of runs that they would disturb.
SETTINGS: Settings = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "1GB",
    "min_wal_size": "4GB",
    "max_wal_size": "64GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
}

# The broker shares the cores with the contenders, so let it compile its code properly.
BROKER_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseSerialGC")

# A contender on a JVM gets the collector with the most throughput, and loads this many events
# before its clock starts.
JVM = ("-Xmx2g", "-XX:+UseParallelGC")
WARM_UP_EVENTS = 1_000_000


class Stage:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        installation = Installation.create(directory, own_pg_config())
        self.cluster = Cluster(installation, SETTINGS).start()
        self.password = self.cluster.open_to_loopback()
        self.broker = Broker(directory, jvm=BROKER_JVM).start()
        self.kafka = Kafka(self.broker.address)
        self.registry = Registry().start()
        self.registry.register(AVRO_SCHEMA)
        self._consumer = compile_program(Path(__file__).with_name("consumer.c"), directory)

    @contextlib.contextmanager
    def database(self, tables: str) -> Iterator[Database]:
        """A fresh database with these tables, and nothing left to flush from earlier runs."""
        db = Database.create(self.cluster, "bench", self.broker.address)
        db.execute("ALTER SERVER bus OPTIONS (schema_registry %s)", [self.registry.url])
        db.execute(tables)
        db.execute("CHECKPOINT")
        yield db
        db.drop()
        self.cluster.check_log()

    def jdbc_url(self, db: Database) -> str:
        """For the user `postgres` with `password`. The server infers the types of strings."""
        options = "reWriteBatchedInserts=true&stringtype=unspecified"
        return f"jdbc:postgresql://127.0.0.1:{self.cluster.port}/{db.name}?{options}"

    def bare_consumer(self, topic: Topic, events: int) -> list[str]:
        """The command that fetches this many messages and discards them."""
        arguments = (self._consumer, self.broker.address, topic, topic.partitions, events)
        return [str(argument) for argument in arguments]


@dataclass
class Turn:
    """A contender moves the `events` messages of `topic` into the shape's tables, which are ready
    in `db`. It does so inside `with meter`, and any warming up and tidying outside."""

    stage: Stage
    shape: Shape
    topic: Topic
    events: int
    db: Database
    meter: Meter

    @property
    def finished_rows(self) -> Path:
        """A binary COPY file of the rows that the turn should end with."""
        return self.stage.cluster.directory / "finished_rows"
