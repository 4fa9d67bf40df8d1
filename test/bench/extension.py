"""event_ingest itself, with its default options but for `workers`."""

import contextlib
import os

import psutil

from bench.stage import Turn


def run(turn: Turn, workers: int) -> None:
    db, shape = turn.db, turn.shape
    db.execute(shape.topic_table(turn.topic.name))
    if shape.function is None:
        with turn.meter:
            db.execute(shape.query)
        return

    create = f"SELECT event_ingest.{shape.function}('bench', %s, workers => %s{shape.options})"
    db.execute(create, [shape.query, workers])
    with turn.meter:
        db.execute("SELECT event_ingest.start_stream('bench')")
        db.wait_for("bench", "1 hour")
    db.execute("SELECT event_ingest.stop_stream('bench')")


def two_workers(turn: Turn) -> None:
    run(turn, workers=2)


def one_core(turn: Turn) -> None:
    """One worker, and with it the whole cluster, pinned to one core."""
    postmaster = psutil.Process(turn.stage.cluster.pid)
    cores = sorted(os.sched_getaffinity(0))

    def pin(allowed: list[int]) -> None:
        postmaster.cpu_affinity(allowed)
        for process in postmaster.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.cpu_affinity(allowed)

    pin(cores[-1:])
    run(turn, workers=1)
    pin(cores)
