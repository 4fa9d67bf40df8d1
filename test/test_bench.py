"""The benchmark runs, on few events. It checks the contenders' rows itself."""

from xml.etree import ElementTree

import pytest

from bench.shapes import SHAPES
from harness.workspace import CHECKOUT, run

pytestmark = [pytest.mark.tooling, pytest.mark.timeout(600)]


def test_every_shape_and_the_latency_are_measured(tmp_path):
    # Making five million reference rows takes too long.
    shapes = [name for name in SHAPES if not name.startswith("big-lookup")]
    # Spark and Connect are too large to download.
    contenders = ["event_ingest", "one-core", "floor", "loader"]
    arguments = f"--events 6000 --repeats 1 --latency 1 --chart {tmp_path}/chart.svg"
    arguments += f" --shapes {' '.join(shapes)} --contenders {' '.join(contenders)}"

    output = run("make", "-C", CHECKOUT, "bench", f"ARGS={arguments}")

    rows = {tuple(cell.strip() for cell in line.split("|")[1:3]) for line in output.splitlines()}
    assert {(shape, "event_ingest") for shape in shapes} <= rows
    assert {("reference", contender) for contender in contenders} <= rows
    assert ("40,000, default", "bare consumer") in rows
    drawn = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    (loader,) = (line for line in output.splitlines() if "| loader" in line)
    assert {"Python loader", loader.split("|")[3].strip()} <= drawn
