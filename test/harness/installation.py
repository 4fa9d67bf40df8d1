"""A private, relocated copy of a PostgreSQL installation, with the extension built for it.

Nothing is written to the original. PostgreSQL finds its files relative to its programs, so the
programs are copied, the rest is linked, and the extension goes in by DESTDIR.
"""

import os
import pwd
import shutil
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.workspace import CHECKOUT, cache, locked, run, workspace

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
SANITIZE = bool(os.environ.get("SANITIZE"))
CONDA_LIBRARIES = ("librdkafka=2.14", "jansson", "libcurl")

# PostgreSQL refuses to run as root.
SERVER_USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def own_pg_config() -> str:
    """The installation under test: conda-forge's if PG_MAJOR is set, else that of PG_CONFIG."""
    major = os.environ.get("PG_MAJOR")
    return conda_pg_config(int(major)) if major else os.environ.get("PG_CONFIG", "pg_config")


def conda_pg_config(major: int) -> str:
    """The pg_config of conda-forge's PostgreSQL `major`, installed with a recent librdkafka."""
    prefix = _conda_environment(f"pg{major}", f"postgresql={major}", *CONDA_LIBRARIES)
    return str(prefix / "bin/pg_config")


def _conda_environment(name: str, *packages: str) -> Path:
    prefix = cache() / name
    with locked(prefix):
        if not (prefix / "complete").exists():
            run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
            (prefix / "complete").touch()
    return prefix


def _conda_prefix(pg_config: str) -> Path | None:
    prefix = Path(pg_config).parent.parent
    return prefix if (prefix / "conda-meta").exists() else None


def give_to_server(path: Path) -> None:
    """Makes the user that servers run as the owner of `path` and all below it."""
    if SERVER_USER:
        run("chown", "-R", f"{SERVER_USER.pw_uid}:{SERVER_USER.pw_gid}", path)


@dataclass(frozen=True)
class Installation:
    root: Path
    pg_config: str
    major: int
    bindir: Path

    @classmethod
    def copy(cls, directory: Path, pg_config: str) -> "Installation":
        """The copy in a workspace, made if need be, as yet without the extension."""
        version, *directories = run(
            pg_config, "--version", "--bindir", "--pkglibdir", "--sharedir"
        ).splitlines()
        bindir, libdir, sharedir = map(Path, directories)
        major = int(version.split()[1].split(".")[0])
        name = f"pg{major}-{zlib.crc32(bytes(bindir)):08x}{'-sanitize' if SANITIZE else ''}"
        root = directory / name

        def relocated(path: Path) -> Path:
            return root / path.relative_to("/")

        with locked(root):
            if root.exists():
                pass
            elif prefix := _conda_prefix(pg_config):
                # Conda writes the prefix into the programs, after which they cannot be moved.
                run("micromamba", "create", "-qy", "--clone", prefix, "-p", relocated(prefix))
            else:
                relocated(bindir).mkdir(parents=True)
                for pattern in ("pg*", "postgres", "initdb", "psql", "vacuumdb"):
                    for program in bindir.glob(pattern):
                        shutil.copy(program, relocated(bindir))
                for shared in (libdir, sharedir / "extension", sharedir):
                    _link_entries(shared, relocated(shared))
        return cls(root, pg_config, major, relocated(bindir))

    @classmethod
    def create(cls, directory: Path, pg_config: str, *, strict: bool = True) -> "Installation":
        """The same with this checkout's extension installed. `strict` makes warnings errors."""
        self = cls.copy(directory, pg_config)
        build = CHECKOUT / "build" / (self.root.name + ("" if strict else "-lenient"))
        flags = f"{'-Werror' if strict else ''} {SANITIZERS if SANITIZE else ''}"
        with locked(build):
            if not (self.root / "installed").exists():
                _mirror_sources(build)
                self.make(build, "install", f"COPT={flags}")
                if SANITIZE:
                    options = ("-shared", "-fPIC", "-Wl,-z,initfirst", "-o", self.root / "first.so")
                    run("gcc", *options, Path(__file__).with_name("sanitizer_first.c"))
                (self.root / "installed").touch()
        return self

    def make(self, directory: Path, *arguments: str) -> str:
        """Runs the extension's Makefile in `directory` against this copy."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        if prefix := _conda_prefix(self.pg_config):
            # Its flags and headers suit the compiler and the libraries that it was built with.
            compiler = _conda_environment("gcc", "gcc_linux-64=14", "sysroot_linux-64=2.17")
            env["PATH"] += f":{compiler}/bin"
            env["PKG_CONFIG_PATH"] = str(prefix / "lib/pkgconfig")
        arguments = (f"PG_CONFIG={self.pg_config}", f"DESTDIR={self.root}", *arguments)
        return run("make", "-s", f"-j{os.cpu_count()}", "-C", directory, *arguments, env=env)

    def process_options(self, *, loads_extension: bool) -> dict[str, Any]:
        """Options of `subprocess` for a program that runs as the servers' user."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        if SANITIZE and loads_extension:
            runtime = run("gcc", "-print-file-name=libasan.so").strip()
            env |= {
                "LD_PRELOAD": f"{runtime} {self.root / 'first.so'}",
                # PostgreSQL frees nothing at exit, and measures its stack by locals' addresses.
                "ASAN_OPTIONS": "detect_leaks=0:abort_on_error=1:detect_stack_use_after_return=0",
                "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
            }
        if SERVER_USER is None:
            return {"env": env}
        user = {"user": SERVER_USER.pw_uid, "group": SERVER_USER.pw_gid, "extra_groups": []}
        return {"env": env, **user}

    def run(self, program: str, *arguments: str | Path, cwd: Path | None = None) -> str:
        """Runs one of PostgreSQL's programs as the servers' user."""
        options = self.process_options(loads_extension=program == "pg_upgrade")
        return run(self.bindir / program, *arguments, cwd=cwd or self.root, **options)

    def data_template(self) -> Path:
        """A fresh data directory, made once: copying it is ten times as fast as initdb."""
        parent = self.root / "template"
        with locked(parent):
            if not parent.exists():
                parent.mkdir()
                give_to_server(parent)
                options = ("--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C")
                self.run("initdb", *options, "--username=postgres", parent / "data")
        return parent / "data"


def _link_entries(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        # A link to an installed event_ingest would let ours be written through it.
        if not entry.name.startswith("event_ingest") and not (target / entry.name).exists():
            (target / entry.name).symlink_to(entry)


def _sources() -> Iterable[Path]:
    yield from (CHECKOUT / "Makefile", CHECKOUT / "event_ingest.control")
    yield from (p for p in (CHECKOUT / "src").rglob("*") if p.is_file() and p.suffix != ".o")


def _mirror_sources(build: Path) -> None:
    """Links the sources into `build`. VPATH would also find the objects of a plain `make`."""
    for link in build.rglob("*"):
        if link.is_symlink() and not link.exists():
            link.unlink()
            (build / "event_ingest.so").unlink(missing_ok=True)
    for source in _sources():
        link = build / source.relative_to(CHECKOUT)
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(os.path.relpath(source, link.parent))


if __name__ == "__main__":
    with workspace() as scratch:
        try:
            Installation.create(scratch, own_pg_config())
        except RuntimeError as failure:
            raise SystemExit(str(failure)) from None
