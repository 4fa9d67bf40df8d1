"""What a run takes from the machine: a scratch directory, ports and the download cache.

Runs never collide, and no server outlives its run, even one that was killed.
"""

import contextlib
import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]

_port_claims: list[socket.socket] = []


def cache() -> Path:
    """The directory for downloads, which all checkouts share. tools/dev.mk chooses it."""
    return Path(os.environ["EVENT_INGEST_CACHE"])


def run(*command: str | Path, **options: Any) -> str:
    """Returns what the command prints; if it fails, raises with all of its output."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    if result.returncode != 0:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} failed:\n{result.stdout}{result.stderr}")
    return str(result.stdout)


def compile_program(source: Path, directory: Path) -> Path:
    """Builds a one-file C program that uses librdkafka."""
    program = directory / source.stem
    libraries = run("pkg-config", "--cflags", "--libs", "rdkafka").split()
    run("cc", "-O2", "-Wall", "-o", program, source, *libraries)
    return program


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes from working on `path` at the same time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def reserve_port() -> int:
    """A loopback port that stays ours while this process lives, across its server's restarts."""
    while True:
        # Below the range that the kernel gives to outgoing connections.
        port = random.SystemRandom().randrange(20000, 32000)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0event_ingest-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
        else:
            _port_claims.append(claim)
            return port


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """A scratch directory, removed at the end with the servers that its */*.pid files name."""
    directory = Path(tempfile.mkdtemp(prefix="event_ingest-"))
    directory.chmod(0o755)
    # The janitor acts when its input closes, which also happens if this process is killed.
    with subprocess.Popen(
        [sys.executable, __file__, directory], stdin=subprocess.PIPE, start_new_session=True
    ):
        yield directory


def _clean_up(directory: Path) -> None:
    for pid_file in directory.glob("*/*.pid"):
        with contextlib.suppress(OSError, ValueError):
            pid = int(pid_file.read_text())
            # The id in a stale file may have gone to a stranger's process.
            if bytes(directory) in Path(f"/proc/{pid}/cmdline").read_bytes():
                # SIGQUIT makes a postmaster take its children and its shared memory with it.
                os.kill(pid, signal.SIGQUIT if pid_file.stem == "postgres" else signal.SIGKILL)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    _clean_up(Path(sys.argv[1]))
