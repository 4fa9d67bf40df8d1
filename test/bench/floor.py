"""A loader whose parsing and joins are free: a bare consumer, and a COPY of the finished rows.

The two run one after the other, so only their CPU means anything.
"""

from bench.stage import Turn
from harness import workspace


def run(turn: Turn) -> None:
    # A rollup makes its own relation, of too few rows to count.
    has_target = turn.db.value("SELECT to_regclass(%s)", [turn.shape.result])
    with turn.meter:
        workspace.run(*turn.stage.bare_consumer(turn.topic, turn.events))
        if has_target:
            copy = f"COPY {turn.shape.result} FROM %s (FORMAT binary)"
            turn.db.execute(copy, [str(turn.finished_rows)])
