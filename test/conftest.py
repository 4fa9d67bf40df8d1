"""The fixtures of all suites; docs/development.md lists them.

The first pytest process owns the workspace and hands it to its xdist workers. Each worker has a
cluster of its own, so a fault in a log belongs to one test. All share one broker, which the first
test to need it starts.
"""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any

import pytest

from harness.broker import Broker
from harness.cluster import Cluster, Settings
from harness.database import Database
from harness.installation import Installation, conda_pg_config, own_pg_config
from harness.kafka import Kafka, Topic
from harness.registry import Registry
from harness.workspace import locked, reserve_port
from harness.workspace import workspace as new_workspace

WORKSPACE = "EVENT_INGEST_WORKSPACE"
BROKER_PORT = "EVENT_INGEST_BROKER_PORT"
CLUSTERS = pytest.StashKey[list[Cluster]]()


def _install(pg_config: str) -> Installation:
    return Installation.create(Path(os.environ[WORKSPACE]), pg_config)


# First, since xdist's hook of this name starts the workers, which inherit our environment.
@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    if hasattr(session.config, "workerinput"):
        return
    resources = contextlib.ExitStack()
    session.config.add_cleanup(resources.close)
    os.environ[WORKSPACE] = str(resources.enter_context(new_workspace()))
    os.environ[BROKER_PORT] = str(reserve_port())
    try:
        _install(own_pg_config())
    except RuntimeError as error:
        pytest.exit(str(error), returncode=1)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown":
        for cluster in item.stash.get(CLUSTERS, []):
            report.sections.append((f"log of {cluster.directory.name}", cluster.log()[-6000:]))
    return report


@pytest.fixture(scope="session")
def workspace() -> Path:
    """A scratch directory that, unlike tmp_path, the servers' user can read."""
    return Path(os.environ[WORKSPACE])


@pytest.fixture(scope="session")
def installation() -> Installation:
    return _install(own_pg_config())


@pytest.fixture(scope="session")
def conda_installation() -> Callable[[int], Installation]:
    """Gives PostgreSQL 16, 17 or 18 with a recent librdkafka, to tests marked `conda`."""
    return lambda major: _install(conda_pg_config(major))


@pytest.fixture
def make_cluster(
    request: pytest.FixtureRequest, installation: Installation
) -> Iterator[Callable[..., Cluster]]:
    """Makes clusters that last for this test: new ones, or base backups of `backup_of`."""
    with contextlib.ExitStack() as clusters:

        def make(
            settings: Settings | None = None,
            *,
            installation: Installation = installation,
            backup_of: Cluster | None = None,
            standby: bool = False,
            start: bool = True,
        ) -> Cluster:
            if backup_of:
                cluster = backup_of.backup(settings, standby=standby)
            else:
                cluster = Cluster(installation, settings)
            clusters.callback(cluster.destroy)
            request.node.stash.setdefault(CLUSTERS, []).append(cluster)
            return cluster.start() if start else cluster

        yield make


@pytest.fixture
def own_cluster(make_cluster: Callable[..., Cluster]) -> Cluster:
    """A cluster to crash or reconfigure. In a test that asks for it, `db` is in it."""
    return make_cluster()


@pytest.fixture(scope="session")
def shared_cluster(installation: Installation) -> Iterator[Cluster]:
    cluster = Cluster(installation).start()
    yield cluster
    cluster.destroy()


@pytest.fixture
def cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """The cluster of `db`. The databases and roles that a test makes are dropped after it."""
    if "own_cluster" in request.fixturenames:
        yield request.getfixturevalue("own_cluster")
        return
    shared: Cluster = request.getfixturevalue("shared_cluster")
    request.node.stash.setdefault(CLUSTERS, []).append(shared)
    yield shared
    try:
        shared.wait_ready()
        with Database(shared) as admin:
            # PostgreSQL gives ids from 16384 on to what users make.
            for name in admin.column("SELECT datname FROM pg_database WHERE oid >= 16384"):
                Database(shared, name).drop()
            for role in admin.column("SELECT oid::regrole::text FROM pg_roles WHERE oid >= 16384"):
                admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")
    finally:
        shared.check_log()


@pytest.fixture
def db(request: pytest.FixtureRequest, cluster: Cluster) -> Iterator[Database]:
    """A fresh database with the extension, and the server `bus` for the broker of `kafka`."""
    if "own_broker" in request.fixturenames:
        address = request.getfixturevalue("own_broker").address
    else:
        address = f"127.0.0.1:{os.environ[BROKER_PORT]}"
    with Database.create(cluster, f"test_{uuid.uuid4().hex[:8]}", address) as database:
        yield database


@pytest.fixture
def make_broker(workspace: Path) -> Iterator[Callable[..., Broker]]:
    """Starts brokers that last for this test, from the arguments of `Broker`."""
    with contextlib.ExitStack() as brokers:

        def make(*arguments: Any, **options: Any) -> Broker:
            broker = Broker(workspace, *arguments, **options)
            brokers.callback(broker.destroy)
            return broker.start()

        yield make


@pytest.fixture
def own_broker(make_broker: Callable[..., Broker]) -> Broker:
    """A broker to stop or hang. In a test that asks for it, `kafka`, `topic` and `db` use it."""
    return make_broker()


@pytest.fixture(scope="session")
def shared_kafka(workspace: Path) -> Kafka:
    port = int(os.environ[BROKER_PORT])
    started = workspace / "shared-broker"
    with locked(started):
        if not started.exists():
            # Other workers may need it after this one ends, so it is left to the workspace to stop.
            Broker(workspace, port=port).start()
            started.touch()
    return Kafka(f"127.0.0.1:{port}")


@pytest.fixture
def kafka(request: pytest.FixtureRequest) -> Kafka:
    if "own_broker" in request.fixturenames:
        return Kafka(request.getfixturevalue("own_broker").address)
    shared: Kafka = request.getfixturevalue("shared_kafka")
    return shared


@pytest.fixture
def make_topic(request: pytest.FixtureRequest, kafka: Kafka) -> Callable[..., Topic]:
    """Makes topics with names that no other test uses."""

    def make(partitions: int = 1, config: Mapping[str, str] | None = None) -> Topic:
        test = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower())[:40].strip("-")
        return kafka.create_topic(f"{test}-{uuid.uuid4().hex[:8]}", partitions, config)

    return make


@pytest.fixture
def topic(make_topic: Callable[..., Topic]) -> Topic:
    """An empty topic with one partition."""
    return make_topic()


@pytest.fixture
def registry(db: Database) -> Iterator[Registry]:
    """An empty schema registry, which the server `bus` names."""
    with Registry() as registry:
        db.execute("ALTER SERVER bus OPTIONS (schema_registry %s)", [registry.url])
        yield registry
