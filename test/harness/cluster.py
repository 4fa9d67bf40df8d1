"""A throwaway PostgreSQL cluster, reached by a socket in a directory that others cannot enter."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.installation import Installation, give_to_server
from harness.wait import wait_until
from harness.workspace import reserve_port, run

Settings = Mapping[str, str | int]

DEFAULT_SETTINGS: Settings = {
    "shared_preload_libraries": "event_ingest",
    "max_worker_processes": 64,
    "listen_addresses": "",
    # Killing processes loses nothing that the kernel was given.
    "fsync": "off",
    "shared_buffers": "64MB",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_line_prefix": "%m [%p] %b %d ",
    "log_checkpoints": "off",
}

SHUTDOWN_SIGNALS = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}

FAULT = re.compile(
    r"terminated by signal|exited with exit code (?![01]\b)|PANIC:|TRAP:"
    r"|ERROR: \w+Sanitizer|: runtime error: "
    r"|WARNING: .*(reference leak|was not closed|still active|non-empty SPI stack|don't own a lock)"
)


class Cluster:
    """Made stopped. Its superuser is `postgres`, and every role connects without a password."""

    def __init__(
        self,
        installation: Installation,
        settings: Settings | None = None,
        *,
        backup_of: "Cluster | None" = None,
    ) -> None:
        self.installation = installation
        self.directory = Path(tempfile.mkdtemp(prefix="cluster-", dir=installation.root.parent))
        self.data = self.directory / "data"
        self.log_path = self.directory / "server.log"
        self.port = reserve_port()
        self._process: subprocess.Popen[bytes] | None = None
        self._expected_faults: list[str] = []
        self._log_start = 0

        self.log_path.touch()
        give_to_server(self.directory)
        if backup_of:
            options = ("--checkpoint=fast", "--no-sync", "--no-manifest")
            installation.run("pg_basebackup", *options, "-d", backup_of.dsn(), "-D", self.data)
        else:
            run("cp", "-a", installation.data_template(), self.data)
            self.configure(DEFAULT_SETTINGS)
        self.configure({"port": self.port, "unix_socket_directories": str(self.directory)})
        self.configure(settings or {})

    def dsn(self, database: str = "postgres", user: str = "postgres") -> str:
        parts = {"host": self.directory, "port": self.port, "dbname": database, "user": user}
        return " ".join(f"{name}={_quote(value)}" for name, value in parts.items())

    def psql(self, script: str, database: str = "postgres") -> str:
        """Runs a script up to its first error, and returns its results without decoration."""
        psql = self.installation.bindir / "psql"
        return run(psql, "-XqAt", "-vON_ERROR_STOP=1", self.dsn(database), input=script).strip()

    def configure(self, settings: Settings) -> None:
        """Adds to postgresql.conf, and has a running server reload it."""
        with open(self.data / "postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = {_quote(value)}\n" for name, value in settings.items())
        if self.running:
            os.kill(self.pid, signal.SIGHUP)

    def open_to_loopback(self) -> str:
        """Java needs TCP, which other users can reach too. Returns the superuser's new password."""
        password = secrets.token_hex()
        self.psql(f"ALTER ROLE postgres PASSWORD '{password}'")
        rules = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.data / "pg_hba.conf").write_text(rules)
        self.configure({"listen_addresses": "127.0.0.1"})
        self.restart()
        return password

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def start(self) -> "Cluster":
        with open(self.log_path, "ab") as log:
            self._process = subprocess.Popen(
                [self.installation.bindir / "postgres", "-D", self.data],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                start_new_session=True,
                **self.installation.process_options(loads_extension=True),
            )
        (self.directory / "postgres.pid").write_text(str(self.pid))
        self.wait_ready()
        return self

    def wait_ready(self) -> None:
        """Returns once the server takes connections."""

        def ready() -> bool:
            if not self.running:
                raise RuntimeError(f"PostgreSQL exited:\n{self.log()}")
            probe = [str(self.installation.bindir / "pg_isready"), "-q", "-d", self.dsn()]
            return subprocess.call(probe) == 0

        wait_until(ready, "PostgreSQL to take connections")

    def stop(self, mode: str = "fast") -> None:
        """Shuts down in one of pg_ctl's modes; "immediate" leaves crash recovery to the start."""
        if self._process is not None:
            self._process.send_signal(SHUTDOWN_SIGNALS[mode])
            self._process.wait(timeout=60)

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def crash(self, pid: int | None = None) -> None:
        """Sends SIGKILL to a process, by default the checkpointer, and waits out the recovery."""
        if pid is None:
            query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
            pid = int(wait_until(lambda: self.psql(query), "the checkpointer"))
        self.expect_fault(rf"\(PID {pid}\) was terminated by signal 9")
        restarts = self.log().count("reinitializing")
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.log().count("reinitializing") > restarts, "the crash restart")
        self.wait_ready()

    def backup(self, settings: Settings | None = None, *, standby: bool = False) -> "Cluster":
        """A stopped cluster made from a base backup of this one; a standby follows this one."""
        copy = Cluster(self.installation, settings, backup_of=self)
        if standby:
            (copy.data / "standby.signal").touch()
            copy.configure({"primary_conninfo": self.dsn()})
        return copy

    def promote(self) -> None:
        self.installation.run("pg_ctl", "promote", "-D", self.data)

    def log(self) -> str:
        """What the server has logged since the last `check_log`, so during this test."""
        with open(self.log_path, "rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def expect_fault(self, pattern: str) -> None:
        """Has the next `check_log` pass the lines that match a regular expression."""
        self._expected_faults.append(pattern)

    def check_log(self) -> None:
        """Raises if the log shows a crash, a sanitizer's report or a leaked resource."""
        log, expected = self.log(), self._expected_faults
        self._log_start, self._expected_faults = self.log_path.stat().st_size, []
        for fault in FAULT.finditer(log):
            start = log.rfind("\n", 0, fault.start()) + 1
            line = log[start:].partition("\n")[0]
            if not any(re.search(pattern, line) for pattern in expected):
                raise AssertionError(f"the server log shows a fault:\n{log[start : start + 8000]}")

    def destroy(self) -> None:
        """Stops and removes the cluster, and checks its log."""
        self.stop("immediate")
        try:
            self.check_log()
        finally:
            shutil.rmtree(self.directory)


def _quote(value: object) -> str:
    """Quotes for postgresql.conf and for connection strings, which both take backslashes."""
    return "'" + str(value).replace("\\", "\\\\").replace("'", "\\'") + "'"
