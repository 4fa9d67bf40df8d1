"""Who takes part. To add one, write a function of a `Turn` and list it here."""

from collections.abc import Callable
from dataclasses import dataclass

from bench import connect, extension, floor, loader, spark
from bench.stage import Turn

OURS = "event_ingest"
FLOOR = "floor"


@dataclass(frozen=True)
class Contender:
    run: Callable[[Turn], None]
    # Otherwise it runs only the reference workload.
    every_shape: bool = False
    # Otherwise it does less of the job, so its rows are not compared.
    same_rows: bool = True


CONTENDERS = {
    OURS: Contender(extension.two_workers, every_shape=True),
    "one-core": Contender(extension.one_core),
    FLOOR: Contender(floor.run, every_shape=True),
    "loader": Contender(loader.run),
    "spark": Contender(spark.run),
    "connect": Contender(connect.run, same_rows=False),
}
