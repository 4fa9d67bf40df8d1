"""A standalone Kafka Connect on loopback."""

import json
import subprocess
import tempfile
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.broker import QUICK_JVM, java, maven_jars
from harness.wait import wait_until
from harness.workspace import reserve_port

# The environment may name a proxy, which has no business with loopback.
_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Connect:
    """Runs during its `with` block, with the plugins that the POM `plugins` depends on."""

    def __init__(
        self,
        workspace: Path,
        brokers: str,
        plugins: Path,
        properties: Mapping[str, object] | None = None,
        jvm: Sequence[str] = QUICK_JVM,
    ) -> None:
        self._directory = Path(tempfile.mkdtemp(prefix="connect-", dir=workspace))
        self._url = f"http://127.0.0.1:{reserve_port()}"
        self._log_path = self._directory / "connect.log"
        (self._directory / "plugins").mkdir()
        (self._directory / "plugins" / plugins.stem).symlink_to(maven_jars(plugins))
        worker = {
            "bootstrap.servers": brokers,
            "listeners": self._url,
            "key.converter": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "org.apache.kafka.connect.json.JsonConverter",
            "offset.storage.file.filename": self._directory / "offsets",
            "plugin.path": self._directory / "plugins",
            "plugin.discovery": "service_load",
            **(properties or {}),
        }
        path = self._directory / "worker.properties"
        path.write_text("".join(f"{name}={value}\n" for name, value in worker.items()))
        self._command = [*java("org.apache.kafka.connect.cli.ConnectStandalone", jvm), str(path)]

    def __enter__(self) -> "Connect":
        with open(self._log_path, "wb") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        (self._directory / "connect.pid").write_text(str(self._process.pid))
        self.wait_until(lambda: self._request("GET", "health"), "Kafka Connect to start")
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()

    def _request(self, method: str, path: str, body: object = None) -> bytes:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self._url}/{path}", data, headers, method=method)
        try:
            with _HTTP.open(request) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            raise ConnectionError(f"Kafka Connect answered {error.read().decode()}") from None

    def add(self, name: str, options: Mapping[str, object]) -> None:
        self._request("PUT", f"connectors/{name}/config", {k: str(v) for k, v in options.items()})

    def remove(self, name: str) -> None:
        self._request("DELETE", f"connectors/{name}")

    def wait_until(self, condition: Callable[[], Any], what: str, timeout: float = 120) -> None:
        """Gives up at once, with the log, if the worker or one of its tasks has died."""

        def holds() -> Any:
            log = self._log_path.read_text()
            if self._process.poll() is not None or "Task is being killed" in log:
                raise RuntimeError(f"Kafka Connect failed:\n{log}")
            return condition()

        wait_until(holds, what, timeout=timeout, ignoring=OSError)
