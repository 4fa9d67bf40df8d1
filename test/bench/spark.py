"""Spark Structured Streaming in local mode, for the reference workload. The job is SparkJob.java.

It is in Java since Python would add a round trip to each micro-batch, and to each row of
real-time mode.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree

from bench.stage import JVM, WARM_UP_EVENTS, Stage, Turn
from harness import workspace
from harness.broker import HERE, maven_jars
from harness.database import Database

POM = Path(__file__).with_name("spark.xml")

SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.session.timeZone": "UTC",
}


def _spark_home() -> Path:
    """Spark's own distribution on PyPI, installed once into the cache."""
    version = ElementTree.parse(POM).findtext(".//{*}spark.version")
    target = workspace.cache() / f"pyspark-{version}"
    with workspace.locked(target):
        if not (target / "complete").exists():
            print(f"Installing Spark {version} into {target}", file=sys.stderr)
            options = ("--no-deps", "--no-compile", "--upgrade", "--target", target)
            workspace.run(sys.executable, "-m", "pip", "install", *options, f"pyspark=={version}")
            (target / "complete").touch()
    return target / "pyspark"


@contextlib.contextmanager
def job(stage: Stage, db: Database, slots: int) -> Iterator[Callable[..., None]]:
    """Gives a function that has SparkJob carry out a line of words."""
    home = _spark_home()
    directory = Path(tempfile.mkdtemp(prefix="spark-", dir=stage.directory))
    class_path = f"{home}/jars/*:{maven_jars(POM)}/*:{directory}"
    # Debian's Java runtime has the compiler, though not the command javac.
    compiler = ("java", "-cp", class_path, "com.sun.tools.javac.Main", "-proc:none")
    workspace.run(*compiler, "-d", directory, POM.with_name("SparkJob.java"))

    heap, *jvm = JVM
    jvm += [f"-Dlog4j2.configurationFile={HERE}/log4j2.properties", f"-Djava.io.tmpdir={directory}"]
    command = [str(home / "bin/spark-submit"), "--class", "SparkJob", "--master", f"local[{slots}]"]
    command += ["--driver-class-path", class_path, "--driver-memory", heap.removeprefix("-Xmx")]
    command += ["--driver-java-options", " ".join(jvm)]
    command += [f"--conf={name}={value}" for name, value in SETTINGS.items()]
    environment = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JDBC_URL": stage.jdbc_url(db),
        "JDBC_PASSWORD": stage.password,
    }
    log_path = directory / "spark.log"
    with (
        open(log_path, "wb") as log,
        subprocess.Popen(
            [*command, "spark-internal", stage.broker.address],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=directory,
            env=os.environ | environment,
            text=True,
        ) as process,
    ):
        (directory / "spark.pid").write_text(str(process.pid))

        def carry_out(*words: object) -> None:
            assert process.stdout is not None
            print(*words, file=process.stdin, flush=True)
            if "ok\n" not in process.stdout:
                raise RuntimeError(f"Spark failed:\n{log_path.read_text()}")

        try:
            yield carry_out
        finally:
            process.kill()


def run(turn: Turn) -> None:
    topic = turn.topic
    share = WARM_UP_EVENTS // topic.partitions
    near_end = {p: max(end - share, 0) for p, end in enumerate(topic.end_offsets())}
    offsets = json.dumps({topic.name: near_end}, separators=(",", ":"))
    turn.db.execute("CREATE TABLE warm_up (LIKE robot_logs)")
    with job(turn.stage, turn.db, slots=len(os.sched_getaffinity(0))) as spark:
        spark("drain", topic, offsets, "warm_up")
        turn.db.execute("DROP TABLE warm_up; CHECKPOINT")
        with turn.meter:
            spark("drain", topic, "earliest", "robot_logs")
