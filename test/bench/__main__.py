"""Runs event_ingest and its rivals side by side on a real broker, and prints the medians."""

import argparse
import os
import sys
from pathlib import Path

from bench import chart, latency, spark_latency, throughput
from bench.contenders import CONTENDERS
from bench.shapes import SHAPES
from bench.stage import Stage
from harness.workspace import workspace


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=...", description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument(
        "--shapes",
        nargs="*",
        choices=[*SHAPES, "all"],
        default=["reference"],
        metavar="SHAPE",
        help=f"all, or any of: {' '.join(SHAPES)}".replace("%", "%%"),
    )
    parser.add_argument(
        "--latency", type=int, metavar="SECONDS", help="also measure latency, for this long a run"
    )
    parser.add_argument(
        "--chart", type=Path, metavar="FILE", help="draw the reference workload's results as SVG"
    )
    options = parser.parse_args()
    if options.chart and not {"reference", "all"} & set(options.shapes):
        parser.error("--chart needs the shape reference")
    return options


def _print_table(headings: list[str], rows: list[list[str]]) -> None:
    """Prints Markdown. The first two columns are labels, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    rule = ["-" * (width - 1) + ("-" if i < 2 else ":") for i, width in enumerate(widths)]
    print()
    for row in (headings, rule, *rows):
        cells = (f"{cell:{'<' if i < 2 else '>'}{widths[i]}}" for i, cell in enumerate(row))
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    options = _options()
    shapes = list(SHAPES) if "all" in options.shapes else options.shapes
    with workspace() as directory:
        stage = Stage(directory)
        version = stage.cluster.psql("SHOW server_version").split()[0]
        cores = len(os.sched_getaffinity(0))
        conditions = f"PostgreSQL {version} on {cores} cores; medians of {options.repeats}"
        print(conditions, flush=True)
        rows = []
        for shape in shapes:
            rows += throughput.measure(
                stage, shape, options.contenders, options.events, options.repeats
            )
        if rows:
            _print_table(throughput.HEADINGS, rows)
            print("\nAll contenders wrote the same rows.")
        if options.chart:
            options.chart.write_text(chart.draw(rows, f"{options.events:,} events; {conditions}"))
        if options.latency:
            rows = latency.measure(stage, options.latency, options.repeats)
            if "spark" in options.contenders:
                rows += spark_latency.measure(stage, options.latency, options.repeats)
            _print_table(latency.HEADINGS, rows)


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as failure:
        sys.exit(str(failure))
