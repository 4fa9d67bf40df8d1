"""Debian's Prometheus and postgres exporter on loopback, from where tools/setup.sh unpacks them."""

import contextlib
import http.client
import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.wait import wait_until
from harness.workspace import CHECKOUT, cache, reserve_port

MONITORING = CHECKOUT / "tools" / "monitoring"


def program(name: str) -> Path:
    return cache() / "prometheus" / "usr" / "bin" / name


class Server:
    def __init__(self) -> None:
        self.address = f"127.0.0.1:{reserve_port()}"

    def get(self, path: str) -> str:
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            body = response.read().decode()
        if response.status != http.client.OK:
            raise ConnectionError(body)
        return body

    def api(self, path: str, **parameters: str) -> Any:
        return json.loads(self.get(f"/api/v1/{path}?{urlencode(parameters)}"))["data"]


@contextlib.contextmanager
def _serve(
    directory: Path, name: str, *arguments: str, environment: Mapping[str, str] | None = None
) -> Iterator[Server]:
    server = Server()
    # With the directory in its command, the workspace knows the process for one of its own.
    link = directory / name
    link.symlink_to(program(name))
    command = [str(link), f"--web.listen-address={server.address}", *arguments]
    with subprocess.Popen(command, env=environment or {}, cwd=directory) as process:
        (directory / f"{name}.pid").write_text(str(process.pid))
        try:
            wait_until(lambda: server.get("/metrics"), name, ignoring=ConnectionError)
            yield server
        finally:
            process.kill()


@contextlib.contextmanager
def monitoring(workspace: Path, dsn: str, other_database: str) -> Iterator[tuple[Server, Server]]:
    """The exporter with our queries, and a Prometheus with our rules that scrapes it often."""
    directory = Path(tempfile.mkdtemp(prefix="prometheus-", dir=workspace))
    with _serve(
        directory,
        "prometheus-postgres-exporter",
        f"--extend.query-path={MONITORING / 'queries.yml'}",
        "--auto-discover-databases",
        f"--include-databases={other_database}",
        environment={"DATA_SOURCE_NAME": dsn},
    ) as exporter:
        job = {"job_name": "postgres", "static_configs": [{"targets": [exporter.address]}]}
        configuration = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "500ms"},
            "rule_files": [str(MONITORING / "alerts.yml")],
            "scrape_configs": [job],
        }
        (directory / "prometheus.yml").write_text(json.dumps(configuration))
        options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data")
        with _serve(directory, "prometheus", *options) as prometheus:
            yield exporter, prometheus
