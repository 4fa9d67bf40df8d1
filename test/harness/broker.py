"""A real Apache Kafka broker on loopback: one process that is also its own KRaft controller."""

import base64
import shutil
import signal
import subprocess
import tempfile
import uuid
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.wait import wait_until
from harness.workspace import cache, locked, reserve_port, run

HERE = Path(__file__).parent

DEFAULT_PROPERTIES: Mapping[str, str | int] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "message.max.bytes": 100_000_000,
    # Tests publish old timestamps, and future ones.
    "log.retention.ms": -1,
    "log.message.timestamp.after.max.ms": 2**63 - 1,
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    # The rest shortens what tests wait for: groups, retention, compaction and restarts.
    "group.initial.rebalance.delay.ms": 0,
    "log.initial.task.delay.ms": 100,
    "log.retention.check.interval.ms": 500,
    "log.cleaner.backoff.ms": 200,
    "log.cleaner.dedupe.buffer.size": 8_000_000,
    "broker.heartbeat.interval.ms": 200,
    "broker.session.timeout.ms": 3000,
}

QUICK_JVM = ("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def maven_jars(pom: Path) -> Path:
    """The directory of the jars that a POM depends on, resolved once into the cache."""
    jars = cache() / f"jars-{zlib.crc32(pom.read_bytes()):08x}"
    with locked(jars):
        if not (jars / "complete").exists():
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            run("mvn", "--quiet", "--batch-mode", "-f", pom, goal, f"-DoutputDirectory={jars}")
            (jars / "complete").touch()
    return jars


def java(main_class: str, jvm: Sequence[str] = QUICK_JVM) -> list[str]:
    """The command that runs one of Kafka's classes."""
    logging = f"-Dlog4j2.configurationFile={HERE / 'log4j2.properties'}"
    return ["java", *jvm, logging, "-cp", f"{maven_jars(HERE / 'pom.xml')}/*", main_class]


class Broker:
    """Made stopped. `address` is its plain listener.

    `listeners` adds others, by name and security protocol, as in {"SECURE": "SASL_SSL"}; they are
    at `addresses[name]`. `format_options` go to Kafka's storage tool, as in ["--add-scram", ...].
    """

    def __init__(
        self,
        workspace: Path,
        properties: Mapping[str, str | int] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        format_options: Sequence[str] = (),
        port: int | None = None,
        jvm: Sequence[str] = QUICK_JVM,
    ) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="broker-", dir=workspace))
        self.data = self.directory / "data"
        self.log_path = self.directory / "broker.log"
        self._configuration = self.directory / "server.properties"
        self._format_options = format_options
        self._jvm = jvm
        self._process: subprocess.Popen[bytes] | None = None

        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        ports = {name: reserve_port() for name in protocols} | ({"PLAINTEXT": port} if port else {})
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.configure(
            {
                **DEFAULT_PROPERTIES,
                "log.dirs": str(self.data),
                "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
                "listeners": ",".join(f"{n}://{a}" for n, a in self.addresses.items()),
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                **(properties or {}),
            }
        )

    def configure(self, properties: Mapping[str, str | int]) -> None:
        """Sets properties for the next start."""
        with open(self._configuration, "a") as configuration:
            configuration.writelines(f"{name}={value}\n" for name, value in properties.items())

    def start(self) -> "Broker":
        if not self.data.exists():
            cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            options = (f"--cluster-id={cluster_id}", f"--config={self._configuration}")
            run(*java("kafka.tools.StorageTool"), "format", *options, *self._format_options)
        with open(self.log_path, "wb") as log:
            process = self._process = subprocess.Popen(
                [*java("kafka.Kafka", self._jvm), self._configuration],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                start_new_session=True,
            )
        (self.directory / "broker.pid").write_text(str(process.pid))

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"Kafka exited:\n{self.log_path.read_text()}")
            return "Kafka Server started" in self.log_path.read_text()

        wait_until(ready, "Kafka to start", timeout=120)
        return self

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def _signal(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def stop(self, *, kill: bool = False) -> None:
        self._signal(signal.SIGKILL if kill else signal.SIGTERM)
        self.resume()
        if self._process is not None:
            self._process.wait(timeout=120)

    def restart(self, *, kill: bool = False) -> None:
        self.stop(kill=kill)
        self.start()

    def pause(self) -> None:
        """Hangs the broker: connections stay open and nothing answers."""
        self._signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal(signal.SIGCONT)

    def replace(self) -> None:
        """Puts a new, empty cluster at the same address."""
        self.stop(kill=True)
        shutil.rmtree(self.data)
        self.start()

    def destroy(self) -> None:
        self.stop(kill=True)
        shutil.rmtree(self.directory)
