"""Times the contenders on a backlog of one shape, and checks that they all write the same rows."""

import sys
from collections.abc import Iterator
from statistics import median

from bench.contenders import CONTENDERS, FLOOR, OURS
from bench.meter import Meter
from bench.shapes import SHAPES, Shape
from bench.stage import Stage, Turn
from harness.kafka import Topic

HEADINGS = ["shape", "contender", "events/s", "ours is", "CPU µs/event", "of floor"]
HEADINGS += ["private MB", "largest process"]


def _publish(topic: Topic, shape: Shape, events: int) -> int:
    """Returns how many of the events should be found in the result."""
    wanted = 0

    def messages() -> Iterator[bytes]:
        nonlocal wanted
        for message, is_wanted in shape.samples(events):
            wanted += is_wanted
            yield message

    topic.produce(messages(), {"compression.type": "lz4", "linger.ms": 100})
    return wanted


def _digest(turn: Turn) -> tuple[int, int] | None:
    """The events counted in the result and a hash of its rows, whatever their order."""
    shape = turn.shape
    if not turn.db.value("SELECT to_regclass(%s)", [shape.result]):
        return None
    query = f"SELECT {shape.count}, sum(hash_record_extended(r, 0)) FROM {shape.result} r"
    ((count, checksum),) = turn.db.query(query)
    return count, checksum


def measure(
    stage: Stage, shape_name: str, contenders: list[str], events: int, repeats: int
) -> list[list[str]]:
    """A row of medians under HEADINGS for each contender that can run the shape."""
    shape = SHAPES[shape_name]
    events = int(events * shape.share)
    names = [n for n in contenders if shape_name == "reference" or CONTENDERS[n].every_shape]
    print(f"{shape_name}: publishing {events:,} events", file=sys.stderr)
    topic = stage.kafka.create_topic(f"shape-{list(SHAPES).index(shape_name)}", shape.partitions)
    wanted = _publish(topic, shape, events)

    # An untimed run warms the broker, makes the WAL's files and gives the floor its rows.
    with stage.database(shape.tables) as db:
        turn = Turn(stage, shape, topic, events, db, Meter(stage.broker.pid))
        CONTENDERS[OURS].run(turn)
        expected = _digest(turn)
        if not expected or expected[0] != wanted:
            raise RuntimeError(f"{shape_name}: {wanted} events should have landed, not {expected}")
        db.execute(f"COPY (TABLE {shape.result}) TO %s (FORMAT binary)", [str(turn.finished_rows)])

    # Taking turns spreads the machine's slow spells over all contenders.
    meters: dict[str, list[Meter]] = {name: [] for name in names}
    for name in names * repeats:
        with stage.database(shape.tables) as db:
            turn = Turn(stage, shape, topic, events, db, Meter(stage.broker.pid))
            CONTENDERS[name].run(turn)
            if CONTENDERS[name].same_rows and _digest(turn) not in (expected, None):
                raise RuntimeError(f"{shape_name}: {name} wrote other rows than {OURS}")
        meters[name].append(turn.meter)
        times = f"{turn.meter.seconds:.2f} s, {turn.meter.cpu_seconds:.2f} s of CPU"
        print(f"{shape_name}: {name} took {times}", file=sys.stderr)
    topic.delete()

    seconds = {name: median(m.seconds for m in meters[name]) for name in names if name != FLOOR}
    cpu = {name: median(m.cpu_seconds for m in meters[name]) for name in names}
    return [
        [
            shape_name,
            name,
            f"{events / seconds[name]:,.0f}" if name in seconds else "",
            f"{seconds[name] / seconds[OURS]:.2f}x" if {name, OURS} <= seconds.keys() else "",
            f"{cpu[name] / events * 1e6:.2f}",
            f"{cpu[name] / cpu[FLOOR]:.2f}x" if cpu.get(FLOOR, 0) > 0 else "",
            f"{median(m.peak_memory for m in meters[name]) / 1e6:.0f}",
            f"{median(m.peak_process_memory for m in meters[name]) / 1e6:.0f}",
        ]
        for name in names
    ]
